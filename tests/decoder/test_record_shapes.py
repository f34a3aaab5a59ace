"""Each form in which AWS and its SDKs write change records, from a file to rows and a table."""

import base64
import codecs
import gzip
import json
from contextlib import closing
from decimal import Decimal

import pytest

from blizzard.actors.decoder.config.loading import load_config
from blizzard.actors.decoder.files import read_changes
from blizzard.actors.decoder.rows.layout import RowLayout, encode_json
from blizzard.actors.decoder.sinks.sqlite import SqliteSink

from .samples import parse_exactly, record, select_all

LAYOUT = RowLayout("ts", "gone")
ARN = "arn:aws:dynamodb:ap-south-2:444455556666:table/Ferries/stream/2025-02-03T04:05:06.007"
SECOND = 1_750_000_000
MS = SECOND * 1000


def streams(key="a", event="MODIFY", *, view="NEW_AND_OLD_IMAGES", **body):
    """A record with every member that DynamoDB Streams gives it."""
    return record(key, event, SizeBytes=31, StreamViewType=view, **body) | {
        "eventID": "7e" * 16,
        "eventVersion": "1.1",
        "eventSource": "aws:dynamodb",
        "awsRegion": "ap-south-2",
        "eventSourceARN": ARN,
    }


def kinesis(key="a", event="MODIFY", **body):
    """A record as DynamoDB writes it to Kinesis, where it has no sequence number."""
    return record(key, event, SizeBytes=31, **body) | {
        "eventID": "00000000-1111-2222-3333-444444444444",
        "eventSource": "aws:dynamodb",
        "awsRegion": "ap-south-2",
        "userIdentity": None,
        "recordFormat": "application/json",
        "tableName": "Ferries",
    }


def seats(count):
    return {"seats": {"N": str(count)}}


def row(key="a", ts=None, gone=False, **attributes):
    return {"id": key, **attributes, "ts": ts, "gone": gone}


def in_base64(text):
    return base64.b64encode(text.encode()).decode()


def lines(documents):
    return "".join(json.dumps(each) + "\n" for each in documents)


@pytest.fixture
def decode(tmp_path):
    """Give the rows of some input, and the table that it leaves."""

    def decode(content, key_names=()):
        content = content if isinstance(content, str | bytes) else lines(content)
        content = content if isinstance(content, bytes) else content.encode()
        source, database = tmp_path / "input", tmp_path / "table.sqlite"
        source.write_bytes(content)
        changes = list(read_changes([source]))
        if not content.startswith(b"\x1f\x8b"):
            # A message is not read as a file is, and must give the same changes.
            assert load_config(None).decode(content) == changes
        with closing(SqliteSink(database, "items", LAYOUT, key_names)) as sink:
            sink.add(changes)
            sink.flush()
        rows = [parse_exactly(encode_json(LAYOUT.row(change))) for change in changes]
        return rows, select_all(database, "items")

    return decode


def in_lambda_kinesis_event(records):
    wrapped = [
        {
            "eventName": "aws:kinesis:record",
            "eventSource": "aws:kinesis",
            "eventSourceARN": "arn:aws:kinesis:ap-south-2:444455556666:stream/crossings",
            "kinesis": {
                "partitionKey": "C0" * 16,
                "sequenceNumber": str(10**55 + number),
                "approximateArrivalTimestamp": SECOND + 99.5,
                "data": in_base64(json.dumps(each)),
            },
        }
        for number, each in enumerate(records)
    ]
    return json.dumps({"Records": wrapped})


