"""The shapes that change records come in, as changes."""

import reprlib
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from blizzard.wire.dynamodb.attributes import strip_tags
from blizzard.wire.dynamodb.changes import Change
from blizzard.wire.dynamodb.errors import MalformedMember, MalformedRecord
from blizzard.wire.dynamodb.parsing import parse, parse_values
from blizzard.wire.dynamodb.times import (
    NS_PER_SECOND,
    NS_PER_US,
    SECONDS_BELOW,
    decode_time_ns,
    is_in_seconds,
)
from blizzard.wire.dynamodb.wrappers import Found, find_records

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
    data: bytes


class _Metadata(Struct, rename="pascal", gc=False):
    write_timestamp_micros: Any = None
    export_time_micros: Any = None
    """Not Amazon's: `split_records` adds it to an item, as a message has no manifest."""


class _Record(Struct, rename="camel", gc=False):
    """The members of every shape. Which of them are present tells the shapes apart."""

    event_name: str | None = None
    dynamodb: _Body | None = None
    event_source_arn: str | None = field(name="eventSourceARN", default=None)
    record_format: str | None = None
    table_name: str | None = None
    # The commonest wrapper, which is worth a way past the search for all of them.
    kinesis: _Kinesis | None = None
    # S3 exports: full, then incremental.
    item: dict[str, Any] | None = field(name="Item", default=None)
    metadata: _Metadata | None = field(name="Metadata", default=None)
    keys: dict[str, Any] | None = field(name="Keys", default=None)
    new_image: dict[str, Any] | None = field(name="NewImage", default=None)
    old_image: Raw = field(name="OldImage", default=_NO_IMAGE)
    # A Lambda event or a GetRecords response.
    records: list[Raw] | None = field(name="Records", default=None)


class _Outline(Struct, gc=False):
    dynamodb: Raw = _NO_IMAGE
    records: list[Raw] | None = field(name="Records", default=None)


_DOCUMENTS: Decoder[_Record | list[Raw]] = Decoder(_Record | list[Raw], float_hook=Decimal)
_OUTLINE = Decoder(_Outline)
_VALUES = Decoder(Raw)
_MEMBERS = Decoder(dict[str, Raw])
_TAGGED = Decoder(dict[str, Any], float_hook=Decimal)
_RECORD = Decoder(_Record, float_hook=Decimal)
_OBJECT: Decoder[dict[str, Any] | None] = Decoder(dict[str, Any] | None, float_hook=Decimal)


def decode_changes(text: bytes | str, as_of_ns: int | None = None) -> list[Change]:
    """Decode every record in a message, or raise `MalformedRecord`.

    `as_of_ns` is the time of those items of an export or a Scan that have none.
    """
    try:
        changes = _decode_plain(text)
    except MalformedRecord:
        changes = _decode_wrapped(text)
    if as_of_ns is not None:
        for change in changes:
            if change.exported and change.time_ns is None:
                change.time_ns = as_of_ns
    return changes


def split_records(text: bytes | str, as_of_ns: int | None = None) -> list[bytes]:
    """Return each record as a line of JSON, undecoded and with its numbers spelt as they were.

    A record that is alone in a Kinesis record stays in it. What holds no record is returned too.
    """
    if (plain := _plain_records(text)) is not None:
        return [parse(_on_one_line, record) for record in plain]
    return [parse(_on_one_line, _as_message(found, as_of_ns)) for found in find_records(text)]


def parse_records(text: bytes | str) -> list[dict[str, Any]]:
    """Return the records behind `decode_changes(text)` as plain JSON, their tags still on."""
    plain = _plain_records(text)
    records = (found.text for found in find_records(text)) if plain is None else plain
    return [parse(_TAGGED.decode, record) for record in records]


def _decode_plain(text: bytes | str) -> list[Change]:
    """In one pass, records that are bare, in a list or in a Lambda event. Others raise."""
    changes: list[Change] = []
    for document in parse_values(_DOCUMENTS, text):
        if isinstance(document, list):
            members = document
        elif document.records is None or _is_record(document):
            changes.append(_decode_record(document))
            continue
        else:
            members = document.records
        for member in members:
            record = parse(_RECORD.decode, member)
            if record.kinesis and not _is_record(record):
                record = parse(_RECORD.decode, record.kinesis.data)
            changes.append(_decode_record(record))
    return changes


