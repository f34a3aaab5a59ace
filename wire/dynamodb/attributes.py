"""DynamoDB's ten tagged attribute types, as plain values."""

import binascii
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeAlias

from blizzard.wire.dynamodb.errors import MalformedAttribute
from blizzard.wire.dynamodb.limits import NESTING_MAX, TOO_DEEP
from blizzard.wire.dynamodb.numbers import decode_number

Value: TypeAlias = "str | int | Decimal | bool | list[Value] | dict[str, Value] | None"
Item: TypeAlias = dict[str, Value]

_TAGS = "S, N, B, BOOL, NULL, SS, NS, BS, L, M"


def decode_item(attributes: dict[str, Any], binary_encoded_twice: bool, depth: int = 1) -> Item:
    """Strip the tags from an image, a key or an M. It is changed in place, which saves a copy.

    Binary values come out as base64 of the stored bytes.
    """
    try:
        for name, tagged in attributes.items():
            # The commonest types are handled here, as a call per attribute is most of the cost.
            try:
                [tag] = tagged
                value = tagged[tag]
            except (TypeError, ValueError, LookupError):
                raise _not_tagged(tagged) from None
            if tag == "S" and type(value) is str:
                attributes[name] = value
            elif tag == "N":
                attributes[name] = decode_number(value)
            elif tag == "BOOL" and type(value) is bool:
                attributes[name] = value
            else:
                attributes[name] = _decode_value(tag, value, binary_encoded_twice, depth)
    except MalformedAttribute as error:
        error.path.insert(0, name)
        raise
    return attributes


def _decode_value(tag: Any, value: Any, twice: bool, depth: int) -> Value:
    if tag == "M":
        if type(value) is not dict:
            raise MalformedAttribute(value, "is not an object")
        if depth > NESTING_MAX:
            raise MalformedAttribute(tag, f"is {TOO_DEEP}")
        return decode_item(value, twice, depth + 1)
    if tag == "L":
        if depth > NESTING_MAX:
            raise MalformedAttribute(tag, f"is {TOO_DEEP}")
        return _decode_list(value, twice, depth + 1)
    decode = (_KINESIS_DECODERS if twice else _DECODERS).get(tag)
    if decode is None:
        raise _not_tagged({tag: value})
    return decode(value)


def _decode_list(members: object, twice: bool, depth: int) -> Value:
    if type(members) is not list:
        raise MalformedAttribute(members, "is not an array")
    values: list[Value] = []
    try:
        for tagged in members:
            try:
                [tag] = tagged
                value = tagged[tag]
            except (TypeError, ValueError, LookupError):
                raise _not_tagged(tagged) from None
            values.append(_decode_value(tag, value, twice, depth))
    except MalformedAttribute as error:
        error.path.insert(0, len(values))
        raise
    return values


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


def _decode_boolean(value: object) -> bool:
    if type(value) is not bool:
        raise MalformedAttribute(value, "is not true or false")
    return value


def _decode_null(value: object) -> None:
    # DynamoDB writes only true, but hand-made records have false with the same meaning.
    _decode_boolean(value)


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
    "BOOL": _decode_boolean,
    "NULL": _decode_null,
    "SS": _set_of(_decode_string),
    "NS": _set_of(decode_number),
    "BS": _set_of(decode_binary),
}
_KINESIS_DECODERS = _DECODERS | {"B": _unwrap_binary, "BS": _set_of(_unwrap_binary)}
