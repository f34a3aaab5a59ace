"""DynamoDB's ten tagged attribute types, as plain values."""

import binascii
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeAlias

from blizzard.wire.dynamodb.errors import MalformedAttribute
from blizzard.wire.dynamodb.numbers import decode_number

Value: TypeAlias = "str | int | Decimal | bool | list[Value] | dict[str, Value] | None"
Item: TypeAlias = dict[str, Value]


class ItemDecoder:
    """Decodes items. Binary values come out as base64 of the stored bytes."""

    def __init__(self, *, binary_encoded_twice: bool) -> None:
        binary = _unwrap_binary if binary_encoded_twice else _decode_binary
        self._decoders: dict[str, Callable[[Any], Value]] = {
            "S": _decode_string,
            "N": decode_number,
            "B": binary,
            "BOOL": _decode_boolean,
            "NULL": _decode_null,
            "SS": _array_of(_decode_string),
            "NS": _array_of(decode_number),
            "BS": _array_of(binary),
            "L": _array_of(self._decode_tagged),
            "M": self.decode,
        }

    def decode(self, attributes: object) -> Item:
        """Decode an object of tagged values: an image, a key or an M."""
        if type(attributes) is not dict:
            raise MalformedAttribute(attributes, "is not an object")
        decoders = self._decoders
        item: Item = {}
        try:
            for name, tagged in attributes.items():
                # This repeats `_decode_tagged`, as a call per attribute is most of the cost.
                try:
                    [tag] = tagged
                    value = tagged[tag]
                    if tag == "S" and type(value) is str:
                        item[name] = value
                        continue
                    decode = decoders[tag]
                except (TypeError, ValueError, LookupError):
                    raise self._not_tagged(tagged) from None
                item[name] = decode(value)
        except MalformedAttribute as error:
            error.path.insert(0, name)
            raise
        return item

    def _decode_tagged(self, tagged: Any) -> Value:
        try:
            [tag] = tagged
            decode, value = self._decoders[tag], tagged[tag]
        except (TypeError, ValueError, LookupError):
            raise self._not_tagged(tagged) from None
        return decode(value)

    def _not_tagged(self, value: object) -> MalformedAttribute:
        tags = ", ".join(self._decoders)
        return MalformedAttribute(value, f"is not an object with exactly one of the tags {tags}")


def _array_of(decode: Callable[[Any], Value]) -> Callable[[object], Value]:
    def decode_array(members: object) -> Value:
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

    return decode_array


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


def _decode_binary(value: object) -> str:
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
