"""Noticing when delays, leases and lifetimes run out. The times are durable; this index is not."""

from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import islice
from math import inf

from blizzard.actors.master.budget import Budget
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.queues.backlog import Backlog
from blizzard.actors.master.state.queues.runs import WAITING_MS
from blizzard.actors.master.state.records import Elapsed

_STALE_ALARMS_MAX = 1000
# Every queue with alarms is looked at this often, which bounds the stale entries of both heaps.
_VISIT_MS = 10_000
# A holder could not reach a master that was away, so it gets time to settle or extend.
_GRACE_MS = 3000

# An alarm is one integer, which the garbage collector never has to visit.
_COUNT_BITS, _POSITION_BITS = 12, 64


@dataclass(slots=True)
class _Schedule:
    alarms: list[int] = field(default_factory=list)
    unread_from: int | None = None
    """While the heap is being rebuilt from the backlog: the next position to read."""
    visit_ms: float = inf

    @property
    def first_ms(self) -> float:
        return self.alarms[0] >> (_POSITION_BITS + _COUNT_BITS) if self.alarms else inf

    def add(self, time_ms: int, position: int, count: int) -> None:
        if 0 < time_ms < WAITING_MS:
            heappush(self.alarms, (time_ms << _POSITION_BITS | position) << _COUNT_BITS | count)

    def pop_due(self, now_ms: int) -> tuple[int, int] | None:
        if self.first_ms > now_ms:
            return None
        place, count = divmod(heappop(self.alarms), 1 << _COUNT_BITS)
        return place % (1 << _POSITION_BITS), count


class Alarms:
    def __init__(self, journal: Journal, budget: Budget) -> None:
        self._journal = journal
        self._state = state = journal.state
        self._budget = budget
        self._schedules: dict[int, _Schedule] = {}
        self._visits: list[tuple[float, int]] = []
        """A heap of times and queues."""
        for number, queue in state.queues.items():
            if queue.row.has_alarms:
                self._schedules[number] = _Schedule(unread_from=0)
                self._visit_by(number, 0)
        self.busy = False
        self._graces: list[tuple[int, int]] = []
        """A lease that ends between a pair of these times lasts until the second."""
        self.excuse_pause(0)

    def excuse_pause(self, since_ms: int) -> None:
        """Leases that were over before the pause get nothing, or recurring ones would keep them."""
        now_ms = self._state.root.time_ms
        self._graces = [grace for grace in self._graces if grace[1] > now_ms]
        self._graces.append((since_ms, now_ms + _GRACE_MS))

    def add(self, alarms: list[tuple[int, int, int, int]]) -> None:
        for queue, time_ms, position, count in alarms:
            if queue not in self._schedules:
                self._schedules[queue] = _Schedule()
            self._schedules[queue].add(time_ms, position, count)
            self._visit_by(queue, time_ms)

    def on_tick(self) -> None:
        budget, visits, now_ms = self._budget, self._visits, self._state.root.time_ms
        while budget.alarms > 0 and visits and visits[0][0] <= now_ms:
            visit_ms, number = heappop(visits)
            budget.alarms -= 1
            if (schedule := self._schedules.get(number)) and schedule.visit_ms == visit_ms:
                self._visit(number, schedule, now_ms)
        self.busy = bool(visits) and visits[0][0] <= now_ms

    def _visit(self, number: int, schedule: _Schedule, now_ms: int) -> None:
        queue, budget = self._state.queues.get(number), self._budget
        if queue is None or not queue.row.has_alarms:
            del self._schedules[number]
            return
        budget.alarms -= self._ring(queue, schedule, max(1, budget.alarms))
        if len(schedule.alarms) > 3 * queue.row.unfinished + _STALE_ALARMS_MAX:
            # Most alarms are for messages that have finished, so rebuild the heap.
            schedule.alarms, schedule.unread_from = [], 0
        budget.alarms -= self._read(queue, schedule, max(1, budget.alarms))
        # No earlier than now, so that queues which have waited longer go first.
        schedule.visit_ms = inf
        is_whole = schedule.unread_from is None
        self._visit_by(number, max(now_ms, schedule.first_ms) if is_whole else now_ms)

    def _visit_by(self, number: int, time_ms: float) -> None:
        schedule = self._schedules[number]
        if time_ms < schedule.visit_ms or schedule.visit_ms == inf:
            schedule.visit_ms = min(time_ms, self._state.root.time_ms + _VISIT_MS)
            heappush(self._visits, (schedule.visit_ms, number))

    def _lasts_until(self, due_ms: int, now_ms: int) -> int:
        return next((end for start, end in self._graces if start <= due_ms <= now_ms < end), 0)

    def _ring(self, queue: Backlog, schedule: _Schedule, budget: int) -> int:
        now_ms = self._state.root.time_ms
        ranges, steps = [], 0
        while steps < budget and (due := schedule.pop_due(now_ms)) is not None:
            steps += 1
            for position, run in queue.overlapping(due[0], due[0] + due[1]):
                if run.lease and run.due_ms and (end := self._lasts_until(run.due_ms, now_ms)):
                    schedule.add(end, position, run.count)
                elif run.is_overdue(now_ms):
                    ranges.append((position, run.count))
                    steps += 1
        if ranges:
            self._journal.record(Elapsed(queue.row.id, tuple(ranges)))
        return steps

    def _read(self, queue: Backlog, schedule: _Schedule, budget: int) -> int:
        if schedule.unread_from is None:
            return 0
        # Reading a run costs a tenth of changing one.
        runs = list(islice(queue.runs.items(schedule.unread_from), 10 * budget))
        for position, run in runs:
            schedule.add(run.due_ms, position, run.count)
            schedule.add(run.expires_ms, position, run.count)
        if len(runs) < 10 * budget:
            schedule.unread_from = None
            return len(runs) // 10
        schedule.unread_from = runs[-1][0] + runs[-1][1].count
        return budget
