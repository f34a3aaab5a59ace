"""Reserving batch ids, and deciding each client's commits once and in order."""

from operator import attrgetter

from blizzard.actors.master.budget import Budget
from blizzard.actors.master.commits.admin import RUNS_A_SWEEP_STEP, Admin
from blizzard.actors.master.commits.gathering import Gathering
from blizzard.actors.master.commits.inputs import Inputs, NeedsArchive
from blizzard.actors.master.commits.routing import StaleRouting, check_rows, rows_for
from blizzard.actors.master.commits.scheduler import Scheduler
from blizzard.actors.master.commits.validation import (
    check_entries,
    check_results,
    check_settlements,
    entries_for,
    split_held,
)
from blizzard.actors.master.commits.waiting import WaitingCommits
from blizzard.actors.master.replicas.landing import Landing
from blizzard.actors.master.replicas.membership import Membership
from blizzard.actors.master.replicas.placement import Placer
from blizzard.actors.master.sessions.access import check_commit
from blizzard.actors.master.sessions.allowances import Allowances
from blizzard.actors.master.state.archive_reads import ArchiveReads
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.records import (
    Awaited,
    Committed,
    Declined,
    IdsReserved,
    InlineRefused,
)
from blizzard.actors.master.state.steps.lifecycle import JITTER_PIECES_MAX
from blizzard.actors.master.state.tables import Session
from blizzard.actors.runtime.contract import Outbox
from blizzard.wire import limits
from blizzard.wire.batch import CheckedOptions, traits_of
from blizzard.wire.commands import AdvanceReplay, RedriveSome, Sweep
from blizzard.wire.errors import InvalidArgument, NotDone, QueueFull
from blizzard.wire.messages import (
    AckEach,
    Commit,
    Decided,
    InlineCommit,
    Reserve,
    Reserved,
    RouteAgain,
    StoreAgain,
)
from blizzard.wire.values import Entry, Outcome, Settlement, Verdict
from blizzard.wire.versions import SMALL_MESSAGES

_ROWS_OF_A_LIGHT_COMMIT = 16
_ROWS_FOR_A_COMMIT = 3
_results_in, _after_in = attrgetter("results"), attrgetter("after")
_STEPS = Sweep, AdvanceReplay, RedriveSome


