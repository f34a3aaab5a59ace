"""The Kinesis Producer Library's aggregation: a magic number, a protobuf message and its MD5."""

import hashlib
from collections.abc import Iterator

from blizzard.wire.dynamodb.errors import MalformedRecord

AGGREGATE_MAGIC = b"\xf3\x89\x9a\xc2"

_DIGEST_BYTES = 16
# The field numbers of `AggregatedRecord.records` and `Record.data`.
_RECORDS = _DATA = 3
_VARINT, _SIZED = 0, 2
_VARINT_BYTES_MAX = 10


def split_aggregate(data: bytes) -> list[bytes]:
    """The data of each record in an aggregate."""
    message = data[len(AGGREGATE_MAGIC) : -_DIGEST_BYTES]
    if hashlib.md5(message, usedforsecurity=False).digest() != data[-_DIGEST_BYTES:]:
        raise _damaged("its checksum is wrong")
    return [part for record in _fields(message, _RECORDS) for part in _fields(record, _DATA)]


def _fields(message: bytes, number: int) -> Iterator[bytes]:
    position = 0
    while position < len(message):
        tag, position = _varint(message, position)
        value, position = _varint(message, position)
        if tag & 7 == _SIZED and position + value <= len(message):
            if tag >> 3 == number:
                yield message[position : position + value]
            position += value
        elif tag & 7 != _VARINT:
            raise _damaged("a field cannot be read")


def _varint(message: bytes, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[position : position + _VARINT_BYTES_MAX]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise _damaged("a number is cut short")


def _damaged(problem: str) -> MalformedRecord:
    return MalformedRecord(
        f"the Kinesis Producer Library's aggregate is damaged: {problem}; fetch it again"
    )
