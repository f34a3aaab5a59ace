"""The schedules, and how far each has got. Its times are the wall clock's, in milliseconds."""

from blizzard.actors.runtime.storage.pages import PagedMap, PagePool
from blizzard.wire.values import IdRange, Schedule, Value


class Progress(Value, frozen=True):
    due_ms: int | None
    """None if it never comes due again."""
    checked_ms: int
    """When `due_ms` was worked out."""
    last: tuple[IdRange, ...] = ()
    """The messages of its latest firing."""


class Schedules:
    def __init__(self, pool: PagePool) -> None:
        self.by_name = PagedMap(pool, "schedules", str, Schedule)
        # Apart, so that a firing does not save the bodies again.
        self.progress = PagedMap(pool, "schedule_progress", str, Progress)

    def set(self, schedule: Schedule, due_ms: int, now_ms: int) -> None:
        before = self.progress.get(schedule.name)
        self.by_name.put(schedule.name, schedule)
        self.progress.put(schedule.name, Progress(due_ms, now_ms, before.last if before else ()))

    def advance(self, name: str, due_ms: int | None, now_ms: int, ids: tuple[IdRange, ...]) -> None:
        self.progress.put(name, Progress(due_ms, now_ms, ids or self.progress[name].last))

    def remove(self, name: str) -> None:
        self.by_name.pop(name)
        self.progress.pop(name)