def _is_record(record: _Record) -> bool:
    is_incremental = record.keys is not None and record.metadata is not None
    return record.dynamodb is not None or record.item is not None or is_incremental


def _decode_wrapped(text: bytes | str) -> list[Change]:
    records = list(find_records(text))
    changes: list[Change] = []
    for found in records:
        try:
            if found.error:
                raise found.error
            changes.append(_decode_record(parse(_RECORD.decode, found.text)))
        except MalformedRecord as error:
            cause = found.locate(error)
            raise cause if len(records) == 1 else MalformedMember(len(changes) + 1, cause) from None
    return changes


def _plain_records(text: bytes | str) -> list[Raw] | None:
    """The change records in `text`, if each is bare or directly in a Lambda event."""
    records = []
    try:
        for value in parse_values(_VALUES, text):
            outline = parse(_OUTLINE.decode, value)
            if outline.dynamodb != _NO_IMAGE:
                records.append(value)
            elif outline.records and all(map(_is_bare, outline.records)):
                records += outline.records
            else:
                return None
    except MalformedRecord:
        return None
    return records


def _is_bare(value: Raw) -> bool:
    return parse(_OUTLINE.decode, value).dynamodb != _NO_IMAGE


def _as_message(found: Found, as_of_ns: int | None) -> bytes | Raw:
    if as_of_ns is None or not found.is_item:
        return found.kinesis_record or found.text
    metadata = {"ExportTimeMicros": {"N": str(as_of_ns // NS_PER_US)}}
    return msgspec.json.encode({"Metadata": metadata, **parse(_MEMBERS.decode, found.text)})


def _on_one_line(record: bytes | Raw) -> bytes:
    # From Python 3.14 the stack's size bounds nesting, so what was skipped may be too deep here.
    return msgspec.json.format(bytes(record), indent=-1)


def _decode_record(record: _Record) -> Change:
    body = record.dynamodb
    if body is None:
        return _decode_other_shape(record)
    event_name = record.event_name
    if event_name == "MODIFY" or event_name == "INSERT":
        deleted, image = False, body.new_image
    elif event_name == "REMOVE":
        deleted, image = True, parse(_OBJECT.decode, body.old_image)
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
    written = body.approximate_creation_date_time
    precision = body.approximate_creation_date_time_precision
    if type(written) is int and precision is None and 0 <= written < SECONDS_BELOW:
        time_ns: int | None = written * NS_PER_SECOND
        in_seconds = True
    else:
        time_ns = decode_time_ns(written, precision)
        in_seconds = precision is None and is_in_seconds(written, time_ns)
    sequence = body.sequence_number
    if isinstance(sequence, int):
        sequence = str(sequence)
    table, arn = record.table_name, record.event_source_arn
    has_image = image is not None
    return Change(key, item, deleted, has_image, time_ns, sequence, table, arn, False, in_seconds)


def _decode_other_shape(record: _Record) -> Change:
    meta = record.metadata
    if record.item is not None:
        time_ns = None if meta is None else _micros_ns(meta.export_time_micros, "ExportTimeMicros")
        return Change({}, strip_tags(record.item, False), False, True, time_ns, None, exported=True)
    if record.keys is not None and meta is not None:
        return _decode_incremental_export(record, record.keys, meta)
    raise MalformedRecord('there is no "dynamodb" member')


def _decode_incremental_export(record: _Record, keys: dict[str, Any], meta: _Metadata) -> Change:
    image = record.new_image
    if deleted := image is None:
        image = parse(_OBJECT.decode, record.old_image)
    time_ns = _micros_ns(meta.write_timestamp_micros, "WriteTimestampMicros")
    if not keys:
        raise MalformedRecord("Keys is empty; it must hold the item's primary key")
    key = strip_tags(keys, False)
    item = {**key, **strip_tags(image or {}, False), **key}
    return Change(key, item, deleted, image is not None, time_ns, None)


def _micros_ns(value: object, member: str) -> int | None:
    if isinstance(value, dict) and "N" in value:
        value = value["N"]
    return decode_time_ns(value, "MICROSECOND", member)
