"""When a schedule is due. Times are milliseconds since the epoch."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from blizzard.wire.errors import InvalidArgument
from blizzard.wire.limits import SCHEDULE_SECONDS_MIN
from blizzard.wire.values import Schedule

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class Timetable:
    """Raises `InvalidArgument` with what is wrong."""

    def __init__(self, schedule: Schedule) -> None:
        if bool(schedule.cron) == bool(schedule.every):
            raise InvalidArgument("a schedule takes either cron or every; give exactly one")
        if 0 < schedule.every < SCHEDULE_SECONDS_MIN:
            raise InvalidArgument(
                f"every is at least {SCHEDULE_SECONDS_MIN} s, not {schedule.every:g}"
            )
        self._every_ms = round(1000 * schedule.every)
        self._cron = _SHORTHANDS.get(schedule.cron.strip().lower(), schedule.cron)
        try:
            self._zone = ZoneInfo(schedule.timezone)
        except (KeyError, ValueError, OSError):
            raise InvalidArgument(
                f"the master knows no time zone {schedule.timezone!r}; "
                "use an IANA name, such as 'Europe/Berlin'"
            ) from None

    def first_after(self, now_ms: int) -> int:
        due_ms = now_ms + self._every_ms if self._every_ms else next(self._after(now_ms), None)
        if due_ms is None:
            raise InvalidArgument(f"the cron expression {self._cron!r} matches no date; change it")
        return due_ms

    def passed(self, due_ms: int, now_ms: int, count: int) -> tuple[list[int], int | None]:
        """The latest `count` due times from `due_ms` up to now, and the one after those."""
        if every_ms := self._every_ms:
            last_ms = now_ms - (now_ms - due_ms) % every_ms
            return list(range(due_ms, last_ms + 1, every_ms)[-count:]), last_ms + every_ms
        following = next(self._after(due_ms), None)
        if following is None or following > now_ms:
            return [due_ms], following
        # Backwards only to find where to begin, so that one direction decides what is due.
        earlier = islice(self._times(now_ms, reverse=True), count + 1)
        start_ms = max(due_ms, min(earlier, default=due_ms))
        times = list(takewhile(now_ms.__ge__, self._after(start_ms - 1)))
        return times[-count:], next(self._after(now_ms), None)

    def _after(self, time_ms: int) -> Iterator[int]:
        # In an hour that daylight saving repeats, cronsim may begin with its first pass.
        return filter(time_ms.__lt__, self._times(time_ms))

    def _times(self, time_ms: int, reverse: bool = False) -> Iterator[int]:
        try:
            times = CronSim(
                self._cron, datetime.fromtimestamp(time_ms // 1000, self._zone), reverse
            )
        except CronSimError as error:
            raise InvalidArgument(
                f"{self._cron!r} is not a cron expression: {str(error).lower()}. "
                "It takes minute, hour, day of month, month and day of week, as in '30 9 * * 1-5'"
            ) from None
        return (1000 * int(each.timestamp()) for each in times)
