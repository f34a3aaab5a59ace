"""The shapes that change records come in, and the wrappers that hold several."""

import binascii
import reprlib
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal, DecimalException
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from blizzard.wire.dynamodb.attributes import strip_tags
from blizzard.wire.dynamodb.changes import Change
from blizzard.wire.dynamodb.errors import MalformedMember, MalformedRecord, NotJson
from blizzard.wire.dynamodb.limits import RECORD_SIZE_MAX, TOO_DEEP, TOO_LARGE
from blizzard.wire.dynamodb.times import decode_time_ns

_T = TypeVar("_T")
_Json = bytes | str | Raw
_NO_IMAGE = Raw(b"null")


class _Body(Struct, rename="pascal", gc=False):
    keys: dict[str, Any]
    new_image: dict[str, Any] | None = None
    # Only a deletion needs it, and skipping it saves a third of the parsing.
    old_image: Raw = _NO_IMAGE
    approximate_creation_date_time: Any = None
    approximate_creation_date_time_precision: str | None = None
    sequence_number: str | int | None = None


class _Kinesis(Struct, gc=False):
    data: str


class _Metadata(Struct, rename="pascal", gc=False):
    write_timestamp_micros: Any = None


class _Record(Struct, rename="camel", gc=False):
    """The members of every shape. Which of them are present tells the shapes apart."""

    event_name: str | None = None
    dynamodb: _Body | None = None
    event_source_arn: str | None = field(name="eventSourceARN", default=None)
    record_format: str | None = None
    table_name: str | None = None
    # A Kinesis record, as Lambda, EventBridge Pipes and GetRecords each wrap it.
    kinesis: _Kinesis | None = None
    piped_data: Any = field(name="data", default=None)
    fetched_data: Any = field(name="Data", default=None)
    # S3 exports: full, then incremental.
    item: dict[str, Any] | None = field(name="Item", default=None)
    metadata: _Metadata | None = field(name="Metadata", default=None)
    keys: dict[str, Any] | None = field(name="Keys", default=None)
    new_image: dict[str, Any] | None = field(name="NewImage", default=None)
    old_image: Raw = field(name="OldImage", default=_NO_IMAGE)
    # A Lambda event or a GetRecords response.
    records: list[Raw] | None = field(name="Records", default=None)


class _Event(Struct, gc=False):
    records: list[Raw] | None = field(name="Records", default=None)


_DOCUMENTS: Decoder[_Record | list[Raw]] = Decoder(_Record | list[Raw], float_hook=Decimal)
_OUTLINE: Decoder[_Event | list[Raw]] = Decoder(_Event | list[Raw])
_VALUES = Decoder(Raw)
_RECORD = Decoder(_Record, float_hook=Decimal)
_OBJECT: Decoder[dict[str, Any] | None] = Decoder(dict[str, Any] | None, float_hook=Decimal)


def decode_changes(text: bytes | str) -> list[Change]:
    """Decode every record in one or more JSON values, or raise `MalformedRecord`."""
    documents = _parse_values(_DOCUMENTS, text)
    changes: list[Change] = []
    is_alone = len(documents) == 1
    try:
        for document in documents:
            if isinstance(document, list):
                members = document
            elif document.records is None:
                changes.append(_decode_record(document))
                continue
            else:
                members = document.records
            is_alone = False
            for member in members:
                changes.append(_decode_record(_parse(_RECORD.decode, member)))
    except MalformedRecord as error:
        raise error if is_alone else MalformedMember(len(changes) + 1, error) from None
    return changes


def split_records(text: bytes | str) -> list[bytes]:
    """Return each record as a line of JSON, undecoded and with its numbers spelt as they were."""
    return [_parse(_on_one_line, record) for record in _raw_records(text)]


def parse_records(text: bytes | str) -> list[dict[str, Any]]:
    """Return the records behind `decode_changes(text)` as plain JSON, their tags still on."""
    records = []
    for raw in _raw_records(text):
        record = _parse(_RECORD.decode, raw)
        payload = None if record.dynamodb else _kinesis_payload(record)
        parsed = _parse(_OBJECT.decode, payload or raw)
        records.append(parsed or {})
    return records


