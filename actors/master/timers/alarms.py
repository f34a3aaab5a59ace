"""Noticing when delays, leases and lifetimes run out. The times are durable; this index is not."""

from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import islice

from blizzard.actors.master.state.backlog import Backlog
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.records import Elapsed

_RUNS_A_TICK = 100
_STALE_ALARMS_MAX = 1000
# A holder could not reach a master that was away, so it gets time to settle or extend.
_GRACE_MS = 3000

# An alarm is one integer, which the garbage collector never has to visit.
_COUNT_BITS, _POSITION_BITS = 12, 64


@dataclass(slots=True)
class _Schedule:
    alarms: list[int] = field(default_factory=list)
    unread_from: int | None = None
    """While the heap is being rebuilt from the backlog: the next position to read."""

    def add(self, time_ms: int, position: int, count: int) -> None:
        if time_ms:
            heappush(self.alarms, (time_ms << _POSITION_BITS | position) << _COUNT_BITS | count)

    def pop_due(self, now_ms: int) -> tuple[int, int] | None:
        if not self.alarms or self.alarms[0] >> (_POSITION_BITS + _COUNT_BITS) > now_ms:
            return None
        place, count = divmod(heappop(self.alarms), 1 << _COUNT_BITS)
        return place % (1 << _POSITION_BITS), count


class Alarms:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._state = state = journal.state
        self._schedules = {
            number: _Schedule(unread_from=0)
            for number, queue in state.queues.items()
            if queue.row.has_alarms
        }
        self.busy = False
        self.excuse_pause()

    def excuse_pause(self) -> None:
        self._leases_last_until = self._state.root.time_ms + _GRACE_MS

    def add(self, alarms: list[tuple[int, int, int, int]]) -> None:
        for queue, time_ms, position, count in alarms:
            if queue not in self._schedules:
                self._schedules[queue] = _Schedule()
            self._schedules[queue].add(time_ms, position, count)

    def on_tick(self) -> None:
        budget = _RUNS_A_TICK
        for number, schedule in list(self._schedules.items()):
            queue = self._state.queues.get(number)
            if queue is None or not queue.row.has_alarms:
                del self._schedules[number]
                continue
            budget -= self._ring(queue, schedule, budget)
            if len(schedule.alarms) > 3 * queue.row.unfinished + _STALE_ALARMS_MAX:
                # Most alarms are for messages that have finished, so rebuild the heap.
                schedule.alarms, schedule.unread_from = [], 0
            budget -= self._read(queue, schedule, budget)
            if budget <= 0:
                # To the back, so that the next tick's budget goes to the other queues first.
                self._schedules[number] = self._schedules.pop(number)
                break
        self.busy = budget <= 0

    def _ring(self, queue: Backlog, schedule: _Schedule, budget: int) -> int:
        now_ms = self._state.root.time_ms
        ranges, steps = [], 0
        while steps < budget and (due := schedule.pop_due(now_ms)) is not None:
            steps += 1
            for position, run in queue.overlapping(due[0], due[0] + due[1]):
                if run.lease and now_ms < self._leases_last_until and run.due_ms:
                    schedule.add(self._leases_last_until, position, run.count)
                elif run.is_overdue(now_ms):
                    ranges.append((position, run.count))
                    steps += 1
        if ranges:
            self._journal.record(Elapsed(queue.row.id, tuple(ranges)))
        return steps

    def _read(self, queue: Backlog, schedule: _Schedule, budget: int) -> int:
        if schedule.unread_from is None or budget <= 0:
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
