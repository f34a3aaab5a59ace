"""Parsing JSON, with every failure as a `MalformedRecord`."""

from collections.abc import Callable, Sequence
from decimal import DecimalException
from typing import Any, TypeVar

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from blizzard.wire.dynamodb.errors import MalformedRecord, NotJson
from blizzard.wire.dynamodb.limits import RECORD_SIZE_MAX, TOO_DEEP, TOO_LARGE

_T = TypeVar("_T")


def parse_values(decoder: Decoder[_T], text: bytes | str) -> Sequence[_T]:
    """One or more values, laid out in any way."""
    if len(text) > RECORD_SIZE_MAX:
        raise MalformedRecord(f"it is {TOO_LARGE}")
    values = parse(decoder.decode_lines, text)
    if not values:
        raise NotJson("not valid JSON: it is empty")
    return values


def parse(decode: Callable[[Any], _T], text: bytes | str | Raw) -> _T:
    try:
        return decode(text)
    except msgspec.ValidationError as error:
        raise MalformedRecord(f"not a DynamoDB change record: {error}") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise NotJson(f"not valid JSON: {error}") from None
    except DecimalException:
        raise MalformedRecord("a number's exponent is out of range") from None
    except RecursionError:
        raise MalformedRecord(f"it is {TOO_DEEP}") from None
