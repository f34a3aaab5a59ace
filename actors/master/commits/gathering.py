"""The inline commits of one turn, joined into shared batches and one record."""

from dataclasses import dataclass
from typing import cast

from msgspec.structs import replace

from blizzard.actors.master.leasing.recent import RecentBatches
from blizzard.actors.master.replicas.landing import Landing
from blizzard.actors.master.state import records
from blizzard.actors.master.state.journal import Journal
from blizzard.wire import limits
from blizzard.wire.batch import Batch, Inline, Options, encode_batch
from blizzard.wire.errors import NotDone
from blizzard.wire.messages import InlineCommit
from blizzard.wire.topics import as_mask, bits_of, topic_in
from blizzard.wire.values import Entry

# A reader of one message may have to fetch its whole batch.
_SHARED_BYTES_MAX = 64 * limits.KIB


@dataclass(slots=True)
class _Shared:
    queue: str
    nodes: tuple[str, ...]
    bodies: list[bytes]
    options: list[Options | None]
    origins: list[tuple[int, int, int]]
    payload: int
    matches: dict[int, int] | None = None
    """For a topic: by subscription, a bit for each message."""


class Gathering:
    """Nothing in it takes effect before `close`, so it keeps what later checks must allow for."""

    def __init__(self, journal: Journal, landing: Landing, recent: RecentBatches) -> None:
        self._journal = journal
        self._state = journal.state
        self._landing = landing
        self._recent = recent
        self._clear()

    def touches_settled(self, commit: InlineCommit) -> bool:
        """Whether it settles a message that a gathered commit settles too."""
        return any(
            start < each.position + each.count and each.position < end
            for each in commit.settlements
            for start, end in self._settled.get(each.lease, ())
        )

    def could_overtake(self, commit: InlineCommit) -> bool:
        """Its session's last gathered commit, in a queue that they reach by different batches."""
        last = next(each for each in reversed(self.commits) if each.session == commit.session)
        names = {inline.queue for inline in last.inline + commit.inline}
        return len(names) > 1 and any(map(topic_in, names))

    def add(self, commit: InlineCommit, entries: tuple[Entry, ...]) -> bool:
        """Returns False, having added nothing, if the master cannot store its messages just now."""
        if (parts := self._share(commit.session, commit.inline, entries)) is None:
            return False
        for each in commit.settlements:
            ranges = self._settled.setdefault(each.lease, [])
            ranges.append((each.position, each.position + each.count))
        head = commit.session, commit.sequence, commit.floor
        self._records.append(records.GatheredCommit(*head, commit.settlements, parts))
        self.commits.append(commit)
        self.next_sequences[commit.session] = commit.sequence + 1
        return True

    def add_firing(
        self, firing: records.Firing, runs: tuple[Inline, ...], entries: tuple[Entry, ...]
    ) -> bool:
        """Like `add`. A schedule's messages have 0 for their writer's session."""
        if (parts := self._share(0, runs, entries)) is None:
            return False
        self.firings.append(replace(firing, parts=parts))
        return True

    def close(self, now: float) -> list[InlineCommit]:
        """Log the commits, send their batches off, and return the commits."""
        commits, placed = self.commits, []
        for shared in self._shared:
            batch_id, stamp = self._landing.take_id()
            count, options = len(shared.bodies), shared.options or None
            if options:
                options += [None] * (count - len(options))
            written_at = self._state.root.time_ms / 1000
            batch = Batch(
                shared.queue, 0, batch_id, written_at, shared.bodies, options, shared.origins
            )
            block = encode_batch(batch_id, batch)
            head = shared.queue, batch_id, count, shared.payload
            gathered = records.GatheredBatch(*head, batch.traits(), block)
            if shared.matches:
                masks = {id: as_mask(bits) for id, bits in shared.matches.items()}
                gathered = replace(gathered, matches=masks)
            placed.append((gathered, shared.nodes))
            self._recent.add(batch_id, batch, len(block))
        batches = tuple([gathered for gathered, _ in placed])
        self._journal.record(records.Gathered(batches, tuple(self._records), tuple(self.firings)))
        # There is no batch if schedules only skipped their runs.
        if placed:
            self._landing.send(placed, stamp, now)
        self._clear()
        return commits

    def _share(
        self, session: int, messages: tuple[Inline, ...], entries: tuple[Entry, ...]
    ) -> tuple[tuple[int, int, int], ...] | None:
        """Put the messages in shared batches, and say where. None if they cannot be stored now."""
        if not self._shared:
            self._room = self._landing.room()
        if len(self._shared) + len(entries) > self._room:
            return None
        try:
            indexes = self._find_batches(entries)
        except NotDone:
            return None
        parts = []
        for index, entry, inline in zip(indexes, entries, messages, strict=True):
            shared = self._shared[index]
            offset = len(shared.bodies)
            parts.append((index, offset, entry.count))
            shared.bodies += inline.bodies
            shared.origins.append((session, inline.serial, entry.count))
            shared.payload += entry.payload
            if inline.options:
                shared.options += [None] * (offset - len(shared.options))
                shared.options += cast(list[Options | None], inline.options)
            if inline.routing:
                matches = shared.matches = shared.matches or {}
                for id, mask in inline.routing.matches.items():
                    matches[id] = matches.get(id, 0) | bits_of(mask) << offset
        return tuple(parts)

    def _find_batches(self, entries: tuple[Entry, ...]) -> list[int]:
        """For each entry, a batch with room for it. Raises a `NotDone` before it makes any."""
        # Room is left for a whole commit, so that all of one commit's parts for a queue fit.
        count_max = limits.BATCH_OPTIONS_MAX - limits.INLINE_MESSAGES_MAX
        new: dict[str, tuple[str, ...]] = {}
        for entry in entries:
            index = self._latest.get(entry.queue)
            shared = None if index is None else self._shared[index]
            if not shared or len(shared.bodies) > count_max or shared.payload > _SHARED_BYTES_MAX:
                copies = self._state.destination(entry.queue).row.settings.copies
                new[entry.queue] = self._landing.place(copies)
        for queue, nodes in new.items():
            self._latest[queue] = len(self._shared)
            self._shared.append(_Shared(queue, nodes, [], [], [], 0))
        return [self._latest[entry.queue] for entry in entries]

    def _clear(self) -> None:
        self.commits: list[InlineCommit] = []
        self.firings: list[records.Firing] = []
        self.next_sequences: dict[int, int] = {}
        self.added_bytes: dict[str, int] = {}
        """For the queues that have a `max_bytes`."""
        self._records: list[records.GatheredCommit] = []
        self._shared: list[_Shared] = []
        self._latest: dict[str, int] = {}
        self._settled: dict[int, list[tuple[int, int]]] = {}
        self._room = 0
