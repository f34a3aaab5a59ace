"""One queue's unfinished messages, in order, as runs that split only when they must."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import astuple, replace

from blizzard.actors.master.state.history import History
from blizzard.actors.runtime.storage.pages import PagedMap, PagePool
from blizzard.wire.settings import Settings
from blizzard.wire.values import Place, Value


class Run(Value, frozen=True):
    """Messages that are neighbours in the queue and in their batch, and alike in all else."""

    batch: int
    offset: int
    count: int
    enqueued_ms: int
    attempts: int = 0
    lease: int = 0
    key: str = ""
    due_ms: int = 0
    """When its lease ends if it is leased, and otherwise when its delay ends. 0 means no time."""
    expires_ms: int = 0
    alone: bool = False
    """Handed out one at a time, since a holder died or hung with these messages."""
    error: str = ""
    origin: Place | None = None
    """The id of its first message, if that was first committed somewhere else."""
    first_leased_ms: int = 0
    last_lease: int = 0
    """The lease that it came back from, while it waits."""
    moved_ms: int = 0
    """When it joined this queue, if it came from another."""
    dead_from: int = 0
    """The queue that gave up on it, if it is a dead letter."""
    ready_ms: int = 0
    """When its delay ended or it came back, if either has happened in this queue."""

    @property
    def joined_ms(self) -> int:
        return self.moved_ms or self.enqueued_ms

    def after(self, skipped: int) -> "Run":
        origin = self.origin and (self.origin[0], self.origin[1] + skipped)
        return replace(
            self, offset=self.offset + skipped, count=self.count - skipped, origin=origin
        )

    def has_expired(self, now_ms: int) -> bool:
        return 0 < self.expires_ms <= now_ms

    def is_free(self, now_ms: int) -> bool:
        return not self.lease and not self.due_ms and not self.has_expired(now_ms)

    def is_overdue(self, now_ms: int) -> bool:
        """A held message does not expire: its holder may be about to finish it."""
        return 0 < self.due_ms <= now_ms or (not self.lease and self.has_expired(now_ms))


_RUN_DEFAULTS = Run.__struct_defaults__


def _shortened(run: Run) -> object:
    """Most waiting runs have only defaults after their required fields, and need not store them."""
    fields, required = astuple(run), -len(_RUN_DEFAULTS)
    return fields[:required] if fields[required:] == _RUN_DEFAULTS else run


class Move(Value, frozen=True):
    """A background task that moves a queue's messages from `position` up to `end` elsewhere."""

    id: int
    target: str
    rate: int
    started_ms: int
    total: int
    end: int
    paid_until_ms: int
    """For the rate limit: the time by which `rate` allows the messages moved so far."""
    position: int = 0
    moved: int = 0
    state: Literal["running", "completed", "cancelled", "failed"] = "running"
    error: str = ""


class QueueRow(Struct):
    """A queue's settings and running totals."""

    id: int
    name: str
    settings: Settings
    dead: int = 0
    """The id of its `<queue>.dead`. That queue has this one's id as its `source` instead."""
    source: int = 0
    paused: bool = False
    deleted: bool = False
    has_alarms: bool = False
    next_position: int = 0
    done: int = 0
    delayed: int = 0
    unfinished: int = 0
    leased: int = 0
    size: int = 0
    created_ms: int = 0
    configured_ms: int = 0
    moves: tuple[Move, ...] = ()
    """The latest first. Only that one can be running."""
    dead_letters: dict[int, int] = field(default_factory=dict, name="letters")
    """How many dead letters are here, by the id of the queue that they came from."""
    history_cut_ms: int = 0
    """Messages that ended before this time may have been forgotten, to keep the archive small."""

    @property
    def ready(self) -> int:
        return self.unfinished - self.leased - self.delayed


class Backlog:
    """A message keeps its position, its place in the queue's order, until it is finished."""

    def __init__(self, pool: PagePool, queue_row: QueueRow) -> None:
        self.row = queue_row
        self.runs = PagedMap(pool, f"runs/{queue_row.id}", int, Run, _shortened)
        self.history = History(pool, queue_row.id)

    def append(self, run: Run, size: int) -> None:
        queue_row = self.row
        self.runs.put(queue_row.next_position, run)
        queue_row.next_position += run.count
        queue_row.unfinished += run.count
        queue_row.delayed += run.count if run.due_ms else 0
        queue_row.size += size
        if run.dead_from:
            self._count_letters(run.dead_from, run.count)

    def remove(self, position: int, size: int) -> None:
        queue_row, run = self.row, self.runs.pop(position)
        queue_row.unfinished -= run.count
        queue_row.delayed -= run.count if run.due_ms and not run.lease else 0
        queue_row.size -= size
        queue_row.has_alarms = queue_row.has_alarms and queue_row.unfinished > 0
        if run.dead_from:
            self._count_letters(run.dead_from, -run.count)

    def has_outlived(self, run: Run, now_ms: int) -> bool:
        retention = self.row.settings.retention
        return retention is not None and now_ms - run.joined_ms >= 1000 * retention

    def id_of(self, position: int, run: Run) -> Place:
        return run.origin or (self.row.id, position)

    def duplicate_of(self, dedup_id: str, now_ms: int) -> int | None:
        """The position of the message with this dedup id, if it is within the dedup window."""
        dedup_row = self.history.dedup_ids.get(dedup_id)
        if dedup_row is None or now_ms - dedup_row.time_ms >= 1000 * self.row.settings.dedup_window:
            return None
        return dedup_row.position

    def overlapping(self, start: int, end: int) -> Iterator[tuple[int, Run]]:
        """The runs that have a message in the range. The backlog must not change meanwhile."""
        before = self.runs.floor(start)
        if before is not None and before[0] + before[1].count > start and start < end:
            yield before
            start = before[0] + before[1].count
        if start < end:
            for position, run in self.runs.items(start):
                if position >= end:
                    return
                yield position, run

    def is_held(self, lease: int, start: int, count: int) -> bool:
        """Whether every message of the range is under that lease."""
        end = start + count
        held = sum(
            min(end, position + run.count) - max(start, position)
            for position, run in self.overlapping(start, end)
            if run.lease == lease
        )
        return held == count

    def carve(self, start: int, count: int) -> list[tuple[int, Run]]:
        """The runs of the range, after splitting any that cross its ends."""
        whole = self.runs.get(start)
        if whole is not None and whole.count == count:
            return [(start, whole)]
        self._split_at(start)
        self._split_at(start + count)
        return list(self.overlapping(start, start + count))

    def _count_letters(self, source: int, change: int) -> None:
        dead_letters = self.row.dead_letters
        dead_letters[source] = dead_letters.get(source, 0) + change
        if not dead_letters[source]:
            del dead_letters[source]

    def _split_at(self, cut: int) -> None:
        found = self.runs.floor(cut)
        if found is not None:
            position, run = found
            before = cut - position
            if 0 < before < run.count:
                self.runs.put(position, replace(run, count=before))
                self.runs.put(cut, run.after(before))
