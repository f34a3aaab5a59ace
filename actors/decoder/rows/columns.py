"""Pinot's column types. A value that does not fit its column is refused, never cut down."""

import base64
import reprlib
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal

from msgspec import Struct

from blizzard.actors.decoder.rows.layout import encode_json
from blizzard.wire.dynamodb.attributes import Value, decode_binary
from blizzard.wire.dynamodb.errors import MalformedAttribute, MalformedRecord
from blizzard.wire.dynamodb.numbers import DECIMAL_TEXT, decode_number
from blizzard.wire.dynamodb.times import NS_PER_MS, epoch_ns

_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}

# Converting to these types could make two keys equal, so a key is checked but kept as it came.
KEPT_IN_KEYS = frozenset({"FLOAT", "DOUBLE", "BIG_DECIMAL", "BOOLEAN", "TIMESTAMP"})


class Column(Struct, frozen=True):
    """One column of a schema."""

    name: str
    data_type: str
    single_valued: bool = True
    default: Value = None

    def convert(self, value: Value) -> Value:
        """Return `value` as this column's type, or raise `MalformedRecord`."""
        if value is None:
            return self.default
        convert = CONVERTERS[self.data_type]
        try:
            if self.single_valued:
                return convert(value)
            members = value if isinstance(value, list) else [value]
            return [None if member is None else convert(member) for member in members]
        except (ValueError, MalformedRecord):
            raise MalformedRecord(
                f"attribute {self.name!r}: {reprlib.repr(value)} does not fit the schema's "
                f"{self.data_type}; give the column another dataType"
            ) from None

    def convert_key(self, value: Value) -> Value:
        """Like `convert`, but distinct keys stay distinct."""
        converted = self.convert(value)
        if converted is value or self.data_type in KEPT_IN_KEYS or not self.single_valued:
            return value
        # A number has one spelling, so its text loses nothing.
        is_spelt_out = type(converted) is str and value is not None
        if not is_spelt_out and as_text(converted) != as_text(value):
            raise MalformedRecord(
                f"attribute {self.name!r}: as the schema's {self.data_type}, the key "
                f"{reprlib.repr(value)} would be the same as {reprlib.repr(converted)}; "
                "make the column a STRING"
            )
        return converted


def as_text(value: Value) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else encode_json(value).decode()


def as_hex(value: Value) -> Value:
    """What a `BYTES` column holds, with hex in place of base64."""
    if isinstance(value, list):
        return list(map(as_hex, value))
    return base64.b64decode(value).hex() if isinstance(value, str) else value


def as_double(value: Value) -> int | Decimal:
    """The nearest double, in the fewest digits that read back as it."""
    return decode_number(repr(float(_as_number(value))))


def as_long(value: Value) -> int:
    return _as_integer(value, 64)


def _as_number(value: Value) -> int | Decimal:
    return int(value) if isinstance(value, int) else decode_number(value)


def _as_integer(value: Value, bits: int) -> int:
    number = _as_number(value)
    if not isinstance(number, int) or not -(1 << bits - 1) <= number < 1 << bits - 1:
        raise MalformedAttribute(value, f"is not an integer of {bits} bits")
    return number


def _as_boolean(value: Value) -> bool:
    found = _BOOLEANS.get(as_text(value).lower())
    if found is None:
        raise MalformedAttribute(value, "is not true or false")
    return found


def _as_timestamp(value: Value) -> int:
    if not isinstance(value, str) or DECIMAL_TEXT.fullmatch(value):
        return as_long(value)
    moment = datetime.fromisoformat(value)
    return epoch_ns(moment if moment.tzinfo else moment.replace(tzinfo=UTC)) // NS_PER_MS


CONVERTERS: dict[str, Callable[[Value], Value]] = {
    "INT": lambda value: _as_integer(value, 32),
    "LONG": as_long,
    "FLOAT": as_double,
    "DOUBLE": as_double,
    "BIG_DECIMAL": _as_number,
    "BOOLEAN": _as_boolean,
    "TIMESTAMP": _as_timestamp,
    "STRING": as_text,
    "JSON": lambda value: value,
    "BYTES": decode_binary,
}
