"""Change records as AWS services wrap them, one service within another."""

import base64
import gzip
import hashlib
import json
from contextlib import suppress
from functools import partial, reduce

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blizzard.actors.decoder.files import read_change_records, read_changes
from blizzard.wire.dynamodb.errors import MalformedRecord
from blizzard.wire.dynamodb.records import decode_changes, parse_records, split_records

from .samples import record

RECORDS = [record(key, time=time, image={"n": {"N": "1.5"}}) for time, key in enumerate("abc")]
MAGIC = bytes.fromhex("f3899ac2")


def dump(value):
    return json.dumps(value).encode()


def b64(data):
    return base64.b64encode(data).decode()


def sized(number, data):
    size, prefix = len(data), bytearray([number << 3 | 2])
    while size >= 0x80:
        prefix.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*prefix, size]) + data


def sealed(message):
    return MAGIC + message + hashlib.md5(message).digest()


def aggregate(parts):
    records = (sized(3, b"\x08\x00" + sized(3, part)) for part in parts)
    return sealed(sized(1, b"partition key") + b"".join(records))


def listed(name, wrap):
    return lambda parts: dump({name: [wrap(part) for part in parts]})


def each(wrap):
    return lambda parts: b"\n".join(dump(wrap(part)) for part in parts)


def kafka(parts):
    place = {"topic": "ferries", "partition": 0, "offset": 7, "key": "YQ=="}
    return [place, *(place | {"value": b64(part)} for part in parts)]


def logs(parts):
    events = [{"id": "1", "timestamp": 9, "message": part.decode()} for part in parts]
    return gzip.compress(dump({"messageType": "DATA_MESSAGE", "logEvents": events}))


# Each turns the JSON of some messages into the JSON of one.
SERVICES = {
    "kinesis": listed("Records", lambda part: {"kinesis": {"data": b64(part)}}),
    "aggregated": lambda parts: dump({"Records": [{"Data": b64(aggregate(parts))}]}),
    "firehose": listed("records", lambda part: {"recordId": "1", "data": b64(part)}),
    "firehose from msk": listed("records", lambda part: {"kafkaRecordValue": b64(part)}),
    "firehose failure": each(lambda part: {"errorCode": "Lambda.Timeout", "rawData": b64(part)}),
    "eventbridge": each(lambda part: {"time": "2025-01-01T00:00:00Z", "detail": as_one(part)}),
    "put events": listed("Entries", lambda part: {"Source": "ferries", "Detail": part.decode()}),
    "pipe from sqs": lambda parts: dump([{"body": part.decode()} for part in parts]),
    "pipe from kafka": lambda parts: dump(kafka(parts)),
    "sqs": listed("Records", lambda part: {"messageId": "1", "body": part.decode()}),
    "sqs, zipped": listed("Messages", lambda part: {"Body": b64(gzip.compress(part))}),
    "sns": listed("Records", lambda part: {"Sns": {"Subject": None, "Message": part.decode()}}),
    "sns notification": each(lambda part: {"Type": "Notification", "Message": part.decode()}),
    "destination": each(lambda part: {"requestPayload": as_one(part), "responsePayload": {}}),
    "failed batch": each(lambda part: {"DDBStreamBatchInfo": {}, "payload": part.decode()}),
    "msk": lambda parts: dump({"records": {"f-0": kafka(parts[:1]), "f-1": kafka(parts[1:])}}),
    "activemq": listed("messages", lambda part: {"data": b64(part)}),
    "rabbitmq": lambda parts: dump(
        {"rmqMessagesByQueue": {"ferries::/": [{"data": b64(part)} for part in parts]}}
    ),
    "logs": lambda parts: dump({"awslogs": {"data": b64(logs(parts))}}),
    "function url": each(lambda part: {"isBase64Encoded": True, "body": b64(part)}),
    "step functions": each(lambda part: {"input": dump({"Payload": as_one(part)}).decode()}),
}


def as_one(part):
    values = list(map(json.loads, part.splitlines()))
    return values if values[1:] else values[0]


def wrapped(names, parts):
    return reduce(lambda inner, name: [SERVICES[name](inner)], names, parts)[0]


def check(message):
    expected = decode_changes(dump(RECORDS))
    assert decode_changes(message) == expected
    assert decode_changes(b"\n".join(split_records(message))) == expected
    assert len(split_records(message)) == len(RECORDS)
    assert parse_records(message) == RECORDS


