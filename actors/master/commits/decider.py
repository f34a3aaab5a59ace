"""Reserving batch ids, and deciding each client's commits once and in order."""

from collections.abc import Iterator

from blizzard.actors.master.commits.admin import Admin
from blizzard.actors.master.commits.validation import check_entries, check_settlements
from blizzard.actors.master.commits.waiting import WaitingCommits
from blizzard.actors.master.replicas.membership import Membership
from blizzard.actors.master.replicas.placement import Placer
from blizzard.actors.master.sessions.access import check_commit
from blizzard.actors.master.sessions.allowances import Allowances
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.records import Committed, Declined, IdsReserved
from blizzard.actors.master.state.tables import Session
from blizzard.wire import limits
from blizzard.wire.errors import InvalidArgument, NotDone, QueueFull
from blizzard.wire.messages import Commit, Decided, Reply, Reserve, Reserved, StoreAgain
from blizzard.wire.values import Entry, Outcome

_ROWS_A_TURN = 500
_ROWS_OF_A_LIGHT_COMMIT = 16


class Commits:
    def __init__(
        self, journal: Journal, membership: Membership, placer: Placer, allowances: Allowances
    ) -> None:
        self._journal = journal
        self._state = journal.state
        self._membership = membership
        self._placer = placer
        self._allowances = allowances.of
        self._waiting = WaitingCommits()
        self.postponed = self._waiting.postponed
        self._rows_left = 0
        self._admin = Admin(journal.state, membership)

    def reserve(self, reserve: Reserve) -> Reserved:
        root = self._state.root
        copies = self._state.queue_named(reserve.queue).row.settings.copies
        placements = self._placer.offer(copies, reserve.size, reserve.avoid)
        first = root.next_batch
        if reserve.ids:
            recent = root.sessions[reserve.session].reserved[-limits.RESERVATIONS_OPEN_MAX :]
            keep_from = max(reserve.keep_from, recent[0][0] if recent else 0)
            self._journal.record(IdsReserved(reserve.session, keep_from, reserve.ids))
        addresses = {node: self._membership.address(node) for nodes in placements for node in nodes}
        stamp, permit = self._state.stamp, self._allowances[reserve.session].permit
        cluster = self._membership.cluster
        voucher = None if permit is None else permit.voucher(cluster, first, first + reserve.ids)
        return Reserved(reserve.request, first, reserve.ids, placements, addresses, stamp, voucher)

    def void_below(self, session: int, keep_from: int) -> None:
        reserved = self._state.root.sessions[session].reserved
        if reserved and reserved[0][1] <= keep_from:
            self._journal.record(IdsReserved(session, keep_from))

    def commit(self, commit: Commit) -> Iterator[Reply]:
        """The answers to this commit and to those that waited for it.

        Commits that arrive out of order are kept, or each gap would cost a round of resends.
        """
        session = self._state.root.sessions[commit.session]
        reply = self._decide(session, commit)
        if reply is None:
            if 0 < commit.sequence - session.next_sequence <= limits.COMMITS_IN_FLIGHT_MAX:
                self._waiting.add_early(commit, self._allowances[commit.session].client)
            return
        while reply is not None:
            yield reply
            following = self._waiting.take_early(commit.session, session.next_sequence)
            reply = None if following is None else self._decide(session, following)
        self._waiting.drop_early(commit.session, session.next_sequence)

    def resume(self) -> Iterator[tuple[int, Reply]]:
        """Decide some of the postponed commits. Each answer comes with its session."""
        self._rows_left = _ROWS_A_TURN
        while self.postponed and self._rows_left > 0:
            commit = self._waiting.take_postponed()
            if commit.session in self._state.root.sessions:
                for reply in self.commit(commit):
                    yield commit.session, reply
        self._rows_left = 0

    def on_tick(self) -> None:
        self._waiting.keep_only(self._state.root.sessions)

    def _decide(self, session: Session, commit: Commit) -> Reply | None:
        """None means that the commit must wait: it is out of order, or has been postponed."""
        # Before any other check: the original may have used up the lease that a retry names.
        outcome = self.earlier_outcome(session, commit)
        if outcome is not None:
            return Decided(commit.request, outcome)
        if not self.is_next(session, commit):
            return None
        rows = len(commit.settlements) + sum(len(entry.traits) for entry in commit.entries)
        if rows > _ROWS_OF_A_LIGHT_COMMIT:
            if self._rows_left <= 0:
                self._waiting.postpone(commit, self._allowances[commit.session].client)
                return None
            self._rows_left -= rows
        head = commit.session, commit.sequence, commit.floor
        try:
            self._check(session, commit)
            action, answer = self._admin.resolve(commit.command) if commit.command else (None, None)
        except NotDone as error:
            self._journal.record(Declined(*head, type(error).__name__, str(error)))
        else:
            if not all(self._is_well_kept(session, entry) for entry in commit.entries):
                # Void these batch ids for good, so that no late copy of this commit can succeed.
                highest = max(entry.batch for entry in commit.entries)
                self._journal.record(IdsReserved(commit.session, highest + 1))
                return StoreAgain(commit.request)
            self._journal.record(
                Committed(*head, commit.entries, commit.settlements, action, answer)
            )
        return Decided(commit.request, session.outcomes[commit.sequence])

    def earlier_outcome(self, session: Session, commit: Commit) -> Outcome | None:
        return session.outcomes.get(commit.sequence)

    def is_next(self, session: Session, commit: Commit) -> bool:
        # The client has given up on whatever is below its floor, so that gap closes.
        return (
            commit.sequence == max(session.next_sequence, commit.floor)
            and commit.sequence - commit.floor <= limits.COMMITS_IN_FLIGHT_MAX
            and (not commit.needs or commit.needs in session.outcomes)
        )

    def _check(self, session: Session, commit: Commit) -> None:
        if commit.needs and session.outcomes[commit.needs].error:
            raise NotDone("the write before this one failed")
        if (permit := self._allowances[commit.session].permit) is not None:
            check_commit(self._state, permit, commit)
        if commit.command is not None and (commit.entries or commit.settlements):
            raise InvalidArgument("a command must be alone in its commit")
        if commit.entries and self._journal.storage.is_full:
            raise QueueFull("the master's disk is full; free some space, or drain some queues")
        check_settlements(self._state, commit.settlements)
        check_entries(self._state, commit.entries)

    def _is_well_kept(self, session: Session, entry: Entry) -> bool:
        copies = self._state.named[entry.queue].row.settings.copies
        return (
            session.may_commit(entry.batch)
            and self._state.catalog.batches.get(entry.batch) is None
            and len(set(entry.nodes)) == len(entry.nodes) >= copies
            and all(self._membership.is_staying(node) for node in entry.nodes)
        )
