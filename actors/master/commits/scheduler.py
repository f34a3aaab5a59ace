"""Setting schedules, and enqueuing their messages as the wall clock reaches each due time."""

from datetime import UTC, datetime
from heapq import heapify, heappop, heappush
from itertools import islice
from typing import Any

import msgspec

from blizzard.actors.master.budget import Budget
from blizzard.actors.master.commits.gathering import Gathering
from blizzard.actors.master.commits.validation import check_entries
from blizzard.actors.master.state import lookup, records
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.schedules import Progress
from blizzard.actors.master.timers.timetable import Timetable
from blizzard.wire import limits
from blizzard.wire.batch import CheckedOptions, Inline
from blizzard.wire.errors import InvalidArgument, NotDone, NotEnoughNodes, QueueFull
from blizzard.wire.ids import message_id
from blizzard.wire.permits import Permit
from blizzard.wire.values import Entry, Schedule
from blizzard.wire.versions import SCHEDULES

# A due time counts as missed if it came before this master did, or is older than this.
_ON_TIME_MS = 2000
_ON_TIME_RUNS_MAX = 21
_RETRY_MS = 250
_CLOCK_BACK_MS = 60_000
_COST_OF_A_FIRING = 8
_STALE_VISITS_MAX = 1000


class Scheduler:
    def __init__(self, journal: Journal, gathering: Gathering, budget: Budget) -> None:
        self._journal = journal
        self._state = state = journal.state
        self._schedules = state.schedules
        self._gathering = gathering
        self._budget = budget
        self._now_ms = int(1000 * journal.wall_at_start)
        """The wall clock, as of the last tick. The queue clock stays ahead if that ever was."""
        self._began_ms: int | None = None
        self._serial = 0
        self._visit_ms: dict[str, int] = {}
        self._checked_ms: dict[str, int] = {}
        for name, progress in state.schedules.progress.items(""):
            self._checked_ms[name] = progress.checked_ms
            if progress.due_ms is not None:
                self._visit_ms[name] = progress.due_ms
        self._latest_check_ms = max(self._checked_ms.values(), default=0)
        self._rebuild_visits()
        self._obstacles: dict[str, str] = {}
        self.busy = False

    def set(self, schedule: Schedule) -> records.Scheduled | None:
        """The record must be logged at once. None if nothing changes."""
        if self._state.root.version < SCHEDULES.since:
            raise SCHEDULES.unavailable()
        if not schedule.name:
            raise InvalidArgument("a schedule needs a name")
        self._state.queue_named(schedule.queue)
        now_ms, before = self._now_ms, self._schedules.by_name.get(schedule.name)
        checked_ms = self._checked_ms.get(schedule.name, now_ms)
        is_ahead = checked_ms > now_ms + _CLOCK_BACK_MS
        if before == schedule and not is_ahead:
            return None
        if before is None and len(self._checked_ms) >= limits.SCHEDULES_MAX:
            raise InvalidArgument(
                f"there are {limits.SCHEDULES_MAX} schedules, which is the limit; delete some"
            )
        # Not from before its last firing, or a small step back of the clock would repeat that.
        now_ms = now_ms if is_ahead else max(now_ms, checked_ms)
        due_ms = Timetable(schedule).first_after(now_ms)
        if before is not None and _timing(before) == _timing(schedule) and not is_ahead:
            due_ms = self._schedules.progress[schedule.name].due_ms or due_ms
        self._expect(schedule.name, due_ms, now_ms)
        return records.Scheduled(schedule, due_ms, now_ms)

    def remove(self, name: str) -> records.Unscheduled | None:
        self._visit_ms.pop(name, None)
        self._obstacles.pop(name, None)
        return None if self._checked_ms.pop(name, None) is None else records.Unscheduled(name)

    def on_tick(self, now: float, wall: float) -> None:
        self._now_ms = now_ms = int(1000 * wall)
        if self._began_ms is None or now_ms < self._began_ms:
            self._began_ms = now_ms
        steps = self._budget.chores
        while steps > 0 and self._visits and self._visits[0][0] <= now_ms:
            visit_ms, name = heappop(self._visits)
            steps -= 1
            if self._visit_ms.get(name) == visit_ms:
                steps -= _COST_OF_A_FIRING
                try:
                    steps -= self._fire(name, max(self._began_ms, now_ms - _ON_TIME_MS))
                except NotDone as error:
                    self._obstacles[name] = str(error)
                    self._visit_at(name, now_ms + _RETRY_MS + len(self._obstacles) // 2)
        self.busy = steps <= 0
        if self._gathering.firings:
            self._gathering.close(now)
        self._gathering.added_bytes.clear()

    def page(self, after: str, permit: Permit | None) -> dict[str, Any]:
        size = 1 + self._budget.question
        found = list(islice(self._schedules.by_name.items(after + "\0"), size))
        return {
            "schedules": [
                self._describe(schedule)
                for _, schedule in found
                if permit is None or permit.may_use(schedule.queue)
            ],
            "next": found[-1][0] if len(found) == size else None,
        }

    def warnings(self) -> list[str]:
        warnings = []
        if self._obstacles:
            name, obstacle = next(iter(self._obstacles.items()))
            count = len(self._obstacles)
            warnings.append(
                f"{count} schedules are due but cannot run, such as {name!r}: {obstacle}"
                if count > 1
                else f"the schedule {name!r} is due but cannot run: {obstacle}"
            )
        if self._latest_check_ms > self._now_ms + _CLOCK_BACK_MS:
            name = max(self._checked_ms, key=self._checked_ms.__getitem__, default="")
            self._latest_check_ms = self._checked_ms.get(name, 0)
            if (ahead_ms := self._latest_check_ms - self._now_ms) > _CLOCK_BACK_MS:
                warnings.append(
                    f"the clock has gone back {ahead_ms // 1000} s since the schedule {name!r} "
                    "last ran or was set, so it waits that much longer; if the clock is right "
                    "now, set the schedule again"
                )
        return warnings

    def _fire(self, name: str, on_time_from_ms: int) -> int:
        """Returns how many due times it looked at. Raises a `NotDone`, having changed nothing."""
        schedule, progress = self._schedules.by_name[name], self._schedules.progress[name]
        assert progress.due_ms is not None
        if self._now_ms < progress.due_ms:
            # The clock went back while it was waiting to try again.
            self._visit_at(name, progress.due_ms)
            return 0
        count = schedule.catch_up + _ON_TIME_RUNS_MAX
        times, following = Timetable(schedule).passed(progress.due_ms, self._now_ms, count)
        missed = sum(due_ms < on_time_from_ms for due_ms in times)
        made = times[max(0, missed - schedule.catch_up) :]
        if not schedule.overlap and self._is_unfinished(progress):
            made = []
        runs, entries = self._messages(schedule, made) if made else ((), ())
        firing = records.Firing(name, following, self._now_ms)
        if not self._gathering.add_firing(firing, runs, entries):
            raise NotEnoughNodes(f"too few nodes can take a message for {schedule.queue!r}")
        self._expect(name, following, self._now_ms)
        return len(times)

    def _messages(
        self, schedule: Schedule, times: list[int]
    ) -> tuple[tuple[Inline, ...], tuple[Entry, ...]]:
        options: list[CheckedOptions | None] = []
        payload = 0
        for due_ms in times:
            due = datetime.fromtimestamp(due_ms / 1000, UTC).isoformat()
            options.append(CheckedOptions(headers={"schedule": schedule.name, "due": due}))
            payload += len(schedule.body) + len(f"schedule{schedule.name}due{due}".encode())
        entries = (Entry(schedule.queue, 0, len(times), 0, (), payload),)
        if self._journal.storage.is_full:
            raise QueueFull("the master's disk is full; free some space")
        check_entries(self._state, entries, self._gathering.added_bytes)
        # `recover` tells writes apart by their serials, and the log's index is never used twice.
        self._serial = max(self._serial + 1, self._state.root.index << 10)
        return (
            Inline(schedule.queue, self._serial, [schedule.body] * len(times), options),
        ), entries

    def _is_unfinished(self, progress: Progress) -> bool:
        for queue, start, count in progress.last:
            for position in range(start, start + count):
                found = lookup.find(self._state, lookup.Lead((queue, position)))
                if isinstance(found, lookup.Live) and not found.run.dead_from:
                    return True
        return False

    def _describe(self, schedule: Schedule) -> dict[str, Any]:
        progress = self._schedules.progress[schedule.name]
        last = progress.last[-1] if progress.last else None
        return msgspec.structs.asdict(schedule) | {
            "cron": schedule.cron or None,
            "every": schedule.every or None,
            "next_due": progress.due_ms and progress.due_ms / 1000,
            "last_message": last and message_id(last[0], last[1] + last[2] - 1),
            "error": self._obstacles.get(schedule.name),
        }

    def _expect(self, name: str, due_ms: int | None, now_ms: int) -> None:
        self._obstacles.pop(name, None)
        self._checked_ms[name] = now_ms
        self._latest_check_ms = max(self._latest_check_ms, now_ms)
        if due_ms is None:
            del self._visit_ms[name]
        else:
            self._visit_at(name, due_ms)

    def _visit_at(self, name: str, time_ms: int) -> None:
        self._visit_ms[name] = time_ms
        heappush(self._visits, (time_ms, name))
        if len(self._visits) > 2 * len(self._visit_ms) + _STALE_VISITS_MAX:
            self._rebuild_visits()

    def _rebuild_visits(self) -> None:
        self._visits: list[tuple[int, str]] = list(
            zip(self._visit_ms.values(), self._visit_ms, strict=True)
        )
        heapify(self._visits)


def _timing(schedule: Schedule) -> tuple[str, float, str]:
    return schedule.cron, schedule.every, schedule.timezone
