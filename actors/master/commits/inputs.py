"""Looking up the messages that a commit's `after`s name, so that the verdicts can be logged."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from blizzard.actors.master.commits.validation import require_results
from blizzard.actors.master.sessions.access import check_finding
from blizzard.actors.master.state.archive_reads import ArchiveReads
from blizzard.actors.master.state.dependencies import Input
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.records import Awaited
from blizzard.actors.master.state.search import Finding, Search
from blizzard.wire.errors import InvalidArgument, MessageNotFound, MessageTooLarge
from blizzard.wire.ids import id_ranges, message_id
from blizzard.wire.limits import COMMIT_AFTER_IDS_MAX
from blizzard.wire.messages import Commit
from blizzard.wire.permits import Permit
from blizzard.wire.values import Entry, Place


class NeedsArchive(Exception):
    """No refusal: the commit is taken up again when the archive has been read."""


class Inputs:
    def __init__(
        self, journal: Journal, reads: ArchiveReads, take_up: Callable[[Commit], None]
    ) -> None:
        self._journal = journal
        self._state = journal.state
        self._reads = reads
        self._take_up = take_up
        self._reading: set[int] = set()
        """Sessions. Only the next commit of each is looked at."""
        self._recalled: dict[int, tuple[int, list[Finding]]] = {}
        """By session: a sequence, and the ends that the archive had for it."""

    def look_up(self, commit: Commit, permit: Permit | None, entries: tuple[Entry, ...]) -> Awaited:
        """The record to log before the commit's. Raises a `NotDone`, or `NeedsArchive`."""
        state = self._state
        if commit.session in self._reading:
            raise NeedsArchive
        named = self._named_in(entries)
        sequence, findings = self._recalled.get(commit.session, (0, []))
        if sequence != commit.sequence:
            findings = []
        wanted = set(named).difference(*map(_ids_in, findings))
        search, live = Search(state, id_ranges(wanted)), []
        while search.pending:
            if (finding := search.step()) is not None:
                live.append(finding)
        if search.archived:
            self._read(commit, search, findings)
            raise NeedsArchive
        inputs = []
        for finding in findings + live:
            check_finding(state, permit, finding, reads_result=False)
            for index, id in enumerate(_ids_in(finding)):
                if id in named:
                    inputs.append((id, self._input(finding, index, named[id])))
        return Awaited(tuple(inputs))

    def forget_decided(self) -> None:
        if not self._recalled:
            return
        sessions = self._state.root.sessions
        self._recalled = {
            session: recalled
            for session, recalled in self._recalled.items()
            if session in sessions and recalled[0] >= sessions[session].next_sequence
        }

    def _named_in(self, entries: tuple[Entry, ...]) -> Counter[Place]:
        require_results(self._state)
        dependants = [(entry, each) for entry in entries for each in entry.traits if each.after]
        if sum(len(each.after) for _, each in dependants) > COMMIT_AFTER_IDS_MAX:
            raise MessageTooLarge(
                f"the messages of one step wait for at most {COMMIT_AFTER_IDS_MAX} ids in all; "
                "enqueue fewer at a time"
            )
        named: Counter[Place] = Counter()
        for entry, each in dependants:
            queue = self._state.named.get(entry.queue)
            if queue is None or queue.row.source:
                raise InvalidArgument(
                    "a message for a topic or a dead queue cannot wait for others; omit after, or "
                    "enqueue one that waits, and pass it on with its ack's then="
                )
            if each.count > 1 or len(set(each.after)) < len(each.after):
                raise InvalidArgument("an `after` belongs to one message, and names each id once")
            named.update(each.after)
        return named

    def _input(self, finding: Finding, index: int, dependants: int) -> Input:
        if (fate := finding.fate) is None:
            return Input(dependants, finding.queue, "unfinished")
        if fate.state in ("forgotten", "unknown"):
            raise MessageNotFound(fate.text)
        result = fate.results[index] if fate.results else b""
        if isinstance(result, tuple) and self._state.catalog.batches.get(result[0]) is None:
            id = message_id(fate.first_id[0], fate.first_id[1] + index)
            raise MessageNotFound(f"the result of message {id} is no longer kept")
        return Input(dependants, finding.queue, fate.state, result)

    def _read(self, commit: Commit, search: Search, ended: list[Finding]) -> None:
        self._reading.add(commit.session)
        work = search.read_archive(self._journal.storage.archive_reader())
        self._reads.add(work, partial(self._on_read, commit, search, ended))

    def _on_read(self, commit: Commit, search: Search, ended: list[Finding], rows: Any) -> None:
        """No row in the archive leads to an unfinished message, so what this finds stays true."""
        search.on_read(rows)
        while search.pending:
            if (finding := search.step()) is not None:
                ended.append(finding)
        if search.archived:
            self._read(commit, search, ended)
        else:
            self._reading.remove(commit.session)
            self._recalled[commit.session] = commit.sequence, ended
            self._take_up(commit)


def _ids_in(finding: Finding) -> list[Place]:
    (queue, first), length, _ = finding.stretch
    return [(queue, position) for position in range(first, first + length)]
