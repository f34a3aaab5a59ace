"""Removing the messages that have been in a queue for longer than its retention."""

from itertools import islice, takewhile

from blizzard.actors.master.budget import Budget
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.queues.backlog import Backlog
from blizzard.actors.master.state.records import Outlived


class Retention:
    """Messages join a queue in order of time, so only its head needs looking at."""

    def __init__(self, journal: Journal, budget: Budget) -> None:
        self._journal = journal
        self._root = journal.state.root
        self._budget = budget
        self._oldest_ms: dict[int, int] = {}
        """For each queue, a time before which none of its messages joined. It saves a page read."""

    def is_due(self, queue: Backlog) -> bool:
        retention = queue.retention
        if retention is None or not queue.row.unfinished:
            return False
        return self._root.time_ms - self._oldest_ms.get(queue.row.id, 0) >= 1000 * retention

    def step(self, queue: Backlog) -> bool:
        """Returns whether there is more to do at once."""
        if not self.is_due(queue):
            return False
        now_ms = self._root.time_ms
        old = takewhile(lambda item: queue.has_outlived(item[1], now_ms), queue.runs.items(0))
        some = islice(old, max(1, self._budget.chores // 2))
        if ranges := tuple((position, run.count) for position, run in some):
            self._journal.record(Outlived(queue.row.id, ranges))
        self._budget.chores -= 4 + 2 * len(ranges)
        head = queue.runs.ceiling(0)
        self._oldest_ms[queue.row.id] = now_ms if head is None else head[1].joined_ms
        return self.is_due(queue)

    def forget(self, number: int) -> None:
        self._oldest_ms.pop(number, None)
