"""Finding a queue's oldest deliverable messages. It is soft state, rebuilt as the scan goes."""

from collections.abc import Callable
from dataclasses import dataclass
from heapq import heappop, heappush, heapreplace

from blizzard.actors.master.backlog import Backlog, Run
from blizzard.actors.master.catalog import Catalog, Listing
from blizzard.wire import limits


@dataclass(slots=True)
class Budget:
    """How many more runs this turn may step over, so that one queue cannot stall the rest."""

    steps: int = 0


class Delivery:
    """A cursor marks the first message never examined. Behind it, only what returned matters."""

    def __init__(self, queue: Backlog, catalog: Catalog, budget: Budget) -> None:
        self._queue = queue
        self._catalog = catalog
        self._budget = budget
        self._cursor = 0
        self._returned: list[tuple[int, int]] = []
        self.stalled = False
        """The last pick stopped at a message that no living node holds."""

    def offer(self, start: int, end: int) -> None:
        if start < self._cursor:
            heappush(self._returned, (start, min(end, self._cursor)))

    def pick(self, count: int, readable: Callable[[Listing], bool]) -> list[tuple[int, int]]:
        """Up to `count` messages, as ranges in queue order. The caller must lease them at once."""
        ranges: list[tuple[int, int]] = []
        size = taken_until = last_batch = 0
        self.stalled = False
        while count and len(ranges) < limits.LEASE_SPANS_MAX:
            found = self._oldest_free(taken_until)
            if found is None:
                break
            position, run = found
            if run.batch != last_batch:
                listing = self._catalog.batches[run.batch]
                self.stalled = not readable(listing)
                size += listing.size
                if self.stalled or (ranges and size > limits.LEASE_BYTES_MAX):
                    break
            taken = min(count, run.count)
            ranges.append((position, taken))
            count -= taken
            taken_until, last_batch = position + taken, run.batch
            self._cursor = max(self._cursor, taken_until)
        return ranges

    def upcoming(self) -> Run | None:
        found = self._queue.runs.ceiling(self._cursor)
        return None if found is None else found[1]

    def _oldest_free(self, lowest: int) -> tuple[int, Run] | None:
        runs, returned = self._queue.runs, self._returned
        while self._budget.steps > 0:
            start, end = returned[0] if returned else (self._cursor, None)
            found = runs.ceiling(max(start, lowest))
            if end is not None and (found is None or found[0] >= end):
                heappop(returned)
            elif found is None or not found[1].lease:
                return found
            elif end is None:
                self._cursor = found[0] + found[1].count
            else:
                heapreplace(returned, (found[0] + found[1].count, end))
            self._budget.steps -= 1
        return None
