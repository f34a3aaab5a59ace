"""How many messages a queue's limits let go now, and when a rate will let more."""

from heapq import heappop, heappush

from blizzard.actors.master.state.queues.backlog import Backlog
from blizzard.wire.values import NUMBER_MAX

# A queue is looked at again within this time, so a changed rate leaves no entry behind for long.
_WAIT_MS_MAX = 10_000


def allowance(queue: Backlog, now_ms: int) -> tuple[int, str]:
    """How many may go, and the setting that says so."""
    settings, leased = queue.row.settings, queue.row.leased
    found = [((settings.concurrency or NUMBER_MAX) - leased, "concurrency")]
    if queue.deliveries is not None:
        found.append((queue.deliveries.allowance("", now_ms), "rate"))
    # All the messages of a plain queue count as one tenant's.
    if queue.lanes is None:
        found.append(((settings.tenant_concurrency or NUMBER_MAX) - leased, "tenant_concurrency"))
        if queue.tenant_deliveries is not None:
            found.append((queue.tenant_deliveries.allowance("", now_ms), "tenant_rate"))
    return min(found)


class RateWaits:
    """When to serve again the queues whose waiters a rate holds back."""

    def __init__(self) -> None:
        self.heap: list[tuple[int, int]] = []
        self._times: dict[int, int] = {}

    def add(self, queue: int, time_ms: int, now_ms: int) -> None:
        time_ms = min(time_ms, now_ms + _WAIT_MS_MAX)
        if time_ms < self._times.get(queue, NUMBER_MAX):
            self._times[queue] = time_ms
            heappush(self.heap, (time_ms, queue))

    def take_due(self, now_ms: int, limit: int) -> list[int]:
        due: list[int] = []
        while self.heap and self.heap[0][0] <= now_ms and len(due) < limit:
            time_ms, queue = heappop(self.heap)
            if self._times.get(queue) == time_ms:
                del self._times[queue]
                due.append(queue)
        return due