WINDOW = {
    "window": {"start": "2025-06-15T15:00:00Z", "end": "2025-06-15T15:10:00Z"},
    "state": {"crossings": "3"},
    "shardId": "shardId-7",
    "eventSourceARN": ARN,
    "isFinalInvokeForWindow": True,
    "isWindowTerminatedEarly": False,
}
WRAPPERS = {
    "lines": lines,
    "pretty": lambda records: "\n".join(json.dumps(each, indent=2) for each in records),
    "firehose": lambda records: "".join(map(json.dumps, records)),
    "array": json.dumps,
    "lambda": lambda records: json.dumps({"Records": records}),
    "lambda-bom": lambda records: codecs.BOM_UTF8 + json.dumps({"Records": records}).encode(),
    "lambda-window": lambda records: json.dumps({"Records": records} | WINDOW, indent=2),
    "lambda-kinesis": in_lambda_kinesis_event,
    "get-records": lambda records: json.dumps({"Records": records, "NextShardIterator": "next"}),
    "gzip": lambda records: gzip.compress(lines(records).encode()),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("make", [streams, kinesis])
def test_every_wrapper_gives_the_same_rows_and_table(decode, make, wrapper):
    sign = '{"deck":1}{"deck":2}'
    records = [
        make("a", "INSERT", time=MS, image=seats(40)),
        make("b", "INSERT", time=MS + 1, image=seats(12)),
        make("a", time=MS + 2, image=seats(38) | {"sign": {"S": sign}}, OldImage=seats(40)),
        make("b", "REMOVE", time=MS + 3, image=seats(12)),
    ]
    rows, table = decode(WRAPPERS[wrapper](records))
    last = row("a", MS + 2, seats=38, sign=sign)
    assert rows == [
        row("a", MS, seats=40),
        row("b", MS + 1, seats=12),
        last,
        row("b", MS + 3, True, seats=12),
    ]
    assert table == [last]


def test_an_event_longer_than_one_read_keeps_every_record(decode):
    records = [streams(sequence="500", image=seats(count)) for count in range(400)]
    rows, table = decode(json.dumps({"Records": records}, indent=2))
    assert rows == [row(seats=count) for count in range(400)]
    assert table == [row(seats=399)]


@pytest.mark.parametrize(
    ("written", "precision", "expected"),
    [
        ("1750000000", None, MS),
        ("1750000000.0", None, MS),
        ("1.75E9", None, MS),
        ("1.750000000042E9", None, MS + 42),
        ("1.750000000042987654E9", None, MS + 42),
        ("1750000000042", None, MS + 42),
        ("1750000000042", "MILLISECOND", MS + 42),
        ("1750000000042987", "MICROSECOND", MS + 42),
        ('"2025-06-15T15:06:40.042Z"', None, MS + 42),
        ('"2025-06-15T08:06:40-07:00"', None, MS),
    ],
)
def test_every_form_of_time_gives_milliseconds(decode, written, precision, expected):
    text = json.dumps(streams(time="TIME", ApproximateCreationDateTimePrecision=precision))
    assert decode(text.replace('"TIME"', written)) == ([row(ts=expected)], [row(ts=expected)])


# The tagged value, the value in a row, and the cell in SQLite.
ATTRIBUTES = {
    "text": ({"S": "Tórshavn"}, "Tórshavn", "Tórshavn"),
    "empty_text": ({"S": ""}, "", ""),
    "json_text": ({"S": '{"N": "1"}'}, '{"N": "1"}', '{"N": "1"}'),
    "zero": ({"N": "0"}, 0, 0),
    "round": ({"N": "86000"}, 86000, 86000),
    "unquoted": ({"N": 64}, 64, 64),
    "fraction": ({"N": "-6.250"}, Decimal("-6.25"), -6.25),
    "huge": ({"N": "31" + "0" * 44}, 31 * 10**44, "31" + "0" * 44),
    "precise": ({"N": "0." + "7" * 38}, Decimal("0." + "7" * 38), "0." + "7" * 38),
    "binary": ({"B": "+/8B"}, "+/8B", "+/8B"),
    "empty_binary": ({"B": ""}, "", ""),
    "yes": ({"BOOL": True}, True, 1),
    "no": ({"BOOL": False}, False, 0),
    "null": ({"NULL": True}, None, None),
    "null_as_false": ({"NULL": False}, None, None),
    "texts": ({"SS": ["stern", "bow"]}, ["stern", "bow"], '["stern","bow"]'),
    "numbers": (
        {"NS": ["3.0", "-0.5", "2" + "0" * 40]},
        [3, Decimal("-0.5"), 2 * 10**40],
        f"[3,-0.5,{2 * 10**40}]",
    ),
    "repeated_binaries": ({"BS": ["Bw==", "Bw=="]}, ["Bw==", "Bw=="], '["Bw==","Bw=="]'),
    **{f"empty_{tag}": ({tag: []}, [], "[]") for tag in ("SS", "NS", "BS", "L")},
    "empty_map": ({"M": {}}, {}, "{}"),
    "list": (
        {"L": [{"B": "Bw=="}, {"NS": ["4"]}, {"NULL": True}, {"L": []}, {"M": {}}]},
        ["Bw==", [4], None, [], {}],
        '["Bw==",[4],null,[],{}]',
    ),
    "map": (
        {"M": {"hull": {"M": {"marks": {"L": [{"M": {"seal": {"B": "Bw=="}}}]}}}}},
        {"hull": {"marks": [{"seal": "Bw=="}]}},
        '{"hull":{"marks":[{"seal":"Bw=="}]}}',
    ),
}


@pytest.mark.parametrize("shape", ["streams", "full export", "incremental export"])
def test_every_attribute_type_reaches_the_row_and_the_table(decode, shape):
    tagged, values, cells = ({name: each[n] for name, each in ATTRIBUTES.items()} for n in range(3))
    key = {"id": {"S": "a"}}
    document, ts = {
        "streams": (streams(image=key | tagged), None),
        "full export": ({"Item": key | tagged}, None),
        "incremental export": (incremental(key, MS * 1000, NewImage=key | tagged), MS),
    }[shape]
    rows, table = decode(json.dumps(document, indent=2), ["id"])
    assert rows == [row(ts=ts, **values)]
    # Equality alone would take 8.6E+4 for 86000, and 0 for false.
    assert [type(rows[0][name]) for name in values] == list(map(type, values.values()))
    assert table == [row(ts=ts, **cells)]


@pytest.mark.parametrize("wrapper", ["lines", "lambda-kinesis"])
def test_binary_from_kinesis_loses_its_second_encoding_at_any_depth(decode, wrapper):
    twice = in_base64("+/8B")
    image = {"seal": {"B": twice}, "hold": {"M": {"seals": {"BS": [twice]}}}}
    rows, table = decode(WRAPPERS[wrapper]([kinesis(image=image)]))
    assert rows == [row(seal="+/8B", hold={"seals": ["+/8B"]})]
    assert table == [row(seal="+/8B", hold='{"seals":["+/8B"]}')]


def test_view_types_may_differ_and_one_without_a_new_image_keeps_the_row(decode):
    rows, table = decode(
        [
            *(streams(key, "INSERT", view="NEW_IMAGE", image=seats(9)) for key in "abc"),
            streams("a", view="KEYS_ONLY"),
            streams("a", view="OLD_IMAGE", OldImage=seats(8)),
            streams("b", "REMOVE", view="KEYS_ONLY"),
            streams("c", "REMOVE", view="OLD_IMAGE", image=seats(9)),
        ]
    )
    assert rows[3:] == [row("a"), row("a"), row("b", gone=True), row("c", gone=True, seats=9)]
    assert table == [row("a", seats=9)]


@pytest.mark.parametrize(
    "members",
    [
        {"userIdentity": {"type": "Service", "principalId": "dynamodb.amazonaws.com"}},
        {"eventSourceARN": "not an ARN"},
        {"eventSourceARN": "arn:{{cloud}}:dynamodb:{{place}}:{{owner}}:table/{{name}}/stream/1"},
        {"eventSource": "elsewhere"},
    ],
    ids=["expiry", "no-arn", "template", "other-source"],
)
def test_members_beside_the_change_do_not_affect_it(decode, members):
    records = [streams("a", image=seats(1)), streams("b", "REMOVE", image=seats(2))]
    rows, table = decode([each | members for each in records])
    assert rows == [row("a", seats=1), row("b", gone=True, seats=2)]
    assert table == [row("a", seats=1)]


LONG = 10**27
# Changes to one key as (event, time, sequence number), and the index of the one that stands.
HISTORIES = {
    "modify-with-no-insert": ([("MODIFY", SECOND, "1")], 0),
    "remove-of-an-unseen-key": ([("REMOVE", SECOND, "1")], None),
    "no-times": ([("INSERT", None, "5"), ("MODIFY", None, "6"), ("REMOVE", None, "7")], None),
    "one-time-missing": ([("INSERT", SECOND, "5"), ("MODIFY", None, "6")], 1),
    "equal-times-go-by-arrival": ([("INSERT", MS, None), *[("MODIFY", MS, None)] * 2], 2),
    "equal-sequences-go-by-arrival": ([("INSERT", SECOND, "5")] * 2, 1),
    "sequences-are-integers": ([("MODIFY", SECOND, n) for n in ("95", "104", "95")], 1),
    "long-sequences": ([("MODIFY", SECOND, str(LONG + n)) for n in (1, 3, 3, 2)], 2),
    "sequence-is-not-a-number": ([("MODIFY", SECOND, "z"), ("MODIFY", SECOND, "y")], 1),
    "older-remove-has-higher-sequence": ([("MODIFY", SECOND + 1, "5"), ("REMOVE", SECOND, "6")], 0),
    "later-remove-has-lower-sequence": ([("INSERT", SECOND, "6"), ("REMOVE", MS + 1, "5")], None),
    "seconds-after-milliseconds": ([("INSERT", MS + 1, "5"), ("MODIFY", SECOND + 1, "5")], 1),
    "microseconds-decide": ([("MODIFY", MS * 1000 + n, None) for n in (700, 300)], 0),
    "late-update-after-remove": ([("REMOVE", MS + 1, None), ("MODIFY", MS, None)], None),
    "insert-after-remove": ([("REMOVE", MS, None), ("INSERT", MS + 1, None)], 1),
}


@pytest.mark.parametrize("name", HISTORIES)
def test_the_right_change_stands(decode, name):
    history, standing = HISTORIES[name]
    rows, table = decode(
        streams(event=event, time=time, sequence=sequence, image=seats(index))
        for index, (event, time, sequence) in enumerate(history)
    )
    assert [each["seats"] for each in rows] == list(range(len(history)))
    assert table == ([] if standing is None else [rows[standing]])


def berth(number):
    return {"id": {"S": "a"}, "berth": {"N": str(number)}}


def test_each_composite_key_has_its_own_order(decode):
    changes = [(1, "30", 5), (2, "10", 6), (1, "20", 7), (2, "20", 8)]
    _, table = decode(
        streams(Keys=berth(number), sequence=sequence, image=seats(count))
        for number, sequence, count in changes
    )
    table.sort(key=lambda each: each["berth"])
    assert table == [row(berth=1, seats=5), row(berth=2, seats=8)]


@pytest.mark.parametrize("wrapper", ["lines", "gzip"])
def test_full_export_fills_a_table_by_the_given_key(decode, wrapper):
    items = [{"Item": {"id": {"N": "700"}, **seats(20)}}, {"Item": {"id": {"N": "80"}}}]
    rows, table = decode(WRAPPERS[wrapper](items), ["id"])
    assert rows == [row(700, seats=20), row(80)]
    assert table == [row(80, seats=None), row(700, seats=20)]


def incremental(keys, micros, **images):
    return {"Metadata": {"WriteTimestampMicros": {"N": str(micros)}}, "Keys": keys, **images}


def test_incremental_export_deletes_where_there_is_no_new_image(decode):
    rows, table = decode(
        [
            incremental(berth(1), MS * 1000 + 999, NewImage=seats(5)),
            incremental(berth(2), MS * 1000 + 1000, NewImage=seats(7), OldImage=seats(6)),
            incremental(berth(1), MS * 1000 + 2500, OldImage=seats(5)),
            incremental(berth(3), MS * 1000 + 3001),
        ]
    )
    assert rows == [
        row(ts=MS, berth=1, seats=5),
        row(ts=MS + 1, berth=2, seats=7),
        row(ts=MS + 2, gone=True, berth=1, seats=5),
        row(ts=MS + 3, gone=True, berth=3),
    ]
    assert table == [row(ts=MS + 1, berth=2, seats=7)]
