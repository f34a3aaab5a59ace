"""Finds records inside whatever AWS services have wrapped them in, one within another."""

import binascii
import codecs
import gzip
import io
import reprlib
import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec import Raw
from msgspec.json import Decoder, encode

from blizzard.wire.dynamodb.aggregation import AGGREGATE_MAGIC, split_aggregate
from blizzard.wire.dynamodb.errors import MalformedRecord
from blizzard.wire.dynamodb.limits import RECORD_SIZE_MAX, TOO_LARGE, WRAPPERS_MAX
from blizzard.wire.dynamodb.parsing import parse, parse_values

# The members that lead to records, in the order looked for. Each may hold JSON, JSON as text, or
# base64: services differ, and Pipes decodes some on the way.
_CONTENTS = (
    "Records",  # Lambda's events from DynamoDB, Kinesis, SQS and SNS; GetRecords
    "records",  # Firehose; Lambda's events from MSK and Kafka
    "kinesis",
    "data",  # Kinesis, Firehose, Amazon MQ, CloudWatch Logs
    "Data",
    "rawData",  # What Firehose failed to deliver
    "kafkaRecordValue",  # Firehose, from MSK
    "detail",  # EventBridge
    "Entries",  # PutEvents
    "Detail",
    "Sns",
    "Message",
    "Messages",  # ReceiveMessage
    "Body",
    "body",  # SQS, API Gateway, function URLs
    "requestPayload",  # Lambda's destinations
    "payload",  # A failed batch, as Lambda keeps it in S3
    "Payload",  # A function's result, in Step Functions
    "input",  # An execution of Step Functions
    "messages",  # ActiveMQ
    "rmqMessagesByQueue",
    "awslogs",
    "logEvents",
    "message",
    "value",  # MSK and Kafka
)
# As objects, these have a list for each partition or queue.
_GROUPED = ("records", "rmqMessagesByQueue")
_BATCH_POINTERS = frozenset({"DDBStreamBatchInfo", "KinesisBatchInfo", "KafkaBatchInfo"})
_KINESIS_PATHS = (("kinesis", "data"), ("data",), ("Data",))
_GZIP_MAGIC = b"\x1f\x8b"
_NULL = Raw(b"null")

_VALUES = Decoder(Raw)
_OUTLINE: Decoder[dict[str, Raw] | list[Raw]] = Decoder(dict[str, Raw] | list[Raw])
_LIST = Decoder(list[Raw])
_GROUPS = Decoder(dict[str, Raw])
_STRING = Decoder(str)


class Found(NamedTuple):
    """A record, or with `error` a part that holds none. Either is a JSON value."""

    text: bytes | Raw
    path: tuple[str, ...] = ()
    """The members that led to it."""
    error: MalformedRecord | None = None
    is_item: bool = False
    """Whether it is an `Item`, which says what the table held rather than what changed."""
    kinesis_record: Raw | None = None
    """The Kinesis record that it was directly in, if it was alone there."""

    def locate(self, error: MalformedRecord) -> MalformedRecord:
        """The error, with the way to where it lies."""
        if self.path in ((), ("Records",)):
            return error
        return MalformedRecord(f"in {'.'.join(self.path)}: {error}")


class _PastLimit(MalformedRecord):
    """Refuses the whole message, so that the rest of it costs nothing."""


def find_records(text: bytes | str) -> Iterator[Found]:
    """Every record in a message, in order. It raises only if no part can be told from another."""
    return _Search().in_bytes(text.encode() if isinstance(text, str) else text, (), 0)


