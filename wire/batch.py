"""A batch: an immutable, checksummed block of messages, and the unit of storage."""

import struct

import msgspec
import xxhash

from blizzard.wire.errors import MalformedFrame
from blizzard.wire.values import Value

BATCH_VERSION = 1
_ENVELOPE = struct.Struct("<BQ")
ENVELOPE_BYTES = _ENVELOPE.size


class Batch(Value, frozen=True):
    """The origin fields let the queues be rebuilt from the nodes alone."""

    queue: str
    session: int
    serial: int
    written_at: float
    bodies: list[bytes]


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Batch).decode


def encode_batch(batch_id: int, batch: Batch) -> bytes:
    content = _encode(batch)
    # Seeding with the id makes the right bytes under the wrong id fail the check too.
    return _ENVELOPE.pack(BATCH_VERSION, xxhash.xxh3_64_intdigest(content, batch_id)) + content


def is_intact(batch_id: int, block: bytes) -> bool:
    """Whether `block` is undamaged and is that batch. Its content is not parsed."""
    checksum = xxhash.xxh3_64_intdigest(memoryview(block)[ENVELOPE_BYTES:], batch_id)
    return block.startswith(_ENVELOPE.pack(BATCH_VERSION, checksum))


def decode_batch(batch_id: int, block: bytes) -> Batch:
    if not is_intact(batch_id, block):
        raise MalformedFrame(f"batch {batch_id} fails its checksum")
    try:
        return _decode(memoryview(block)[ENVELOPE_BYTES:])
    except (ValueError, RecursionError) as error:
        raise MalformedFrame(f"batch {batch_id} is malformed: {error}") from None
