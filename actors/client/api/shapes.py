"""The keys of a queue's settings and stats, for editors and type checkers. Both are plain dicts."""

from typing import Literal, TypedDict

IfExists = Literal["check", "keep", "update"]


class QueueSettings(TypedDict, total=False):
    """The keyword arguments of `create_queue` and `configure`."""

    tolerate: int
    window: int | None
    max_attempts: int | None
    backoff: tuple[float, float]
    max_hold: float | None
    max_bytes: int | None
    history: float
    dedup_window: float
    dead_queue: str | None
    retention: float | None


class QueueStats(TypedDict):
    """What `Queue.stats` returns: the counts, then the settings."""

    name: str
    ready: int
    leased: int
    delayed: int
    dead: int
    bytes: int
    oldest_age: float | None
    oldest_ready_age: float | None
    blocked_by: str | None
    waiting_consumers: int
    paused: bool
    enqueued: int
    done: int
    history_cut_to: float | None

    # Not inherited, since here they are always present.
    tolerate: int
    window: int | None
    max_attempts: int | None
    backoff: list[float]
    max_hold: float | None
    max_bytes: int | None
    history: float
    dedup_window: float
    dead_queue: str | None
    retention: float | None
