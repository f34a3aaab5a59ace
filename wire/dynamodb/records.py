"""The shapes that change records come in: one record, a Lambda event, or an array of records."""

from decimal import Decimal, DecimalException
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from blizzard.wire.dynamodb.attributes import ItemDecoder
from blizzard.wire.dynamodb.changes import Change
from blizzard.wire.dynamodb.errors import MalformedRecord, NotJson
from blizzard.wire.dynamodb.times import decode_time_ns

_T = TypeVar("_T")


class _Body(Struct, rename="pascal", gc=False):
    keys: dict[str, Any]
    new_image: dict[str, Any] | None = None
    # Only a REMOVE needs it, and skipping it saves a third of the parsing.
    old_image: Raw = Raw(b"null")
    approximate_creation_date_time: Any = None
    approximate_creation_date_time_precision: str | None = None
    sequence_number: str | int | None = None


class _Record(Struct, rename="camel", gc=False):
    event_name: str | None = None
    dynamodb: _Body | None = None
    record_format: str | None = None


class _RecordOrEvent(_Record, gc=False):
    records: list[Raw] | None = msgspec.field(name="Records", default=None)


class _Event(Struct, gc=False):
    records: list[Raw] | None = msgspec.field(name="Records", default=None)


_DOCUMENT: msgspec.json.Decoder[_RecordOrEvent | list[Raw]] = msgspec.json.Decoder(
    _RecordOrEvent | list[Raw], float_hook=Decimal
)
_OUTLINE: msgspec.json.Decoder[_Event | list[Raw]] = msgspec.json.Decoder(_Event | list[Raw])
_RECORD = msgspec.json.Decoder(_Record, float_hook=Decimal)
_IMAGE: msgspec.json.Decoder[dict[str, Any] | None] = msgspec.json.Decoder(
    dict[str, Any] | None, float_hook=Decimal
)
_STREAMS_ITEMS = ItemDecoder(binary_encoded_twice=False)
_KINESIS_ITEMS = ItemDecoder(binary_encoded_twice=True)
_TOO_DEEP = "the record is nested far deeper than DynamoDB's 32 levels"


def decode_changes(document: bytes | str) -> list[Change]:
    """Decode every record in one JSON value, or raise `MalformedRecord`."""
    parsed = _parse(_DOCUMENT, document)
    if isinstance(parsed, list):
        return _decode_each(parsed)
    if parsed.records is not None:
        return _decode_each(parsed.records)
    return [_decode_record(parsed)]


def split_records(document: str) -> list[bytes]:
    """Return each record in one JSON value as a line of JSON, its numbers spelt as they were."""
    parsed = _parse(_OUTLINE, document)
    records = parsed if isinstance(parsed, list) else parsed.records
    if records is None:
        return [msgspec.json.format(document.encode(), indent=-1)]
    return [msgspec.json.format(bytes(record), indent=-1) for record in records]


def _parse(decoder: msgspec.json.Decoder[_T], document: bytes | str | Raw) -> _T:
    try:
        return decoder.decode(document)
    except msgspec.ValidationError as error:
        raise MalformedRecord(f"not a DynamoDB change record: {error}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise NotJson(f"not valid JSON: {error}") from None
    except DecimalException:
        raise MalformedRecord("a number's exponent is out of range") from None
    except RecursionError:
        raise MalformedRecord(_TOO_DEEP) from None


def _decode_each(records: list[Raw]) -> list[Change]:
    changes: list[Change] = []
    try:
        for record in records:
            changes.append(_decode_record(_parse(_RECORD, record)))
    except MalformedRecord as error:
        raise MalformedRecord(f"record {len(changes) + 1}: {error}") from None
    return changes


def _decode_record(record: _Record) -> Change:
    body = record.dynamodb
    if body is None:
        raise MalformedRecord(
            'there is no "dynamodb" member; expected a DynamoDB Streams record, '
            "or a Lambda event or an array that holds such records"
        )
    deleted = record.event_name == "REMOVE"
    if not deleted and record.event_name not in ("MODIFY", "INSERT"):
        found = "missing" if record.event_name is None else repr(record.event_name)
        raise MalformedRecord(f"eventName is {found}; it must be INSERT, MODIFY or REMOVE")
    if not body.keys:
        raise MalformedRecord("Keys is empty; it must hold the item's primary key")
    image = _parse(_IMAGE, body.old_image) if deleted else body.new_image
    items = _STREAMS_ITEMS if record.record_format is None else _KINESIS_ITEMS
    try:
        key = items.decode(body.keys)
        # The key comes first in the row, and stands even if a hand-made image contradicts it.
        item = {**key, **items.decode(image), **key} if image else key
    except RecursionError:
        raise MalformedRecord(_TOO_DEEP) from None
    time_ns = decode_time_ns(
        body.approximate_creation_date_time, body.approximate_creation_date_time_precision
    )
    sequence = None if body.sequence_number is None else str(body.sequence_number)
    return Change(key, item, deleted, image is not None, time_ns, sequence)
