"""What each client asked for and was told. Nothing here knows how the cluster was run.

Times are readings of one clock that all clients share. A call's `start` is read before it is made
and its `end` after it returns; a call that never returned has no end and an unknown outcome.
"""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from blizzard.wire.batch import Options
from blizzard.wire.settings import Settings
from blizzard.wire.values import Verdict

NEVER = float("inf")

PLAIN_SETTINGS = {"max_attempts": None, "backoff": (0.0, 0.0)}
"""Of a queue in which a message that is not acknowledged is always either held or ready."""


class Outcome(Enum):
    DONE = "done"
    NOT_DONE = "not done"
    UNKNOWN = "unknown"


class Sent(NamedTuple):
    """No two may be equal: the checker knows a message by its queue and its body."""

    queue: str
    body: bytes


class Via(NamedTuple):
    """The topic that a message came through, its position there, and its time in epoch seconds."""

    topic: str
    position: int
    time: float


@dataclass(eq=False)
class Receipt:
    """One delivery of one message. `position` is its place in its queue."""

    message: Sent
    id: str
    position: int
    attempts: int = 1
    moved_to: str = ""
    """The queue that gave it, if it has been dead-lettered or redriven."""
    via: Via | None = None
    """With it, `message` names the queue that the topic gave it to."""

    @property
    def moved(self) -> bool:
        return bool(self.moved_to)

    @property
    def queue(self) -> str:
        return self.moved_to or self.message.queue

    @property
    def place(self) -> tuple[str, int]:
        return self.queue, self.position


@dataclass(eq=False)
class Write:
    """One atomic change. It may take effect only if `follows` did."""

    client: str
    start: float
    messages: list[Sent] = field(default_factory=list)
    settlements: list[tuple[Receipt, Verdict]] = field(default_factory=list)
    follows: "Write | None" = None
    end: float = NEVER
    outcome: Outcome = Outcome.UNKNOWN
    ids: list[str] = field(default_factory=list)
    options: dict[Sent, Options] = field(default_factory=dict)
    seconds: float | None = None
    """The delay of its nacks and releases, or the length of its extensions."""
    results: dict[Receipt, bytes] = field(default_factory=dict)
    """Those of its acks. No two that are not empty may be equal."""
    made_as: "Write | None" = None
    """The call itself, where the checker has put the queues' copies in place of its publishes."""

    def __str__(self) -> str:
        return f"{self.client}'s write at {self.start:.4f} ({self.outcome.value})"


@dataclass(eq=False)
class Take:
    client: str
    start: float
    end: float = NEVER
    receipts: list[Receipt] = field(default_factory=list)
    term: float = 0.0
    key_runs: bool = False

    def __str__(self) -> str:
        return f"{self.client}'s take at {self.start:.4f}"


@dataclass(eq=False)
class Order:
    """A cancel, revoke, redrive, purge, pause, resume, move or delete.

    `ids` are the messages that it did, or may have, applied to, as far as they are known.
    """

    kind: str
    start: float
    ids: list[str]
    end: float = NEVER
    outcome: Outcome = Outcome.UNKNOWN
    queue: str = ""
    is_whole: bool = True
    """False for a sweep that stopped short of the queue's end."""
    is_exact: bool = True
    """False if it is known to have applied to only some of `ids`."""

    def may_fall_within(self, start: float, end: float) -> bool:
        """Whether it may have taken effect in that period."""
        is_over = self.outcome is Outcome.DONE and self.end < start
        return self.outcome is not Outcome.NOT_DONE and self.start <= end and not is_over

    def __str__(self) -> str:
        return f"the {self.kind} at {self.start:.4f} ({self.outcome.value})"


class Sighting(NamedTuple):
    """What `track` said of an id that a client had been given. None is "not found"."""

    id: str
    start: float
    end: float
    state: str | None
    is_last: bool = False
    """Made after the queues were drained."""
    progress: str | None = None
    waiting_for: list[str] | None = None


class Heard(NamedTuple):
    """How a wait said that a message had ended: a `Fate`'s state, and the result."""

    state: str
    result: bytes = b""