@pytest.mark.parametrize("inner", SERVICES)
def test_every_service_alone_and_within_every_other(tmp_path, inner):
    parts = list(map(dump, RECORDS))
    check(wrapped([inner], parts))
    for outer in SERVICES:
        check(wrapped([inner, outer], parts))
    path = tmp_path / "event.json"
    path.write_bytes(wrapped([inner, "sns notification", "sqs", "destination"], parts))
    assert list(read_changes([path])) == decode_changes(dump(RECORDS))
    assert decode_changes(b"".join(read_change_records([path]))) == decode_changes(dump(RECORDS))


def test_a_message_may_itself_be_an_aggregate_or_gzip():
    parts = list(map(dump, RECORDS))
    check(aggregate(parts))
    check(logs(parts))
    probe = {"messageType": "CONTROL_MESSAGE", "logEvents": [{"message": "CWL CONTROL MESSAGE"}]}
    assert decode_changes(gzip.compress(dump(probe))) == []


def test_a_record_alone_in_its_kinesis_record_is_enqueued_in_it():
    event = SERVICES["kinesis"](list(map(dump, RECORDS)))
    assert list(map(json.loads, split_records(event))) == json.loads(event)["Records"]


@pytest.mark.parametrize("service", ["sqs", "aggregated", "msk", "logs"])
def test_a_bad_part_is_split_from_the_good_ones(service):
    message = wrapped([service, "firehose"], [dump(RECORDS[0]), b"{oops", dump(RECORDS[1])])
    with pytest.raises(MalformedRecord, match=r"record 2: in records\.data\..*not valid JSON"):
        decode_changes(message)
    first, bad, last = split_records(message)
    assert [json.loads(first), json.loads(last)] == RECORDS[:2]
    with pytest.raises(MalformedRecord, match="not valid JSON"):
        decode_changes(bad)


@pytest.mark.parametrize(
    ("message", "complaint"),
    [
        (aggregate([b"{}"])[:-1], "aggregate is damaged: its checksum"),
        (sealed(b"\x1a\x7f{}"), "aggregate is damaged: a field"),
        (sealed(b"\xff" * 11), "aggregate is damaged: a number"),
        (gzip.compress(b"{}", mtime=0)[:-3], "gzip is damaged"),
        (dump({"Message": "Hello, there"}), "in Message: 'Hello, there' is neither JSON nor"),
        (dump({"body": '{"DDBStreamBatchInfo": {}}'}), "in body: .* only where its records were"),
        (dump({"detail": {"bucket": "b"}}), 'in detail: there is no "dynamodb" member'),
    ],
)
def test_a_wrapper_with_no_record_says_why(message, complaint):
    with pytest.raises(MalformedRecord, match=complaint):
        decode_changes(message)


@pytest.mark.parametrize("read", [decode_changes, split_records])
def test_depth_and_size_are_bounded_over_the_whole_message(read):
    assert len(read(wrapped(["eventbridge"] * 32, [dump(RECORDS[0])]))) == 1
    for deep in (
        wrapped(["eventbridge"] * 33, [dump(RECORDS[0])]),
        reduce(lambda data, _: gzip.compress(data), range(40), b"[]"),
    ):
        with pytest.raises(MalformedRecord, match="limit of 32 levels"):
            read(deep)
    megabyte = b64(gzip.compress(b"[]" + b" " * 2**20))
    with pytest.raises(MalformedRecord, match=r"unzipped, .* limit of 16 MiB"):
        read(dump([{"data": megabyte}] * 1000))


NAMES = ["Records", "records", "data", "detail", "Items", "Item", "Keys", "Metadata", "dynamodb"]
JUNK = st.recursive(
    st.sampled_from([None, 1, "", "{", "e30=", "é", RECORDS[0], RECORDS[0]["dynamodb"]]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(NAMES), inner, max_size=3)
        | inner.map(json.dumps)
    ),
    max_leaves=6,
)


@settings(max_examples=150)
@given(JUNK)
def test_no_json_escapes_as_another_error(value):
    for read in (decode_changes, parse_records, partial(split_records, as_of_ns=1)):
        with suppress(MalformedRecord):
            read(dump(value))
