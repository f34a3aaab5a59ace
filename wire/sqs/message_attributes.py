"""A message's attributes: their checks, their digest, and the headers that they travel as."""

import hashlib
import re
from collections.abc import Container, Mapping
from decimal import Decimal
from typing import NamedTuple

import msgspec

from blizzard.wire.sqs import limits
from blizzard.wire.sqs.errors import SqsError, invalid
from blizzard.wire.sqs.shapes import AttributeValue

# SQS keeps names that start with AWS. for itself, so these cannot clash with an attribute.
RESERVED_PREFIX = "AWS."
TYPES_HEADER = "AWS.DataTypes"
TRACE_HEADER = "AWS.TraceHeader"
GROUP_HEADER = "AWS.MessageGroupId"

_NAME = re.compile(r"(?!(?i:aws|amazon)\.|\.|.*\.\.)[A-Za-z0-9_.-]{1,256}(?<!\.)")
_TYPE = re.compile(r"(String|Number|Binary)(\.[^\x00-\x1f]{1,249})?")
_NUMBER = re.compile(r"[+-]?([0-9]{1,200}(\.[0-9]{0,200})?|\.[0-9]{1,200})([eE][+-]?[0-9]{1,3})?")
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_NUMBER_DIGITS_MAX = 38
_SMALLEST, _LARGEST = Decimal("1e-128"), Decimal("1e126")

Headers = dict[str, str | bytes]


class Attribute(NamedTuple):
    data_type: str
    value: str | bytes

    @property
    def raw(self) -> bytes:
        return self.value.encode() if isinstance(self.value, str) else self.value


Attributes = dict[str, Attribute]


def md5(data: bytes) -> str:
    return hashlib.md5(data, usedforsecurity=False).hexdigest()


def digest(attributes: Attributes) -> str:
    def sized(data: bytes) -> bytes:
        return len(data).to_bytes(4, "big") + data

    parts: list[bytes] = []
    for name, each in sorted(attributes.items()):
        transport = b"\1" if isinstance(each.value, str) else b"\2"
        parts += sized(name.encode()), sized(each.data_type.encode()), transport, sized(each.raw)
    return md5(b"".join(parts))


def size_of(attributes: Attributes) -> int:
    return sum(
        len(name) + len(each.data_type.encode()) + len(each.raw)
        for name, each in attributes.items()
    )


def check_characters(text: str) -> None:
    if forbidden := _FORBIDDEN.search(text):
        raise SqsError(
            "InvalidMessageContents",
            f"The character U+{ord(forbidden[0]):04X} is not allowed in a message; "
            "encode the data, as with base64.",
        )


def parse_attributes(
    given: Mapping[str, AttributeValue], count_max: int = limits.MESSAGE_ATTRIBUTES_MAX
) -> Attributes:
    if len(given) > count_max:
        raise invalid(f"A message has at most {count_max} attributes.")
    for name in given:
        if not _NAME.fullmatch(name):
            raise invalid(
                f"{name!r:.80} is not an attribute's name. Use up to 256 letters, digits, '-', "
                "'_' and single inner dots, and do not start with AWS. or Amazon."
            )
    return {name: _parse(name, value) for name, value in given.items()}


def parse_system_attributes(given: Mapping[str, AttributeValue]) -> Attributes:
    for name, value in given.items():
        if name != "AWSTraceHeader" or value.data_type != "String":
            raise invalid("The only system attribute that can be sent is AWSTraceHeader, a String.")
        if len(value.string_value or "") > limits.TRACE_HEADER_LENGTH_MAX:
            raise invalid(f"AWSTraceHeader is at most {limits.TRACE_HEADER_LENGTH_MAX} characters.")
    return {name: _parse(name, value) for name, value in given.items()}


def to_headers(attributes: Attributes, declared: Container[str] = ()) -> Headers:
    """A plain String or Binary has its type written only if it is among the `declared`."""
    headers = {name: each.value for name, each in attributes.items()}
    types = {
        name: each.data_type
        for name, each in attributes.items()
        if each.data_type != _plain_type(each.value) or name in declared
    }
    if types:
        headers[TYPES_HEADER] = msgspec.json.encode(types).decode()
    return headers


def declared_types(headers: Mapping[str, object]) -> dict[str, str]:
    try:
        return msgspec.json.decode(str(headers.get(TYPES_HEADER, "{}")), type=dict[str, str])
    except ValueError:
        return {}


def from_headers(headers: Mapping[str, object], wanted: list[str]) -> Attributes:
    """A header that SQS could not have carried is left out."""
    types = declared_types(headers)
    # As at Amazon, the dot is no part of the prefix: "Hel.*" matches "Hello".
    prefixes = tuple(
        "" if each in ("All", "*") else each.removesuffix(".*")
        for each in wanted
        if each in ("All", "*") or each.endswith(".*")
    )
    return {
        name: Attribute(types.get(name) or _plain_type(value), value)
        for name, value in headers.items()
        if isinstance(value, str | bytes)
        and value
        and (name in wanted or name.startswith(prefixes))
        and _NAME.fullmatch(name)
    }


def to_json(attributes: Attributes) -> dict[str, dict[str, str | bytes]]:
    return {
        name: {"DataType": data_type, f"{_plain_type(value)}Value": value}
        for name, (data_type, value) in attributes.items()
    }


def _plain_type(value: str | bytes) -> str:
    return "String" if isinstance(value, str) else "Binary"


def _parse(name: str, given: AttributeValue) -> Attribute:
    kind = _TYPE.fullmatch(given.data_type)
    if kind is None:
        raise invalid(
            f"The DataType of {name} must be String, Number or Binary, with an optional .suffix."
        )
    if given.string_list_values or given.binary_list_values:
        raise SqsError("UnsupportedOperation", f"The attribute {name} cannot have list values.")
    is_binary = kind[1] == "Binary"
    value = given.binary_value if is_binary else given.string_value
    if not value or (given.binary_value and given.string_value):
        field = "BinaryValue" if is_binary else "StringValue"
        raise invalid(f"The attribute {name} must have a {field} that is not empty, and no other.")
    if isinstance(value, str):
        check_characters(value)
        if kind[1] == "Number" and not is_number(value):
            raise invalid(
                f"The attribute {name} must be a number of up to {_NUMBER_DIGITS_MAX} digits, "
                f"from {_SMALLEST} to {_LARGEST} in size."
            )
    return Attribute(given.data_type, value)


def is_number(text: str) -> bool:
    match = _NUMBER.fullmatch(text)
    if match is None or len(match[1].replace(".", "").strip("0")) > _NUMBER_DIGITS_MAX:
        return False
    size = Decimal(text).copy_abs()
    return not size or _SMALLEST <= size <= _LARGEST