class _Search:
    def __init__(self) -> None:
        self._room = RECORD_SIZE_MAX
        """How much more may come out of gzip, in the whole message."""

    def in_bytes(self, data: bytes, path: tuple[str, ...], depth: int) -> Iterator[Found]:
        _check_depth(depth)
        if data.startswith(_GZIP_MAGIC):
            yield from self.in_bytes(self._inflate(data), path, depth + 1)
        elif data.startswith(AGGREGATE_MAGIC):
            for part in split_aggregate(data):
                try:
                    yield from list(self.in_bytes(part, path, depth + 1))
                except _PastLimit:
                    raise
                except MalformedRecord as error:
                    yield Found(encode({"data": part}), path, error)
        else:
            for value in parse_values(_VALUES, data.removeprefix(codecs.BOM_UTF8)):
                yield from self._in_value(value, path, depth)

    def _in_member(self, value: Raw, path: tuple[str, ...], depth: int) -> list[Found]:
        """A bad member of a list does not spoil the others."""
        try:
            return list(self._in_value(value, path, depth))
        except _PastLimit:
            raise
        except MalformedRecord as error:
            return [Found(value, path, error)]

    def _in_value(self, value: Raw, path: tuple[str, ...], depth: int) -> Iterator[Found]:
        _check_depth(depth)
        outline = parse(_OUTLINE.decode, value)
        if isinstance(outline, list):
            for member in outline:
                yield from self._in_member(member, path, depth + 1)
        elif _has(outline, "dynamodb"):
            yield Found(value, path)
        elif _has(outline, "Item") or (_has(outline, "Keys") and _has(outline, "Metadata")):
            yield Found(value, path, is_item=_has(outline, "Item"))
        elif _has(outline, "Items") and _first_byte(outline["Items"]) == b"[":
            for item in parse(_LIST.decode, outline["Items"]):
                yield Found(b'{"Item":%b}' % bytes(item), path, is_item=True)
        elif name := next((name for name in _CONTENTS if _has(outline, name)), None):
            if outline.get("messageType") != Raw(b'"CONTROL_MESSAGE"'):  # CloudWatch Logs' probe
                yield from self._in_wrapper(value, name, outline[name], path, depth + 1)
        elif not {"topic", "partition", "offset"} <= outline.keys():  # A Kafka tombstone
            yield Found(value, path, _no_record(outline))

    def _in_wrapper(
        self, wrapper: Raw, name: str, content: Raw, path: tuple[str, ...], depth: int
    ) -> list[Found]:
        inner = (*path, name)
        first = _first_byte(content)
        found: list[Found] = []
        try:
            if first == b'"':
                found += self.in_bytes(_as_bytes(parse(_STRING.decode, content)), inner, depth)
            elif first == b"{" and name in _GROUPED:
                for group in parse(_GROUPS.decode, content).values():
                    found += self._in_value(group, inner, depth)
            else:
                found += self._in_value(content, inner, depth)
        except _PastLimit:
            raise
        except MalformedRecord as error:
            return [Found(wrapper, inner, error)]
        if len(found) == 1 and found[0].error and first != b"[":
            # With nothing to save, it is set aside with all that tells where it came from.
            return [found[0]._replace(text=wrapper)]
        if len(found) == 1 and found[0].path[len(path) :] in _KINESIS_PATHS:
            return [found[0]._replace(kinesis_record=wrapper)]
        return found

    def _inflate(self, data: bytes) -> bytes:
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(data)).read(self._room + 1)
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise MalformedRecord(f"its gzip is damaged ({error})") from None
        self._room -= len(content)
        if self._room < 0:
            raise _PastLimit(f"unzipped, it is {TOO_LARGE}")
        return content


def _has(outline: Mapping[str, Raw], name: str) -> bool:
    return name in outline and outline[name] != _NULL


def _first_byte(value: Raw) -> bytes:
    return bytes(memoryview(value)[:1])


def _as_bytes(text: str) -> bytes:
    if text.lstrip("\ufeff \t\r\n").startswith(("{", "[")):
        return text.encode()
    try:
        return binascii.a2b_base64("".join(text.split()), strict_mode=True)
    except ValueError:
        raise MalformedRecord(f"{reprlib.repr(text)} is neither JSON nor base64") from None


def _check_depth(depth: int) -> None:
    if depth > WRAPPERS_MAX:
        raise _PastLimit(f"it is wrapped deeper than the limit of {WRAPPERS_MAX} levels")


def _no_record(outline: Mapping[str, Raw]) -> MalformedRecord:
    if not _BATCH_POINTERS.isdisjoint(outline):
        return MalformedRecord(
            "Lambda's report of a failed batch says only where its records were; read them from "
            "the stream, or make the on-failure destination an S3 bucket, which gets them"
        )
    return MalformedRecord(
        'there is no "dynamodb" member; expected a DynamoDB Streams or Kinesis record, an AWS '
        "event or message that holds some, a line from a data file of an S3 export, or the "
        "output of a Scan"
    )