def _on_one_line(record: Raw) -> bytes:
    # From Python 3.14 the stack's size bounds nesting, so what was skipped may be too deep here.
    return msgspec.json.format(bytes(record), indent=-1)


def _raw_records(text: bytes | str) -> Iterator[Raw]:
    for value in _parse_values(_VALUES, text):
        outline = _parse(_OUTLINE.decode, value)
        members = outline if isinstance(outline, list) else outline.records
        yield from [value] if members is None else members


def _parse_values(decoder: Decoder[_T], text: bytes | str) -> Sequence[_T]:
    if len(text) > RECORD_SIZE_MAX:
        raise MalformedRecord(f"it is {TOO_LARGE}")
    values = _parse(decoder.decode_lines, text)
    if not values:
        raise NotJson("not valid JSON: it is empty")
    return values


def _parse(decode: Callable[[Any], _T], text: _Json) -> _T:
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


def _decode_record(record: _Record) -> Change:
    body = record.dynamodb
    if body is None:
        return _decode_other_shape(record)
    event_name = record.event_name
    if event_name == "MODIFY" or event_name == "INSERT":
        deleted, image = False, body.new_image
    elif event_name == "REMOVE":
        deleted, image = True, _parse(_OBJECT.decode, body.old_image)
    else:
        found = "missing" if event_name is None else reprlib.repr(event_name)
        raise MalformedRecord(f"eventName is {found}; it must be INSERT, MODIFY or REMOVE")
    if not body.keys:
        raise MalformedRecord("Keys is empty; it must hold the item's primary key")
    binary_encoded_twice = record.record_format is not None
    item = key = strip_tags(body.keys, binary_encoded_twice)
    if image:
        # The key comes first in the row, and stands even if a hand-made image contradicts it.
        item = {**key, **strip_tags(image, binary_encoded_twice), **key}
    time_ns = decode_time_ns(
        body.approximate_creation_date_time, body.approximate_creation_date_time_precision
    )
    sequence = body.sequence_number
    if isinstance(sequence, int):
        sequence = str(sequence)
    table, arn = record.table_name, record.event_source_arn
    return Change(key, item, deleted, image is not None, time_ns, sequence, table, arn)


def _decode_other_shape(record: _Record) -> Change:
    if record.item is not None:
        return Change({}, strip_tags(record.item, False), False, True, None, None, exported=True)
    if record.keys is not None and record.metadata is not None:
        return _decode_incremental_export(record, record.keys, record.metadata)
    payload = _kinesis_payload(record)
    if payload is None:
        raise MalformedRecord(
            'there is no "dynamodb" member; expected a DynamoDB Streams or Kinesis record, '
            "a Lambda event or an array of them, or a line from a data file of an S3 export"
        )
    try:
        inner = _parse(_RECORD.decode, payload)
        if inner.dynamodb is None:
            raise MalformedRecord('there is no "dynamodb" member')
        return _decode_record(inner)
    except MalformedRecord as error:
        raise MalformedRecord(f"in the Kinesis data: {error}") from None


def _decode_incremental_export(record: _Record, keys: dict[str, Any], meta: _Metadata) -> Change:
    image = record.new_image
    if deleted := image is None:
        image = _parse(_OBJECT.decode, record.old_image)
    written = meta.write_timestamp_micros
    if isinstance(written, dict) and "N" in written:
        written = written["N"]
    time_ns = decode_time_ns(written, "MICROSECOND", "WriteTimestampMicros")
    if not keys:
        raise MalformedRecord("Keys is empty; it must hold the item's primary key")
    key = strip_tags(keys, False)
    item = {**key, **strip_tags(image or {}, False), **key}
    return Change(key, item, deleted, image is not None, time_ns, None)


def _kinesis_payload(record: _Record) -> bytes | None:
    if record.item is not None or record.keys is not None:
        return None
    data = record.kinesis.data if record.kinesis else record.fetched_data or record.piped_data
    if not isinstance(data, str):
        return None
    try:
        return binascii.a2b_base64(data, strict_mode=True)
    except ValueError:
        raise MalformedRecord(f"the Kinesis data {reprlib.repr(data)} is not base64") from None
