"""How far a run got through a shard's empty pages, so that the next run gets further.

DynamoDB Streams may put any number of empty pages before a record, and they move no position.
"""

from collections.abc import Mapping

import msgspec
from msgspec import Struct

_PREFIX = "(gap) "


class Gap(Struct):
    position: str
    """Where the empty pages begin. The rest means nothing once the shard is past it."""
    pages: int
    """So many were crossed from there. If the iterator has expired, the next run crosses more."""
    iterator: str


def gap_part(shard: str) -> str:
    """The name that a shard's gap has among the positions."""
    return _PREFIX + shard


def shard_of(part: str) -> str:
    return part.removeprefix(_PREFIX)


def encode_gap(gap: Gap) -> str:
    return msgspec.json.encode(gap).decode()


def saved_gap(positions: Mapping[str, str], shard: str, position: str) -> Gap | None:
    text = positions.get(gap_part(shard))
    gap = msgspec.json.decode(text, type=Gap) if text else None
    return gap if gap and gap.position == position else None
