"""The messages of one lease as they are picked, within the limits of a grant."""

from collections.abc import Callable

from blizzard.actors.master.state.catalog import BatchRow
from blizzard.actors.master.state.queues.runs import Run
from blizzard.actors.master.state.tables import State
from blizzard.wire import limits

Readable = Callable[[int, BatchRow], bool]


class Selection:
    __slots__ = ("_batches", "_catalog", "_readable", "_size", "left", "ranges", "spans", "stalled")

    def __init__(self, state: State, count: int, readable: Readable) -> None:
        self._catalog = state.catalog
        self._readable = readable
        self._batches: set[int] = set()
        self._size = self.spans = 0
        self.left = count
        """How many more messages it takes."""
        self.ranges: list[tuple[int, int]] = []
        self.stalled: Run | None = None
        """The run that it stopped at, if that cannot be read."""

    def admits(self, run: Run) -> bool:
        """If not, the selection is complete."""
        if run.alone and self.ranges:
            self.left = 0
        elif run.batch not in self._batches:
            batch_row = self._catalog.batches[run.batch]
            self._batches.add(run.batch)
            self._size += batch_row.size
            if not self._readable(run.batch, batch_row):
                self.left, self.stalled = 0, run
            elif self.ranges and self._size > limits.LEASE_BYTES_MAX:
                self.left = 0
        return self.left > 0

    def take(self, position: int, run: Run, count: int) -> int:
        """Up to `count` messages of the run, from that position. Returns how many."""
        count, ranges = 1 if run.alone else min(count, self.left), self.ranges
        if ranges and position == ranges[-1][0] + ranges[-1][1]:
            ranges[-1] = ranges[-1][0], ranges[-1][1] + count
        else:
            ranges.append((position, count))
        self.spans += 1
        self.left = 0 if run.alone or self.spans == limits.LEASE_SPANS_MAX else self.left - count
        return count
