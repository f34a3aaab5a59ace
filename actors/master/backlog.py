"""One queue's unfinished messages, in order, as runs that split only when they must."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from blizzard.actors.runtime.pages import PagedMap, PagePool
from blizzard.wire.settings import Settings
from blizzard.wire.values import Value


class Run(Value, frozen=True):
    """Messages that are neighbours in the queue and in their batch, and alike in all else."""

    batch: int
    offset: int
    count: int
    enqueued_ms: int
    attempts: int = 0
    lease: int = 0


class Ledger(Struct):
    """A queue's settings and running totals."""

    id: int
    name: str
    settings: Settings
    next_position: int = 0
    unfinished: int = 0
    leased: int = 0
    size: int = 0


class Backlog:
    """A message keeps its position, its place in the queue's order, until it is finished."""

    def __init__(self, pool: PagePool, ledger: Ledger) -> None:
        self.ledger = ledger
        self.runs = PagedMap(pool, f"runs/{ledger.id}", int, Run)

    def append(self, run: Run, size: int) -> None:
        ledger = self.ledger
        self.runs.put(ledger.next_position, run)
        ledger.next_position += run.count
        ledger.unfinished += run.count
        ledger.size += size

    def overlapping(self, start: int, end: int) -> Iterator[tuple[int, Run]]:
        """The runs that have a message in the range. The backlog must not change meanwhile."""
        before = self.runs.floor(start)
        if before is not None and before[0] + before[1].count > start:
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

    def _split_at(self, cut: int) -> None:
        found = self.runs.floor(cut)
        if found is not None:
            position, run = found
            before = cut - position
            if 0 < before < run.count:
                after = replace(run, offset=run.offset + before, count=run.count - before)
                self.runs.put(position, replace(run, count=before))
                self.runs.put(cut, after)
