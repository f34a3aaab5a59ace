"""DynamoDB's ten tagged attribute types, as plain values."""

import binascii
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeAlias

from blizzard.wire.dynamodb.errors import MalformedAttribute
from blizzard.wire.dynamodb.limits import DIGITS_MAX, NESTING_MAX, TOO_DEEP
from blizzard.wire.dynamodb.numbers import decode_number

Value: TypeAlias = "str | int | Decimal | bool | list[Value] | dict[str, Value] | None"
Item: TypeAlias = dict[str, Value]

_TAGS = "S, N, B, BOOL, NULL, SS, NS, BS, L, M"
_EXPECTED = {"BOOL": "true or false", "NULL": "true or false", "L": "an array", "M": "an object"}


def strip_tags(values: Any, binary_encoded_twice: bool, depth: int = 0) -> Any:
    """Turn a dict or list of tagged values into plain ones, in place, and return it.

    Binary values come out as base64 of the stored bytes. This loop is most of the cost of
    decoding, so it spares the common types a call.
    """
    if depth > NESTING_MAX:
        raise MalformedAttribute(values, f"is {TOO_DEEP}")
    try:
        for place, tagged in values.items() if type(values) is dict else enumerate(values):
            try:
                tag, value = tagged.popitem()
            except (AttributeError, KeyError):
                raise _not_tagged(tagged) from None
            if tagged:
                raise _not_tagged(tagged | {tag: value})
            if type(value) is str:
                if tag == "S":
                    values[place] = value
                    continue
                if tag == "N":
                    is_digits = value.isdecimal() and value.isascii() and len(value) <= DIGITS_MAX
                    values[place] = int(value) if is_digits else decode_number(value)
                    continue
            elif type(value) is bool:
                if tag == "BOOL" or tag == "NULL":
                    # DynamoDB's NULL is always true; hand-made records mean the same by false.
                    values[place] = value if tag == "BOOL" else None
                    continue
            elif (tag == "M" and type(value) is dict) or (tag == "L" and type(value) is list):
                values[place] = strip_tags(value, binary_encoded_twice, depth + 1)
                continue
            values[place] = _decode_other(tag, value, binary_encoded_twice)
    except MalformedAttribute as error:
        error.path.insert(0, place)
        raise
    return values


def _decode_other(tag: str, value: object, binary_encoded_twice: bool) -> Value:
    if decode := (_KINESIS_DECODERS if binary_encoded_twice else _DECODERS).get(tag):
        return decode(value)
    if tag in _EXPECTED:
        raise MalformedAttribute(value, f"is not {_EXPECTED[tag]}")
    raise _not_tagged({tag: value})


def _not_tagged(value: object) -> MalformedAttribute:
    return MalformedAttribute(value, f"is not an object with exactly one of the tags {_TAGS}")


def _set_of(decode: Callable[[Any], Value]) -> Callable[[object], Value]:
    def decode_set(members: object) -> Value:
        if type(members) is not list:
            raise MalformedAttribute(members, "is not an array")
        values: list[Value] = []
        try:
            for member in members:
                values.append(decode(member))
        except MalformedAttribute as error:
            error.path.insert(0, len(values))
            raise
        return values

    return decode_set


def _decode_string(value: object) -> str:
    if type(value) is not str:
        raise MalformedAttribute(value, "is not a string")
    return value


def decode_binary(value: object) -> str:
    text = _decode_string(value)
    try:
        binascii.a2b_base64(text, strict_mode=True)
    except ValueError:
        raise MalformedAttribute(value, "is not base64") from None
    return text


def _unwrap_binary(value: object) -> str:
    try:
        inner = binascii.a2b_base64(_decode_string(value), strict_mode=True)
        binascii.a2b_base64(inner, strict_mode=True)
    except ValueError:
        raise MalformedAttribute(
            value, "is not base64 applied twice, as in every record that has recordFormat"
        ) from None
    return inner.decode("ascii")


_DECODERS: dict[str, Callable[[Any], Value]] = {
    "S": _decode_string,
    "N": decode_number,
    "B": decode_binary,
    "SS": _set_of(_decode_string),
    "NS": _set_of(decode_number),
    "BS": _set_of(decode_binary),
}
_KINESIS_DECODERS = _DECODERS | {"B": _unwrap_binary, "BS": _set_of(_unwrap_binary)}
