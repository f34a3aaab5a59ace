"""The values that messages and log records are made of."""

from enum import IntEnum
from typing import Annotated, Any

from msgspec import Meta, Struct

from blizzard.wire import limits
from blizzard.wire.address import ADDRESS_PATTERN

NUMBER_MAX = 2**62
BRIEF_DEDUP_PREFIX = "\0"
"""Marks a dedup id that only guards against retries, and need not be kept for tracking."""

Number = Annotated[int, Meta(ge=0, le=NUMBER_MAX)]
Seconds = Annotated[float, Meta(ge=0, le=limits.SECONDS_MAX)]
Label = Annotated[str, Meta(max_length=limits.LABEL_LENGTH_MAX)]
Priority = Annotated[int, Meta(ge=-limits.PRIORITY_MAX, le=limits.PRIORITY_MAX)]
NodeId = Annotated[str, Meta(min_length=1, max_length=32)]
Address = Annotated[str, Meta(pattern=ADDRESS_PATTERN)]
Placement = Annotated[tuple[NodeId, ...], Meta(min_length=1, max_length=limits.TOLERATE_MAX + 1)]
Voucher = Annotated[bytes, Meta(max_length=64)]
"""The master's word to the nodes that it gave some batch ids to a key."""
Mask = Annotated[bytes, Meta(max_length=limits.BATCH_MESSAGES_MAX // 8)]
"""A bit for each of some messages, the lowest bit of the first byte first."""
Mark = Annotated[str, Meta(max_length=limits.MARK_LENGTH_MAX)]
Time = Annotated[float, Meta(ge=0, le=limits.TIME_MAX)]
"""Seconds since the epoch."""
Place = tuple[Number, Number]
"""A queue's id and a position in it. A message's id is the place where it was first committed."""
IdRange = tuple[Number, Number, Annotated[int, Meta(ge=1, le=limits.BATCH_MESSAGES_MAX)]]
"""A place, and how many messages follow on from it."""
After = Annotated[tuple[Place, ...], Meta(max_length=limits.IDS_MAX)]
"""The ids of the messages that one waits for."""
Result = bytes | tuple[Number, Number]
"""A small one itself, or the batch that has it and its offset there."""


class Value(Struct, array_like=True, frozen=True, gc=False):
    """Encoded as an array. New fields go last, with defaults, so releases can read each other."""


class Stamp(Value, frozen=True):
    """A point in a master's history: the run that wrote it, and the log index it had reached."""

    incarnation: Number
    index: Number


class Traits(Value, frozen=True):
    """What the master must know of `count` neighbouring messages. Empty or 0 means not set."""

    count: Annotated[int, Meta(ge=1, le=limits.BATCH_MESSAGES_MAX)]
    key: Label = ""
    delay: Seconds = 0.0
    ttl: Seconds = 0.0
    dedup_id: Label = ""
    priority: Priority = 0
    tenant: Label = ""
    after: After = ()


class Routing(Value, frozen=True):
    """What a topic's filters, at that `version` of its routes, made of some messages."""

    version: Number
    matches: dict[Number, Mask]
    """By the id of a subscription that has a filter. One that is left out takes none."""


class Entry(Value, frozen=True):
    """A batch that is synced on `nodes`, and the queue or topic that it is to join."""

    queue: Label
    batch: Number
    count: Annotated[int, Meta(ge=1, le=limits.BATCH_MESSAGES_MAX)]
    size: Annotated[int, Meta(ge=0, le=limits.BATCH_BYTES_MAX)]
    nodes: Placement
    payload: Annotated[int, Meta(ge=0, le=limits.BATCH_BYTES_MAX)] = 0
    """How much of `size` is bodies and headers."""
    traits: tuple[Traits, ...] = ()
    routing: Routing | None = None


class Verdict(IntEnum):
    ACK = 0
    NACK = 1
    RELEASE = 2
    REJECT = 3
    EXTEND = 4
    RETURN = 5
    """Release whichever are still held. Never refused, so one lost message strands no other."""


class Settlement(Value, frozen=True):
    """What the holder says of `count` neighbouring messages of one lease."""

    lease: Number
    position: Number
    count: Annotated[int, Meta(ge=1, le=limits.LEASE_MESSAGES_MAX)]
    verdict: Verdict = Verdict.ACK
    seconds: Seconds | None = None
    """A nack's delay, in place of the queue's backoff, a release's, or an extension's length."""
    text: Annotated[str, Meta(max_length=limits.LONG_ERROR_LENGTH_MAX)] = ""
    results: tuple[Result, ...] = ()
    """An ack's, one for each message. Here a batch is an index among the commit's entries."""


class SettleResult(IntEnum):
    """What `Settle` found under a receipt."""

    SETTLED = 0
    FINISHED = 1
    LOST = 2
    TOO_LONG = 3


class Published(Value, frozen=True):
    """How some neighbouring messages came through a topic. `position` is the first one's there."""

    topic: Number
    position: Number
    time_ms: Number
    is_replay: bool = False
    mark: Mark = ""
    """The subscription's, when it delivered them."""


class Span(Value, frozen=True):
    """Leased messages that are neighbours both in their queue and in their batch."""

    position: Number
    batch: Number
    offset: Number
    count: Number
    attempts: Number
    nodes: tuple[NodeId, ...]
    first_id: Place
    error: str = ""
    enqueued_ms: Number = 0
    first_leased_ms: Number = 0
    dead_from: str = ""
    """The queue that gave up on them, if they are dead letters."""
    published: Published | None = None


class Outcome(Value, frozen=True):
    """How a commit ended: the ids of its messages, or the error that refused it."""

    ids: tuple[IdRange, ...] = ()
    error: str = ""
    text: str = ""
    answer: Any = None


class Fate(Value, frozen=True):
    """How `count` messages with neighbouring ids ended."""

    first_id: Place
    count: Annotated[int, Meta(ge=1, le=limits.IDS_MAX)]
    state: Label
    """Done, dead, expired, cancelled, forgotten, or unknown for an id that was never given."""
    text: str = ""
    """Their last error, or why nothing is known of them."""
    results: tuple[Result, ...] = ()
    """One for each, unless none has any."""


class Schedule(Value, frozen=True):
    """A message that the master enqueues at set times: by `cron` in a zone, or `every` so often."""

    name: Label
    queue: Label
    body: Annotated[bytes, Meta(max_length=limits.SCHEDULE_BODY_BYTES_MAX)]
    cron: Label = ""
    every: Seconds = 0.0
    timezone: Label = "UTC"
    overlap: bool = False
    catch_up: Annotated[int, Meta(ge=0, le=limits.SCHEDULE_CATCH_UP_MAX)] = 1