@dataclass(eq=False)
class Wait:
    """A wait that was answered. It ends when any of `ids` has, or after `seconds`."""

    client: str
    start: float
    end: float
    ids: list[str]
    seconds: float
    heard: dict[str, Heard]

    def __str__(self) -> str:
        return f"{self.client}'s wait at {self.start:.4f}"


@dataclass(eq=False)
class Look:
    """A read of `id`, or with a `queue` a peek behind it, that was answered."""

    start: float
    end: float
    id: str | None
    queue: str
    shown: list[Receipt]

    def __str__(self) -> str:
        return f"the {'peek' if self.queue else 'read'} at {self.start:.4f}"


@dataclass(eq=False)
class Report:
    """A holder's progress. No two have the same text, and only a confirmed one has an end."""

    receipt: Receipt
    text: str
    start: float
    end: float = NEVER


@dataclass
class Limits:
    """A call that sets all of a queue's rates and concurrencies. The last one lifts them."""

    queue: str
    settings: dict[str, Any]
    start: float
    end: float = NEVER


class ScheduledRun(NamedTuple):
    """Its times are on the master's wall clock, which is the clients' too while it is steady."""

    due: float
    made: float
    batch: int


@dataclass
class Scheduling:
    """A schedule by interval, with overlap, that was set by `since` and has run up to `until`."""

    every: float
    catch_up: int
    since: float
    is_always_served: bool
    until: float = NEVER
    runs: list[ScheduledRun] = field(default_factory=list)
    """In queue order."""


@dataclass
class Period:
    """A change took effect in it. With no end it may have or not, and with no start it has not."""

    start: float = NEVER
    end: float = NEVER


@dataclass
class Subscription:
    """No other one has its queue or its fallback. Nothing is enqueued to a queue with a replay."""

    queue: str
    fallback: str = ""
    since: float | None = None
    filters: list[tuple[Period, str | None]] = field(default_factory=list)
    """The call that made it and each that changed it, with the colours to take, or None for all."""
    live_at: float = NEVER
    ended: Period = field(default_factory=Period)
    queue_deleted: Period = field(default_factory=Period)
    missed: int | None = None
    """Its count at the end, if it lasted."""


@dataclass
class TopicLife:
    """It is not made again, and its `dedup_window` outlasts the history."""

    retention: float
    """0 for none, and NEVER for one that outlasts the history."""
    subscriptions: list[Subscription] = field(default_factory=list)
    colours: dict[bytes, str] = field(default_factory=dict)
    """For each body, what filters see of it."""
    deleted: Period = field(default_factory=Period)


@dataclass
class History:
    """A whole run, which ends with every queue drained. Calls are listed in the order made.

    A queue that is deleted is not made again, and gets no messages from other queues.

    At `calm_from` nothing is leased, and from then on every lease is seen and none is lost. Before
    it, a message that a take passed over may have been under a lease that nobody saw.
    """

    writes: list[Write] = field(default_factory=list)
    takes: list[Take] = field(default_factory=list)
    calm_from: float = NEVER
    orders: list[Order] = field(default_factory=list)
    sightings: list[Sighting] = field(default_factory=list)
    waits: list[Wait] = field(default_factory=list)
    looks: list[Look] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)
    settings: dict[str, Settings] = field(default_factory=dict)
    """Of the queues that do not have `PLAIN_SETTINGS`."""
    clock_steady_until: float = NEVER
    """A master that starts under a changed wall clock cannot know how long it was away."""
    limits_until: float = NEVER
    """Then every queue is resumed, and loses its `max_hold` and `retention`."""
    lateness: float = NEVER
    """How long the master may take to enforce those two. It is set only if nothing fails."""
    limits: list[Limits] = field(default_factory=list)
    """All for one queue."""
    schedule: Scheduling | None = None
    topics: dict[str, TopicLife] = field(default_factory=dict)
    """By `topic:NAME`, which is also the queue of each message that is published."""
    placed_from: float = NEVER
    """From then on no write waits for nodes, which would let writes to other places pass it."""
