"""The Pinot functions that a transform may call."""

import base64
import re
import struct
from collections.abc import Callable
from decimal import Decimal, DecimalException
from functools import cache, partial
from typing import Any, NamedTuple

import msgspec

from blizzard.actors.decoder.rows.columns import as_double, as_long, as_text
from blizzard.actors.decoder.rows.layout import encode_json
from blizzard.wire.dynamodb.attributes import Value, decode_binary
from blizzard.wire.dynamodb.errors import MalformedRecord
from blizzard.wire.errors import InvalidArgument

_STEP = re.compile(r"""\.([^.\[\]*()\s]+)|\['([^']*)'\]|\["([^"]*)"\]|\[(-?[0-9]{1,9})\]""")
_JSON = msgspec.json.Decoder(float_hook=Decimal)
_LONG_MIN = -(2**63)
_MS_PER_UNIT = {"Seconds": 1000, "Minutes": 60_000, "Hours": 3_600_000, "Days": 86_400_000}
# Pinot stores a point as a type byte and two doubles; the byte's top bit marks geography.
_POINT = struct.Struct(">Bdd")
_GEOGRAPHY = 0x80


class Function(NamedTuple):
    call: Callable[..., Value]
    argument_counts: tuple[int, ...]
    takes_path: bool = False


@cache
def parse_path(path: str) -> tuple[str | int, ...]:
    """The steps of a JSON path that names one value."""
    steps: list[str | int] = []
    position = 1
    while step := _STEP.match(path, position):
        steps.append(int(step[4]) if step[4] else step[1] or step[2] or step[3] or "")
        position = step.end()
    if not path.startswith("$") or position != len(path):
        raise InvalidArgument(
            f"the path {path!r} is not supported; write it like $.a.b, $['a'] or $.a[0], "
            "with no wildcards or filters"
        )
    return tuple(steps)


def _json_path(
    convert: Callable[[Value], Value], absent: Value, found: Any, path: str, *default: Value
) -> Value:
    try:
        if isinstance(found, str):
            found = _JSON.decode(found)
        for step in parse_path(path):
            found = None if isinstance(found, str) else found[step]
        if found is not None:
            return convert(found)
    except (LookupError, TypeError, ValueError, RecursionError, DecimalException, MalformedRecord):
        pass  # Pinot gives the default for whatever is missing or cannot be parsed.
    return default[0] if default else absent


def _truncated_long(value: Value) -> int:
    # Pinot cuts the fraction off a number, but does not parse the text "1.5".
    return as_long(int(value) if isinstance(value, Decimal) and abs(value) < 2**63 else value)


def _json_format(value: Value) -> Value:
    return None if value is None else encode_json(value).decode()


def _from_epoch(ms_per_unit: int, value: Value) -> Value:
    return None if value is None else as_long(value) * ms_per_unit


def _to_epoch(ms_per_unit: int, value: Value) -> Value:
    return None if value is None else as_long(value) // ms_per_unit


def _point(x: Value, y: Value) -> Value:
    if x is None or y is None:
        return None
    return base64.b64encode(_POINT.pack(0, as_double(x), as_double(y))).decode()


def _to_geography(geometry: Value) -> Value:
    if geometry is None:
        return None
    stored = base64.b64decode(decode_binary(geometry))
    return base64.b64encode(bytes(kind | _GEOGRAPHY for kind in stored[:1]) + stored[1:]).decode()


FUNCTIONS = {
    "jsonPathLong": Function(partial(_json_path, _truncated_long, _LONG_MIN), (2, 3), True),
    # Pinot's own default is NaN, which neither JSON nor SQLite can hold.
    "jsonPathDouble": Function(partial(_json_path, as_double, None), (2, 3), True),
    "jsonPathString": Function(partial(_json_path, as_text, None), (2, 3), True),
    "jsonFormat": Function(_json_format, (1,)),
    **{f"fromEpoch{u}": Function(partial(_from_epoch, ms), (1,)) for u, ms in _MS_PER_UNIT.items()},
    **{f"toEpoch{u}": Function(partial(_to_epoch, ms), (1,)) for u, ms in _MS_PER_UNIT.items()},
    "stPoint": Function(_point, (2,)),
    "toSphericalGeography": Function(_to_geography, (1,)),
}
