"""A batch: an immutable, checksummed block of messages, and the unit of storage."""

import struct
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import xxhash
from msgspec import Meta
from msgspec.structs import astuple, replace

from blizzard.wire import limits
from blizzard.wire.errors import MalformedFrame
from blizzard.wire.pieces import Piece, encode_in_pieces
from blizzard.wire.values import After, Label, Number, Priority, Routing, Seconds, Traits, Value

BATCH_VERSION = 1
_ENVELOPE = struct.Struct("<BQ")
ENVELOPE_BYTES = _ENVELOPE.size


class Options(Value, frozen=True):
    """What one message has besides its body. Empty or 0 means not set."""

    key: str = ""
    delay: float = 0.0
    ttl: float = 0.0
    dedup_id: str = ""
    headers: dict[str, Any] | None = None
    """Each value is text or bytes."""
    priority: int = 0
    tenant: str = ""
    after: tuple[tuple[int, int], ...] = ()


NO_OPTIONS = Options()


class CheckedOptions(Options, frozen=True):
    """The same on the wire, but refused there unless the master can act on it."""

    key: Label = ""
    delay: Seconds = 0.0
    ttl: Seconds = 0.0
    dedup_id: Label = ""
    priority: Priority = 0
    tenant: Label = ""
    after: After = ()


class Inline(Value, frozen=True):
    """Messages for one queue or topic that travel inside their commit."""

    queue: Label
    serial: Number
    bodies: Annotated[list[bytes], Meta(min_length=1, max_length=limits.INLINE_MESSAGES_MAX)]
    options: list[CheckedOptions | None] | None = None
    routing: Routing | None = None


class Batch(Value, frozen=True):
    """The origin fields let the queues be rebuilt from the nodes alone."""

    queue: str
    session: int
    serial: int
    written_at: float
    bodies: list[bytes]
    options: list[Options | None] | None = None
    """One for each body, or None if no message has any."""
    origins: list[tuple[int, int, int]] | None = None
    """In a batch that the master gathered: the session, serial and count of each writer's part."""
    # In a stored batch, the next field is the table of `pieces.py`.

    def traits(self) -> tuple[Traits, ...]:
        return traits_of(self.options)

    def part(self, offset: int, count: int) -> "Batch":
        end = offset + count
        options = self.options and self.options[offset:end]
        return Batch(self.queue, 0, 0, 0.0, self.bodies[offset:end], options)


def size_of_headers(headers: dict[str, Any] | None) -> int:
    return sum(
        len(name.encode()) + len(value.encode() if isinstance(value, str) else value)
        for name, value in (headers or {}).items()
    )


def traits_of(options: Sequence[Options | None] | None) -> tuple[Traits, ...]:
    """The options that the master acts on, with like neighbours counted together."""
    if not options:
        return ()
    runs: list[Traits] = []
    for each in options:
        one = (
            Traits(1)
            if each is None
            else Traits(
                1,
                each.key,
                each.delay,
                each.ttl,
                each.dedup_id,
                each.priority,
                each.tenant,
                each.after,
            )
        )
        if runs and not (one.dedup_id or one.after) and replace(runs[-1], count=1) == one:
            runs[-1] = replace(one, count=runs[-1].count + 1)
        else:
            runs.append(one)
    return () if runs == [Traits(len(options))] else tuple(runs)


class _Header(Value, frozen=True):
    queue: str


_decode_header = msgspec.msgpack.Decoder(_Header).decode
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Batch).decode
_decode_bodies = msgspec.msgpack.Decoder(list[bytes]).decode
_decode_options = msgspec.msgpack.Decoder(list[Options | None]).decode


def encode_batch(batch_id: int, batch: Batch) -> bytes:
    if len(batch.bodies) > 1 and (parts := encode_in_pieces(batch_id, astuple(batch))):
        checksum = xxhash.xxh3_64(seed=batch_id)
        for part in parts:
            checksum.update(part)
        return b"".join([_ENVELOPE.pack(BATCH_VERSION, checksum.intdigest()), *parts])
    content = _encode(batch)
    # Seeding with the id makes the right bytes under the wrong id fail the check too.
    return _ENVELOPE.pack(BATCH_VERSION, xxhash.xxh3_64_intdigest(content, batch_id)) + content


def is_intact(batch_id: int, block: bytes) -> bool:
    """Whether `block` is undamaged and is that batch. Its content is not parsed."""
    checksum = xxhash.xxh3_64_intdigest(memoryview(block)[ENVELOPE_BYTES:], batch_id)
    return block.startswith(_ENVELOPE.pack(BATCH_VERSION, checksum))


def queue_of(block: bytes) -> str:
    """The queue that a batch was written for, or "" if it does not parse."""
    try:
        return _decode_header(memoryview(block)[ENVELOPE_BYTES:]).queue
    except (ValueError, RecursionError):
        return ""


def decode_batch(batch_id: int, block: bytes) -> Batch:
    if not is_intact(batch_id, block):
        raise MalformedFrame(f"batch {batch_id} fails its checksum")
    try:
        return _decode(memoryview(block)[ENVELOPE_BYTES:])
    except (ValueError, RecursionError) as error:
        raise MalformedFrame(f"batch {batch_id} is malformed: {error}") from None


def decode_part(
    batch_id: int, queue: str, pieces: Sequence[Piece], offset: int, count: int
) -> Batch:
    """Just those messages, out of pieces that are in order."""
    bodies: list[bytes] = []
    options: list[Options | None] = []
    for piece in pieces:
        start, end = offset + len(bodies) - piece.first, offset + count - piece.first
        if len(bodies) < count and 0 <= start < piece.count:
            if not piece.is_intact(batch_id, queue):
                raise MalformedFrame(f"a piece of batch {batch_id} fails its checksum")
            try:
                bodies += _decode_bodies(piece.as_array(piece.bodies))[start:end]
                if piece.options:
                    options += _decode_options(piece.as_array(piece.options))[start:end]
            except (ValueError, RecursionError) as error:
                raise MalformedFrame(f"a piece of batch {batch_id} is malformed: {error}") from None
    if len(bodies) != count or len(options) not in (0, count):
        raise MalformedFrame(f"the pieces of batch {batch_id} lack some messages")
    return Batch(queue, 0, 0, 0.0, bodies, options or None)
