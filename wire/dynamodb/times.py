"""`ApproximateCreationDateTime` in each of its forms, as epoch nanoseconds."""

import reprlib
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from blizzard.wire.dynamodb.errors import MalformedAttribute, MalformedRecord
from blizzard.wire.dynamodb.numbers import DECIMAL_TEXT, decode_number

NS_PER_US = 1_000
NS_PER_MS = 1_000_000
NS_PER_SECOND = 1_000_000_000

_NS_PER_UNIT = {"MILLISECOND": NS_PER_MS, "MICROSECOND": NS_PER_US}
SECONDS_BELOW = 10**11
_MILLISECONDS_BELOW = 10**14
_MICROSECONDS_BELOW = 10**18
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def decode_time_ns(
    value: object, precision: str | None, member: str = "ApproximateCreationDateTime"
) -> int | None:
    """Read a record's time. The unit is `precision` if given, and otherwise follows from size."""
    if type(value) is int:
        return value * _ns_per_unit(value, precision, member)
    if value is None:
        return None
    if type(value) is str and not DECIMAL_TEXT.fullmatch(value):
        return _decode_iso_ns(value, member)
    try:
        number = decode_number(value)
    except MalformedAttribute:
        raise _not_a_time(value, member) from None
    # Multiplying the Decimal itself would round to 28 digits.
    numerator, denominator = number.as_integer_ratio()
    return numerator * _ns_per_unit(number, precision, member) // denominator


def is_in_seconds(value: Any, time_ns: int | None) -> bool:
    """Whether a time with no stated precision was written in whole seconds, as if rounded down."""
    if time_ns is None or time_ns % NS_PER_SECOND:
        return False
    is_iso = type(value) is str and not DECIMAL_TEXT.fullmatch(value)
    return is_iso or decode_number(value) < SECONDS_BELOW


def _ns_per_unit(number: int | Decimal, precision: str | None, member: str) -> int:
    if not 0 <= number < _MICROSECONDS_BELOW:
        raise _not_a_time(number, member)
    if precision is None:
        if number < SECONDS_BELOW:
            return NS_PER_SECOND
        return NS_PER_MS if number < _MILLISECONDS_BELOW else NS_PER_US
    if precision not in _NS_PER_UNIT:
        raise MalformedRecord(
            f"ApproximateCreationDateTimePrecision is {reprlib.repr(precision)}; "
            f"it must be {' or '.join(_NS_PER_UNIT)}"
        )
    return _NS_PER_UNIT[precision]


def _decode_iso_ns(text: str, member: str) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise _not_a_time(text, member) from None
    if moment.tzinfo is None:
        raise _not_a_time(text, member)
    return epoch_ns(moment)


def epoch_ns(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1) * NS_PER_US


def _not_a_time(value: object, member: str) -> MalformedRecord:
    return MalformedRecord(
        f"{member} is {reprlib.repr(value)}; it must be epoch seconds, "
        "milliseconds or microseconds, or ISO 8601 text with a time zone"
    )
