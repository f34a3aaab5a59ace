"""Whether a row says the same as an item."""

from decimal import Decimal
from typing import Any

import msgspec
from msgspec import Raw

from blizzard.actors.decoder.rows.layout import encode_json
from blizzard.wire.dynamodb.attributes import Item, Value

_SETS = {"SS", "NS", "BS"}
_CONTAINERS = {"L", "M", *_SETS}
_decode = msgspec.json.Decoder(float_hook=Decimal).decode
encode_sorted = msgspec.json.Encoder(decimal_format="number", order="deterministic").encode


def differing_names(expected: Item, row: Item, item: Raw) -> list[str]:
    """The attributes that differ. `item` has the tags, which say where order means nothing."""
    # As JSON, because in Python true equals 1.
    if encode_sorted(expected) == encode_sorted(row):
        return []
    tagged = _decode(item)
    return sorted(
        name
        for name in expected.keys() | row.keys()
        if not _is_same(expected.get(name), row.get(name), tagged.get(name, {}))
    )


def _is_same(one: Value, other: Value, tagged: dict[str, Any]) -> bool:
    if isinstance(one, str) and isinstance(other, str) and tagged.keys() & _CONTAINERS:
        try:
            one, other = _decode(one), _decode(other)
        except (msgspec.DecodeError, ArithmeticError):
            return one == other
    if isinstance(one, dict) and isinstance(other, dict):
        members = tagged.get("M", {})
        return one.keys() == other.keys() and all(
            _is_same(one[name], other[name], members.get(name, {})) for name in one
        )
    if isinstance(one, list) and isinstance(other, list):
        if tagged.keys() & _SETS:
            one, other = sorted(one, key=encode_json), sorted(other, key=encode_json)
        tags = tagged.get("L") or [{}] * len(one)
        return len(one) == len(other) and all(map(_is_same, one, other, tags))
    return one == other and isinstance(one, bool) == isinstance(other, bool)
