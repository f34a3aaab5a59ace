"""One queue's unfinished messages, in order, as runs that split only when they must."""

from collections.abc import Iterator
from math import ceil
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from blizzard.actors.master.state.queues.deliveries import Deliveries
from blizzard.actors.master.state.queues.history import History
from blizzard.actors.master.state.queues.lanes import Lanes
from blizzard.actors.master.state.queues.runs import Run, shortened
from blizzard.actors.runtime.storage.pages import PagedMap, PagePool
from blizzard.wire.settings import Settings
from blizzard.wire.values import Place, Traits, Value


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
    ranked_from: int | None = None
    """From its first message with a priority or tenant until it is empty: that one's position."""
    indexed_until: int = 0
    """The messages from here up to `ranked_from` are not yet in its lanes."""
    may_have_keys: bool = True
    """Whether any message before `ranked_from` may."""
    skipped: tuple[tuple[int, int], ...] = ()
    """The start and end of each stretch of positions that a restore left out."""

    @property
    def appended(self) -> int:
        """How many messages have ever joined it."""
        return self.next_position - sum(end - start for start, end in self.skipped)

    def has_given(self, position: int) -> bool:
        return is_given(position, self.next_position, self.skipped)

    @property
    def is_queue(self) -> bool:
        """If not, it is a topic's: what that retains, or what it has parked for a replay."""
        return bool(self.dead or self.source)

    @property
    def is_indexing(self) -> bool:
        return self.ranked_from is not None and self.indexed_until < self.ranked_from

    @property
    def ready(self) -> int:
        return self.unfinished - self.leased - self.delayed


def is_given(number: int, following: int, skipped: tuple[tuple[int, int], ...]) -> bool:
    return number < following and not any(start <= number < end for start, end in skipped)


class Backlog:
    """A message keeps its position, its place in the queue's order, until it is finished."""

    def __init__(self, pool: PagePool, queue_row: QueueRow) -> None:
        self.row = queue_row
        self.runs = PagedMap(pool, f"runs/{queue_row.id}", int, Run, shortened)
        self.history = History(pool, queue_row.id)
        self._pool = pool
        self.lanes = None if queue_row.ranked_from is None else Lanes(pool, queue_row.id, self.runs)
        self.deliveries: Deliveries | None = None
        self.tenant_deliveries: Deliveries | None = None
        self.configure(queue_row.settings)

    def configure(self, settings: Settings) -> None:
        self.row.settings = settings
        self.deliveries = self._counted(self.deliveries, "deliveries", settings.rate)
        self.tenant_deliveries = self._counted(
            self.tenant_deliveries, "tenant_deliveries", settings.tenant_rate
        )
        self.has_limits = bool(
            settings.concurrency
            or settings.tenant_concurrency
            or settings.rate
            or settings.tenant_rate
        )

    def append(self, run: Run, size: int) -> None:
        queue_row = self.row
        if self.lanes is None and (run.priority or run.tenant):
            self.lanes = Lanes(self._pool, queue_row.id, self.runs)
            queue_row.ranked_from = queue_row.next_position
            queue_row.indexed_until = 0 if queue_row.unfinished else queue_row.next_position
        self.runs.put(queue_row.next_position, run)
        if self.lanes is not None:
            self.lanes.add(queue_row.next_position, run)
        else:
            # Not for a ranked queue, whose `may_have_keys` tells only of earlier messages.
            queue_row.may_have_keys = bool(
                run.key or (queue_row.may_have_keys and queue_row.unfinished)
            )
        queue_row.next_position += run.count
        queue_row.unfinished += run.count
        queue_row.delayed += run.count if run.due_ms else 0
        queue_row.size += size
        if run.dead_from:
            self._count_letters(run.dead_from, run.count)

    def update(self, position: int, run: Run) -> None:
        """Replace a run by one with the same messages."""
        before = self.runs.put(position, run)
        if self.lanes is not None and before is not None and self._is_indexed(position):
            self.lanes.on_changed(position, before, run)

    def index_up_to(self, end: int) -> None:
        assert self.lanes is not None
        for position, run in list(self.overlapping(self.row.indexed_until, end)):
            self.lanes.add(position, run)
        self.row.indexed_until = end

    def remove(self, position: int, size: int) -> None:
        queue_row, run = self.row, self.runs.pop(position)
        queue_row.unfinished -= run.count
        queue_row.delayed -= run.count if run.due_ms and not run.lease else 0
        queue_row.size -= size
        queue_row.has_alarms = queue_row.has_alarms and queue_row.unfinished > 0
        if run.dead_from:
            self._count_letters(run.dead_from, -run.count)
        if self.lanes is not None:
            if self._is_indexed(position):
                self.lanes.remove(position, run)
            if not queue_row.unfinished:
                self.lanes = queue_row.ranked_from = None

    @property
    def retention(self) -> float | None:
        return self.row.settings.retention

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

    def has_only_repeats(self, traits: tuple[Traits, ...], now_ms: int) -> bool:
        """A repeat adds nothing, so it still gets its first id when there is no room."""
        return bool(traits) and all(
            self.duplicate_of(each.dedup_id, now_ms) is not None for each in traits
        )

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

    def _is_indexed(self, position: int) -> bool:
        return not self.row.indexed_until <= position < (self.row.ranked_from or 0)

    def _counted(
        self, deliveries: Deliveries | None, name: str, rate: tuple[int, float] | None
    ) -> Deliveries | None:
        if rate is None:
            if deliveries is not None:
                deliveries.clear()
            return None
        deliveries = deliveries or Deliveries(self._pool, f"{name}/{self.row.id}")
        deliveries.limit, deliveries.span_ms = rate[0], ceil(1000 * rate[1])
        return deliveries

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
                if self.lanes is not None and self._is_indexed(position):
                    self.lanes.on_split(cut, run)
