"""The values that messages and log records are made of."""

from enum import IntEnum
from typing import Annotated, Any

from msgspec import Meta, Struct

from blizzard.wire import limits
from blizzard.wire.address import ADDRESS_PATTERN

NUMBER_MAX = 2**62

Number = Annotated[int, Meta(ge=0, le=NUMBER_MAX)]
Seconds = Annotated[float, Meta(ge=0, le=limits.SECONDS_MAX)]
Label = Annotated[str, Meta(max_length=256)]
NodeId = Annotated[str, Meta(min_length=1, max_length=32)]
Address = Annotated[str, Meta(pattern=ADDRESS_PATTERN)]
Placement = Annotated[tuple[NodeId, ...], Meta(min_length=1, max_length=limits.TOLERATE_MAX + 1)]


class Value(Struct, array_like=True, frozen=True, gc=False, omit_defaults=True):
    """Encoded as an array. New fields go last and have defaults, so both ends can differ in age."""


class Stamp(Value, frozen=True):
    """A point in a master's history: the run that wrote it, and the log index it had reached."""

    incarnation: Number
    index: Number


class Entry(Value, frozen=True):
    """A batch that is synced on `nodes`, and the queue it is to join."""

    queue: Label
    batch: Number
    count: Annotated[int, Meta(ge=1, le=limits.BATCH_MESSAGES_MAX)]
    size: Annotated[int, Meta(ge=0, le=limits.BATCH_BYTES_MAX)]
    nodes: Placement


class Verdict(IntEnum):
    ACK = 0
    NACK = 1
    RELEASE = 2


class Settlement(Value, frozen=True):
    """What the holder says of `count` neighbouring messages of one lease."""

    lease: Number
    position: Number
    count: Annotated[int, Meta(ge=1, le=limits.LEASE_MESSAGES_MAX)]
    verdict: Verdict = Verdict.ACK


class Span(Value, frozen=True):
    """Leased messages that are neighbours both in their queue and in their batch."""

    position: Number
    batch: Number
    offset: Number
    count: Number
    attempts: Number
    nodes: tuple[NodeId, ...]


class Outcome(Value, frozen=True):
    """How a commit ended: the batches that it added, or the error that refused it."""

    batches: tuple[Number, ...] = ()
    error: str = ""
    text: str = ""
    answer: Any = None


def message_id(batch: int, offset: int) -> str:
    return f"{batch}-{offset}"


_OFFSETS = [str(offset) for offset in range(limits.BATCH_MESSAGES_MAX)]


def message_ids(batch: int, offset: int, count: int) -> list[str]:
    prefix = f"{batch}-"
    return [prefix + suffix for suffix in _OFFSETS[offset : offset + count]]