class Commits:
    def __init__(
        self,
        journal: Journal,
        membership: Membership,
        placer: Placer,
        landing: Landing,
        gathering: Gathering,
        allowances: Allowances,
        outbox: Outbox,
        budget: Budget,
        scheduler: Scheduler,
        reads: ArchiveReads,
    ) -> None:
        self._budget = budget
        self._journal = journal
        self._state = journal.state
        self._membership = membership
        self._placer = placer
        self._allowances = allowances.of
        self._landing = landing
        self._gathering = gathering
        self._outbox = outbox
        self._inline: list[InlineCommit] = []
        """They are decided together, at the end of the turn."""
        self._waiting = WaitingCommits()
        self.postponed = self._waiting.postponed
        self._is_ending_turn = False
        self._inputs = Inputs(journal, reads, self._take_up_later)
        self._admin = Admin(journal.state, membership, scheduler)

    def reserve(self, reserve: Reserve) -> Reserved:
        root = self._state.root
        copies = self._state.destination(reserve.queue).row.settings.copies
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

    def on_commit(self, commit: Commit, was_held: bool = False) -> None:
        if self._take_up(commit, was_held):
            self._take_up_following(commit.session)

    def end_turn(self, now: float) -> None:
        self._is_ending_turn = True
        while self.postponed and self._budget.commits > 0:
            commit = self._waiting.take_postponed()
            if commit.session in self._state.root.sessions:
                self.on_commit(commit, was_held=True)
        while self._inline:
            commits, self._inline = self._inline, []
            for commit in commits:
                self._gather(commit, now)
            self._close_gathering(now)
        self._is_ending_turn = False

    def on_tick(self) -> None:
        self._waiting.keep_only(self._state.root.sessions)
        self._inputs.forget_decided()

    def earlier_outcome(self, session: Session, commit: Commit) -> Outcome | None:
        return session.outcomes.get(commit.sequence)

    def is_next(self, session: Session, commit: Commit) -> bool:
        expected = self._gathering.next_sequences.get(commit.session, session.next_sequence)
        # The client has given up on whatever is below its floor, so that gap closes.
        return (
            commit.sequence == max(expected, commit.floor)
            and commit.sequence - commit.floor <= limits.COMMITS_IN_FLIGHT_MAX
            and (not commit.needs or commit.needs in session.outcomes)
        )

    def _take_up(self, commit: Commit, was_held: bool = False) -> bool:
        """Returns whether it is decided. If not, it waits for its turn or for the turn's end."""
        if type(commit) is InlineCommit:
            if self._fits_turn(commit, was_held):
                self._inline.append(commit)
            return False
        session = self._state.root.sessions[commit.session]
        if self._answer_repeat(session, commit):
            return True
        if not self.is_next(session, commit):
            self._keep_for_its_turn(session, commit)
            return False
        return self._fits_turn(commit, was_held) and self._decide(session, commit)

    def _take_up_later(self, commit: Commit) -> None:
        if (allowance := self._allowances.get(commit.session)) is not None:
            self._waiting.postpone(commit, allowance.client)

    def _take_up_following(self, session_id: int) -> None:
        session, waiting = self._state.root.sessions[session_id], self._waiting
        if waiting.has_early(session_id):
            while (early := waiting.take_early(session_id, session.next_sequence)) is not None:
                if not self._take_up(early, was_held=True):
                    break
            waiting.drop_early(session_id, session.next_sequence)

    def _answer_repeat(self, session: Session, commit: Commit) -> bool:
        """Ask this before any check: the original may have used up the lease that a retry names."""
        outcome = self.earlier_outcome(session, commit)
        if outcome is not None:
            self._answer(commit, outcome)
        return outcome is not None

    def _keep_for_its_turn(self, session: Session, commit: Commit) -> None:
        """If such commits were dropped, each gap would cost a round of resends."""
        if 0 < commit.sequence - session.next_sequence <= limits.COMMITS_IN_FLIGHT_MAX:
            self._waiting.add_early(commit, self._allowances[commit.session].client)

    def _fits_turn(self, commit: Commit, was_held: bool) -> bool:
        """A heavy commit that does not is postponed. So is a held one, as many may follow it."""
        rows = RUNS_A_SWEEP_STEP if isinstance(commit.command, _STEPS) else 0
        for settlement in commit.settlements:
            rows += self._runs_in(settlement)
        for entry in commit.entries:
            for traits in entry.traits:
                rows += 1 + len(traits.after)
            if entry.routing:
                rows += rows_for(self._state, entry.queue, len(entry.traits), entry.routing)
        if type(commit) is InlineCommit:
            for inline in commit.inline:
                rows += _rows_for_options(inline.options) if inline.options else 1
                if inline.routing:
                    runs = len(traits_of(inline.options))
                    rows += rows_for(self._state, inline.queue, runs, inline.routing)
        if rows > _ROWS_OF_A_LIGHT_COMMIT or was_held:
            if not self._is_ending_turn or self._budget.commits <= 0:
                self._waiting.postpone(commit, self._allowances[commit.session].client)
                return False
            self._budget.commits -= rows + _ROWS_FOR_A_COMMIT
        return True

    def _runs_in(self, settlement: Settlement) -> int:
        """At most. Keyed messages are a run each, and yet one settlement can name thousands."""
        if settlement.count <= _ROWS_OF_A_LIGHT_COMMIT:
            return settlement.count
        lease_row = self._state.leases.get(settlement.lease)
        if lease_row is None:
            return 1
        queue = self._state.queues[lease_row.queue]
        runs = 1 + queue.runs.count(settlement.position, settlement.position + settlement.count)
        may_split = settlement.verdict == Verdict.NACK and queue.row.settings.jitter
        return min(settlement.count, runs * JITTER_PIECES_MAX) if may_split else runs

    def _decide(self, session: Session, commit: Commit) -> bool:
        settlements, action, answer = commit.settlements, None, None
        try:
            awaited = self._check(session, commit, commit.entries, {})
            if type(commit) is AckEach:
                settlements, answer = split_held(self._state, settlements)
            elif commit.command is not None:
                action, answer = self._admin.resolve(commit.command)
        except (NotDone, NeedsArchive, StaleRouting) as error:
            self._decline(session, commit, error)
            return type(error) is not NeedsArchive
        if commit.entries and not all(self._is_well_kept(session, each) for each in commit.entries):
            # Void these batch ids for good, so that no late copy of this commit can succeed.
            highest = max(entry.batch for entry in commit.entries)
            self._journal.record(IdsReserved(commit.session, highest + 1))
            self._outbox.send(session.peer, StoreAgain(commit.request))
            return False
        if awaited is not None:
            self._journal.record(awaited)
        head = commit.session, commit.sequence, commit.floor
        self._journal.record(Committed(*head, commit.entries, settlements, action, answer))
        self._answer(commit, session.outcomes[commit.sequence])
        return True

    def _gather(self, commit: InlineCommit, now: float) -> None:
        session, gathering = self._state.root.sessions.get(commit.session), self._gathering
        if session is None or self._answer_repeat(session, commit):
            return
        if commit.round < session.inline_round:
            self._outbox.send(session.peer, StoreAgain(commit.request))
            return
        is_next, refusal = self.is_next(session, commit), None
        if is_next and not (
            (commit.settlements and gathering.touches_settled(commit))
            or (commit.session in gathering.next_sequences and gathering.could_overtake(commit))
        ):
            try:
                entries = entries_for(commit.inline)
                awaited = self._check(session, commit, entries, gathering.added_bytes)
            except (NotDone, NeedsArchive, StaleRouting) as error:
                refusal = error
            else:
                if gathering.add(commit, entries):
                    if awaited is not None:
                        self._journal.record(awaited)
                    return
        if gathering.commits and (is_next or commit.session in gathering.next_sequences):
            # Its fate may depend on those gathered so far, and is logged after theirs.
            self._close_gathering(now)
            self._gather(commit, now)
            return
        if not is_next:
            self._keep_for_its_turn(session, commit)
            return
        gathering.added_bytes.clear()
        if refusal is None:
            # Logged, so that the client can be sure that no late copy of the commit succeeds.
            self._journal.record(InlineRefused(commit.session, commit.round + 1))
            self._outbox.send(session.peer, StoreAgain(commit.request))
        else:
            self._decline(session, commit, refusal)
            self._take_up_following(commit.session)

    def _close_gathering(self, now: float) -> None:
        if self._gathering.commits:
            sessions, commits = self._state.root.sessions, self._gathering.close(now)
            for commit in commits:
                # A later commit of the session has dropped it, if the client gave up on this one.
                self._answer_repeat(sessions[commit.session], commit)
            for commit in commits:
                self._take_up_following(commit.session)

    def _decline(self, session: Session, commit: Commit, error: Exception) -> None:
        if type(error) is NeedsArchive:
            return
        if type(error) is StaleRouting:
            self._outbox.send(session.peer, RouteAgain(commit.request))
            return
        head = commit.session, commit.sequence, commit.floor
        self._journal.record(Declined(*head, type(error).__name__, str(error)))
        self._answer(commit, session.outcomes[commit.sequence])

    def _answer(self, commit: Commit, outcome: Outcome) -> None:
        reply = Decided(commit.request, outcome)
        self._landing.answer(commit.session, reply, self._state.root.index)

    def _check(
        self, session: Session, commit: Commit, entries: tuple[Entry, ...], added: dict[str, int]
    ) -> Awaited | None:
        """Returns what must be logged just before the commit, if any of its messages wait."""
        if commit.needs and session.outcomes[commit.needs].error:
            raise NotDone("the write before this one failed")
        if (permit := self._allowances[commit.session].permit) is not None:
            check_commit(self._state, permit, commit, entries)
        if commit.command is not None and (entries or commit.settlements):
            raise InvalidArgument("a command must be alone in its commit")
        if type(commit) is not Commit:
            if self._state.root.version < SMALL_MESSAGES.since:
                raise SMALL_MESSAGES.unavailable()
            if commit.entries or commit.command is not None:
                raise InvalidArgument("only a plain Commit names stored batches or a command")
        if entries and self._journal.storage.is_full:
            raise QueueFull("the master's disk is full; free some space, or drain some queues")
        if commit.settlements and type(commit) is not AckEach:
            check_settlements(self._state, commit.settlements)
        if commit.entries or (commit.settlements and any(map(_results_in, commit.settlements))):
            check_results(self._state, commit.settlements, commit.entries)
        if entries:
            if self._state.topics.named and (commit.settlements or len(entries) > 1):
                check_rows(self._state, entries)
            check_entries(self._state, entries, added)
            for entry in entries:
                if entry.traits and any(map(_after_in, entry.traits)):
                    return self._inputs.look_up(commit, permit, entries)
        return None

    def _is_well_kept(self, session: Session, entry: Entry) -> bool:
        copies = self._state.destination(entry.queue).row.settings.copies
        return (
            session.may_commit(entry.batch)
            and self._state.catalog.batches.get(entry.batch) is None
            and len(set(entry.nodes)) == len(entry.nodes) >= copies
            and all(self._membership.is_staying(node) for node in entry.nodes)
        )


def _rows_for_options(options: list[CheckedOptions | None]) -> int:
    return len(options) + sum(len(each.after) for each in options if each)
