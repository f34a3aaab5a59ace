"""Whose turn it is among a ranked queue's lanes, and which lanes wait for what. Only in memory."""

from collections import OrderedDict
from heapq import heapify, heappop, heappush
from typing import Literal

from blizzard.actors.master.budget import Budget
from blizzard.actors.master.state.queues.lanes import Lane

Obstacle = Literal["tenant_concurrency", "tenant_rate", "window", "indexing"]

_STALE_ENTRIES_MAX = 1000


class Turns:
    """A lane is in line, or parked, or neither if it has nothing eligible.

    Putting one in line is only a hint: it is checked when its turn comes.
    """

    def __init__(self) -> None:
        self.lines: dict[int, OrderedDict[str, None]] = {}
        """For each priority, the tenants in the order of their turns."""
        self._parked: dict[Lane, tuple[Obstacle, int]] = {}
        """With the time or position that it waits for."""
        self._heaps: dict[Obstacle, list[tuple[int, Lane]]] = {
            "tenant_rate": [],
            "window": [],
            "indexing": [],
        }
        self._full_tenants: dict[str, set[int]] = {}
        self._to_review: list[dict[Lane, tuple[Obstacle, int]]] = []

    @property
    def next_rate_change_ms(self) -> int | None:
        heap = self._heaps["tenant_rate"]
        return heap[0][0] if heap else None

    def obstacle(self, lane: Lane) -> Obstacle | None:
        return self._parked[lane][0] if lane in self._parked else None

    def unpark_latest(self) -> Lane | None:
        lane = next(reversed(self._parked), None)
        if lane is not None:
            self._unpark(lane)
        return lane

    def offer(self, lane: Lane, position: int) -> None:
        """The lane may have a new eligible message, which lifts no limit of its tenant's."""
        if (parked := self._parked.get(lane)) is None or (
            parked[0] in ("window", "indexing") and position < parked[1]
        ):
            self._unpark(lane)

    def leave(self, lane: Lane) -> None:
        if (line := self.lines.get(lane[0])) is not None:
            line.pop(lane[1], None)
            if not line:
                del self.lines[lane[0]]

    def forget(self, lane: Lane) -> None:
        self.leave(lane)
        self._parked.pop(lane, None)

    def park(self, lane: Lane, obstacle: Obstacle, until: int = 0) -> None:
        self.leave(lane)
        self._parked[lane] = obstacle, until
        if obstacle == "tenant_concurrency":
            self._full_tenants.setdefault(lane[1], set()).add(lane[0])
        else:
            heap = self._heaps[obstacle]
            heappush(heap, (until, lane))
            # A lane that is unparked early leaves its entry, and a stuck window takes none out.
            if len(heap) > 2 * len(self._parked) + _STALE_ENTRIES_MAX:
                heap[:] = [
                    (at, each) for each, (why, at) in self._parked.items() if why == obstacle
                ]
                heapify(heap)

    def on_fewer_held(self, tenant: str) -> None:
        for priority in self._full_tenants.pop(tenant, ()):
            if (priority, tenant) in self._parked:
                self._unpark((priority, tenant))

    def on_configured(self) -> None:
        self._to_review.append(self._parked)
        self._parked, self._full_tenants = {}, {}
        for heap in self._heaps.values():
            heap.clear()

    def unpark_below(self, obstacle: Obstacle, end: int, budget: Budget) -> None:
        heap = self._heaps[obstacle]
        while heap and heap[0][0] < end and budget.leasing > 0:
            until, lane = heappop(heap)
            budget.leasing -= 1
            if self._parked.get(lane) == (obstacle, until):
                self._unpark(lane)

    def review(self, budget: Budget) -> None:
        """Put back in line those that were parked under earlier settings."""
        while self._to_review and budget.leasing > 0:
            budget.leasing -= 1
            if self._to_review[-1]:
                self._unpark(self._to_review[-1].popitem()[0])
            else:
                self._to_review.pop()

    def _unpark(self, lane: Lane) -> None:
        self._parked.pop(lane, None)
        if lane[0] not in self.lines:
            self.lines[lane[0]] = OrderedDict()
        self.lines[lane[0]][lane[1]] = None
