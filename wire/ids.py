"""Message ids and receipts as text. Programs treat both as opaque."""

import re

from blizzard.wire.errors import InvalidArgument, MessageNotFound

_ID = re.compile(r"([1-9][0-9]{0,17})-(0|[1-9][0-9]{0,17})")
_RECEIPT = re.compile(r"r([0-9a-f]{1,15})\.([0-9a-f]{1,15})")


def message_id(queue: int, position: int) -> str:
    """The queue and position at which a message was first committed. Neither is ever reused."""
    return f"{queue}-{position}"


def message_ids(queue: int, position: int, count: int) -> list[str]:
    if count == 1:
        return [f"{queue}-{position}"]
    prefix = f"{queue}-"
    return [f"{prefix}{each}" for each in range(position, position + count)]


def parse_message_id(text: object) -> tuple[int, int]:
    match = _ID.fullmatch(text) if isinstance(text, str) else None
    if match is None:
        raise MessageNotFound(f"{text!r:.80} is not a message id; use one that enqueue returned")
    return int(match[1]), int(match[2])


def receipt(lease: int, position: int) -> str:
    return f"r{lease:x}.{position:x}"


def parse_receipt(text: object) -> tuple[int, int]:
    match = _RECEIPT.fullmatch(text) if isinstance(text, str) else None
    if match is None:
        raise InvalidArgument(f"{text!r:.80} is not a receipt; use a held message's `receipt`")
    return int(match[1], 16), int(match[2], 16)
