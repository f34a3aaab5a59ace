"""The keys of settings, stats and listings, for editors and type checkers. All are plain dicts."""

from typing import Any, Literal, TypedDict

Scope = Literal["headers", "body"]
IfExists = Literal["check", "keep", "update"]
HeldBackBy = Literal[
    "pause", "key", "window", "concurrency", "tenant_concurrency", "rate", "tenant_rate"
]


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
    concurrency: int | None
    tenant_concurrency: int | None
    rate: tuple[int, float] | None
    tenant_rate: tuple[int, float] | None
    jitter: float


class TenantStats(TypedDict):
    """One of the `tenants` in `QueueStats`."""

    name: str
    unfinished: int
    leased: int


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
    held_back_by: HeldBackBy | None
    tenants: list[TenantStats]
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
    concurrency: int | None
    tenant_concurrency: int | None
    rate: list[float] | None
    tenant_rate: list[float] | None
    jitter: float


class ScheduleInfo(TypedDict):
    """One of `Client.schedules`: the arguments of `schedule`, then how it stands."""

    name: str
    queue: str
    body: bytes
    cron: str | None
    every: float | None
    timezone: str
    overlap: bool
    catch_up: int

    next_due: float | None
    last_message: str | None
    error: str | None


class TopicSettings(TypedDict, total=False):
    """The keyword arguments of `create_topic` and a topic's `configure`."""

    tolerate: int
    retention: float | None
    dedup_window: float


class TopicStats(TypedDict):
    """What `Topic.stats` returns: the counts, then the settings."""

    name: str
    subscriptions: int
    replaying: int
    published: int
    missed: int
    retained: int
    bytes: int
    oldest_at: float | None

    tolerate: int
    retention: float | None
    dedup_window: float


class SubscriptionInfo(TypedDict):
    """One of `Topic.subscriptions`."""

    topic: str
    queue: str
    where: dict[str, Any] | None
    scope: Scope
    fallback: str | None
    state: Literal["live", "replaying", "paused"]
    queue_deleted: bool
    missed: int
