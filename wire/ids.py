"""Message ids and receipts as text. Programs treat both as opaque."""

import re
from collections.abc import Iterable

from blizzard.wire.errors import InvalidArgument, MessageNotFound

_ID = re.compile(r"([1-9][0-9]{0,17})-(0|[1-9][0-9]{0,17})")
_UUID = re.compile(
    r"([0-9a-f]{8})-([0-9a-f]{4})-8([0-9a-f]{3})-8([0-9a-f]{3})-([0-9a-f]{12})", re.IGNORECASE
)
_RECEIPT = re.compile(r"r([0-9a-f]{1,15})\.([0-9a-f]{1,15})")


def message_id(queue: int, position: int) -> str:
    """The queue and position at which a message was first committed. Neither is ever reused."""
    return f"{queue}-{position}"


def message_ids(queue: int, position: int, count: int) -> list[str]:
    if count == 1:
        return [f"{queue}-{position}"]
    prefix = f"{queue}-"
    return [f"{prefix}{each}" for each in range(position, position + count)]


def id_ranges(ids: Iterable[tuple[int, int]]) -> tuple[tuple[int, int, int], ...]:
    """Each id once and in order, with neighbours as one: a queue, a position and a count."""
    ranges: list[list[int]] = []
    last = [0, -1, 0]
    for queue, position in sorted(set(ids)):
        if queue == last[0] and position == last[1] + last[2]:
            last[2] += 1
        else:
            ranges.append(last := [queue, position, 1])
    return tuple([(queue, position, count) for queue, position, count in ranges])


def message_uuid(queue: int, position: int) -> str:
    """The same id as a UUID of version 8, whose bits are ours to lay out."""
    digits = f"{queue:015x}{position:015x}"
    return f"{digits[:8]}-{digits[8:12]}-8{digits[12:15]}-8{digits[15:18]}-{digits[18:]}"


def parse_message_id(text: object) -> tuple[int, int]:
    if isinstance(text, str):
        if match := _ID.fullmatch(text):
            return int(match[1]), int(match[2])
        if match := _UUID.fullmatch(text):
            return int("".join(match.group(1, 2, 3)), 16), int(match[4] + match[5], 16)
    raise MessageNotFound(f"{text!r:.80} is not a message id; use one that enqueue returned")


def receipt(lease: int, position: int) -> str:
    return f"r{lease:x}.{position:x}"


def parse_receipt(text: object) -> tuple[int, int]:
    match = _RECEIPT.fullmatch(text) if isinstance(text, str) else None
    if match is None:
        raise InvalidArgument(f"{text!r:.80} is not a receipt; use a held message's `receipt`")
    return int(match[1], 16), int(match[2], 16)
