"""Pieces of a batch: a few neighbouring messages that can be read and checked without the rest.

A large batch ends with a table of its pieces, in a field that older readers skip. The table has an
entry for each piece, and then a footer. `docs/formats.md` has the layout.
"""

import struct
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import msgspec
import xxhash
from msgspec import Meta

from blizzard.wire.limits import BATCH_MESSAGES_MAX, KIB
from blizzard.wire.values import Label, Value

WHOLE_BYTES_MAX = 16 * KIB
"""A batch up to this size has no table."""
# Each piece costs its writer time. Messages with no options seldom leave out of order.
_PIECE_BYTES, _PLAIN_PIECE_BYTES = 4 * KIB, 16 * KIB
# Where the piece's bodies start and end, the same for its options, and its checksum.
_ENTRY = struct.Struct("<IIIIQ")
# The messages in a full piece, and in the batch.
_FOOTER = struct.Struct("<HH")
_ARRAY = struct.Struct(">BH")
_ARRAY_16, _EIGHT_FIELDS = 0xDC, b"\x98"
_HEAD_BYTES = 256

_encode = msgspec.msgpack.Encoder().encode
_decode_queue = msgspec.msgpack.Decoder(Label).decode

Count = Annotated[int, Meta(ge=1, le=BATCH_MESSAGES_MAX)]
Offset = Annotated[int, Meta(ge=0, lt=BATCH_MESSAGES_MAX)]
Read = Callable[[int, int], bytes]
"""Gives some bytes of a batch's content, from a start to an end."""


class Piece(Value, frozen=True):
    """`bodies` and `options` are as stored: MessagePack values, one after another."""

    first: Offset
    count: Count
    bodies: bytes
    options: bytes
    checksum: int

    def is_intact(self, batch_id: int, queue: str) -> bool:
        seed = _seed(batch_id, queue)
        return self.checksum == _checksum(seed, self.first, self.count, self.bodies, self.options)

    def as_array(self, values: bytes) -> bytes:
        return _ARRAY.pack(_ARRAY_16, self.count) + values


def encode_in_pieces(batch_id: int, fields: tuple[Any, ...]) -> list[Any] | None:
    """The parts of a batch's content with its table, or None if it is too small to need one."""
    queue, *origin, bodies, options, origins = fields
    size = sum(map(len, bodies)) + (len(_encode(options)) if options else 0)
    count = len(bodies)
    if size <= WHOLE_BYTES_MAX:
        return None
    step = max(1, (_PIECE_BYTES if options else _PLAIN_PIECE_BYTES) * count // size)
    head = _EIGHT_FIELDS + _encode((queue, *origin))[1:]
    array = _ARRAY.pack(_ARRAY_16, count)
    body_parts = _cut(bodies, step)
    option_parts = _cut(options, step) if options else [memoryview(b"")] * len(body_parts)
    body_at = len(head) + len(array)
    option_at = body_at + sum(map(len, body_parts)) + len(array)
    seed, table = _seed(batch_id, queue), []
    for first, some, their in zip(range(0, count, step), body_parts, option_parts, strict=True):
        checksum = _checksum(seed, first, min(step, count - first), some, their)
        body_end, option_end = body_at + len(some), option_at + len(their)
        table.append(_ENTRY.pack(body_at, body_end, option_at, option_end, checksum))
        body_at, option_at = body_end, option_end
    table.append(_FOOTER.pack(step, count))
    middle = [array, *option_parts] if options else [_encode(None)]
    return [head, array, *body_parts, *middle, _encode(origins), _encode(b"".join(table))]


def read_pieces(
    batch_id: int, size: int, read: Read, ranges: Sequence[tuple[int, int]]
) -> tuple[str, tuple[Piece, ...]] | None:
    """A batch's queue, and the pieces with these ranges of messages, each an offset and a count.

    None if the batch must be read whole: it has no table, is damaged, or is mostly wanted.
    """
    try:
        head = read(0, min(size, _HEAD_BYTES))
        step, count = _FOOTER.unpack(read(size - _FOOTER.size, size))
        if not head.startswith(_EIGHT_FIELDS) or not step or count > BATCH_MESSAGES_MAX:
            return None
        queue, total = _first_string(head[1:]), -(-count // step)
        numbers = _covering(ranges, step)
        if 2 * len(numbers) > total or numbers[-1] >= total:
            return None
        pieces, left = [], size
        for number in numbers:
            at = size - _FOOTER.size - (total - number) * _ENTRY.size
            body_at, body_end, option_at, option_end, checksum = _ENTRY.unpack(
                read(at, at + _ENTRY.size)
            )
            # The table is a client's work, so it may claim anything.
            left -= abs(body_end - body_at) + abs(option_end - option_at)
            if left < 0:
                return None
            values = read(body_at, body_end), read(option_at, option_end)
            pieces.append(Piece(number * step, min(step, count - number * step), *values, checksum))
    except (ValueError, IndexError, struct.error):
        return None
    is_intact = all(piece.is_intact(batch_id, queue) for piece in pieces)
    return (queue, tuple(pieces)) if is_intact else None


def _covering(ranges: Sequence[tuple[int, int]], step: int) -> list[int]:
    numbers: list[int] = []
    for offset, count in sorted(ranges):
        first = max(offset // step, numbers[-1] + 1 if numbers else 0)
        numbers += range(first, (offset + count - 1) // step + 1)
    return numbers


def _cut(values: list[Any], step: int) -> list[memoryview]:
    """Each run of `step` values, encoded, without the header of the array around them."""
    runs = [_encode(values[first : first + step]) for first in range(0, len(values), step)]
    return [memoryview(run)[_ARRAY.size if run[0] == _ARRAY_16 else 1 :] for run in runs]


def _first_string(data: bytes) -> str:
    length = 2 + data[1] if data[0] == 0xD9 else 1 + (data[0] & 0x1F)
    queue: str = _decode_queue(data[:length])
    return queue


def _seed(batch_id: int, queue: str) -> int:
    # With the queue in every checksum, a damaged name cannot open a piece to another key.
    return xxhash.xxh3_64_intdigest(queue.encode(), batch_id)


def _checksum(
    seed: int, first: int, count: int, bodies: bytes | memoryview, options: bytes | memoryview
) -> int:
    checksum = xxhash.xxh3_64_intdigest(bodies, seed ^ (first << 16 | count))
    return xxhash.xxh3_64_intdigest(options, checksum) if options else checksum
