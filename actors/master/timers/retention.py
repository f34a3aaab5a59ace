"""Removing the messages that have been in a queue for longer than its retention."""

from itertools import islice, takewhile

from blizzard.actors.master.state.backlog import Backlog
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.records import Outlived

_RUNS_A_STEP = 200


class Retention:
    """Messages join a queue in order of time, so only its head needs looking at."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._state = journal.state
        self._oldest_ms: dict[int, int] = {}
        """For each queue, a time before which none of its messages joined. It saves a page read."""

    def step(self) -> bool:
        """Returns whether there may be more to do at once."""
        known, self._oldest_ms = self._oldest_ms, {}
        budget = _RUNS_A_STEP
        for number, queue in self._state.queues.items():
            retention = queue.row.settings.retention
            if retention is not None and queue.row.unfinished:
                oldest_ms = known.get(number, 0)
                if budget and self._state.root.time_ms - oldest_ms >= 1000 * retention:
                    budget -= self._expire(queue, budget)
                    head = queue.runs.ceiling(0)
                    oldest_ms = 0 if head is None else head[1].joined_ms
                self._oldest_ms[number] = oldest_ms
        return not budget

    def _expire(self, queue: Backlog, budget: int) -> int:
        now_ms = self._state.root.time_ms
        old = takewhile(lambda item: queue.has_outlived(item[1], now_ms), queue.runs.items(0))
        if ranges := tuple((position, run.count) for position, run in islice(old, budget)):
            self._journal.record(Outlived(queue.row.id, ranges))
        return len(ranges)
