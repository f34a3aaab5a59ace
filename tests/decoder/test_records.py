"""From a record's JSON to its row."""

import base64
import json
from contextlib import suppress
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blizzard.actors.decoder.rows.layout import RowLayout, encode_json
from blizzard.wire.dynamodb.errors import MalformedRecord
from blizzard.wire.dynamodb.records import decode_changes, split_records

from .samples import parse_exactly, record


def row_of(document):
    [change] = decode_changes(document if isinstance(document, str) else json.dumps(document))
    return RowLayout("ts", "gone").row(change)


def json_of(tagged):
    return encode_json(row_of(record(image={"x": tagged}))["x"]).decode()


@pytest.mark.parametrize(
    ("tagged", "expected"),
    [
        ({"S": ""}, '""'),
        ({"S": "007"}, '"007"'),
        ({"B": "AP8="}, '"AP8="'),
        ({"BOOL": False}, "false"),
        ({"NULL": True}, "null"),
        ({"NULL": False}, "null"),
        ({"SS": ["b", "a"]}, '["b","a"]'),
        ({"NS": ["2", "-0.50"]}, "[2,-0.5]"),
        ({"BS": ["AP8=", ""]}, '["AP8=",""]'),
        ({"L": [{"L": []}, {"M": {}}, {"SS": []}]}, "[[],{},[]]"),
        ({"M": {"S": {"M": {"N": {"N": "1"}}}}}, '{"S":{"N":1}}'),
        ({"N": "1200"}, "1200"),
        ({"N": "1.2E3"}, "1200"),
        ({"N": "-0.0"}, "0"),
        ({"N": 10}, "10"),
        ({"N": 0.1}, "0.1"),
        ({"N": "1E+125"}, "1" + "0" * 125),
        ({"N": "1E-130"}, "1E-130"),
        (
            {"N": "0." + "1234567890" * 3 + "12345678" + "0" * 300},
            "0." + "1234567890" * 3 + "12345678",
        ),
    ],
)
def test_attribute_becomes_plain_json(tagged, expected):
    assert json_of(tagged) == expected


@given(st.integers(-(10**38) + 1, 10**38 - 1), st.integers(-130, 88), st.sampled_from("Ef"))
def test_every_dynamodb_number_stays_exact(digits, exponent, notation):
    number = Decimal(f"{digits}E{exponent}")
    assert parse_exactly(json_of({"N": format(number, notation)})) == number


@pytest.mark.parametrize(
    ("tagged", "complaint"),
    [
        *(({"N": text}, "not a decimal") for text in ["", "NaN", "1_0", " 1", "1,5", "٣", True]),
        ({"N": "1E+999999999"}, "past the limit"),
        ({"N": "1E-999"}, "past the limit"),
        ({"N": "1" * 201}, "past the limit"),
        ({"S": 1}, "not a string"),
        ({"B": "a b"}, "not base64"),
        ({"BOOL": "true"}, "not true or false"),
        ({"SS": "ab"}, "not an array"),
        ({"M": []}, "not an object"),
        *((value, "exactly one of") for value in ["S", 1, {}, {"X": 1}, {"S": "a", "N": "1"}]),
    ],
)
def test_bad_attribute_is_named_by_its_path(tagged, complaint):
    with pytest.raises(MalformedRecord, match=rf"attribute 'x\.y\[1\]': .*{complaint}"):
        json_of({"M": {"y": {"L": [{"S": "fine"}, tagged]}}})
    with pytest.raises(MalformedRecord, match=f"attribute 'x': .*{complaint}"):
        json_of(tagged)


@pytest.mark.parametrize(
    ("written", "precision", "expected_ms"),
    [
        ("1700000000", None, 1700000000000),
        ("1.700000000123999999999999999999999E9", None, 1700000000123),
        ('"1.700000000123E9"', None, 1700000000123),
        ("1700000000123", None, 1700000000123),
        ("1700000000123999", None, 1700000000123),
        ("5000", "MILLISECOND", 5000),
        ("5999", "MICROSECOND", 5),
        ('"2023-11-14T17:13:20.5-05:00"', None, 1700000000500),
        ("null", None, None),
    ],
)
def test_time_becomes_epoch_milliseconds(written, precision, expected_ms):
    text = json.dumps(record(time="TIME", ApproximateCreationDateTimePrecision=precision))
    assert row_of(text.replace('"TIME"', written))["ts"] == expected_ms


@pytest.mark.parametrize(
    ("time", "precision", "expected"),
    [
        (1700000000, None, True),
        (1700000000.0, None, True),
        ("2023-11-14T22:13:20Z", None, True),
        (1700000000.5, None, False),
        (1700000000000, None, False),
        (5000, "MILLISECOND", False),
        (None, None, False),
    ],
)
def test_a_time_in_whole_seconds_is_told_from_a_finer_one(time, precision, expected):
    text = json.dumps(record(time=time, ApproximateCreationDateTimePrecision=precision))
    assert decode_changes(text)[0].in_seconds == expected


def test_row_is_the_key_and_the_image_that_the_event_calls_for():
    images = {"NewImage": {"v": {"S": "new"}}, "OldImage": {"v": {"S": "old"}}}
    assert row_of(record(**images)) == {"id": "a", "v": "new", "ts": None, "gone": False}
    assert row_of(record(event="REMOVE", **images)) == {
        "id": "a",
        "v": "old",
        "ts": None,
        "gone": True,
    }
    assert row_of(record(OldImage=images["OldImage"])) == {"id": "a", "ts": None, "gone": False}


def test_kinesis_record_loses_one_layer_of_base64():
    kinesis = record(image={"x": {"L": [{"B": "eXY0PQ=="}]}}) | {"recordFormat": "application/json"}
    assert row_of(kinesis)["x"] == ["yv4="]


def test_attribute_named_like_an_added_column_is_kept():
    row = row_of(record(time=1, image={"ts": {"S": "mine"}, "ts_": {"S": "also"}}))
    assert row == {"id": "a", "ts_": "also", "ts__": "mine", "ts": 1000, "gone": False}


@pytest.mark.parametrize(
    ("document", "complaint"),
    [
        ("", "not valid JSON"),
        ("17", "not a DynamoDB change record"),
        ("{}", 'no "dynamodb" member'),
        ({"eventName": "INSERT", "dynamodb": {}}, "Keys"),
        (record(Keys={}), "Keys is empty"),
        (record(event="UPSERT"), "eventName is 'UPSERT'"),
        (record(time="yesterday"), "ApproximateCreationDateTime is 'yesterday'"),
        (record(time="2023-11-14T17:13:20"), "time zone"),
        (record(time=1, ApproximateCreationDateTimePrecision="DAY"), "Precision is 'DAY'"),
        ({"Records": [record(), record(image={"x": {"N": "x"}})]}, "record 2: attribute 'x'"),
        # Python 3.14 parses as deep as its stack allows.
        pytest.param('{"x":' * 1_000_000, "nested", id="deep"),
    ],
)
def test_malformed_record_says_why(document, complaint):
    with pytest.raises(MalformedRecord, match=complaint):
        row_of(document)


def test_no_depth_escapes_as_a_recursion_error():
    for depth in (int(1.2**power) for power in range(30, 76)):
        for read in (decode_changes, split_records):
            with suppress(MalformedRecord):
                read('{"x":' * depth + "1" + "}" * depth)


def test_nesting_is_allowed_up_to_the_limit():
    tagged = {"N": "1"}
    for _ in range(50):
        tagged = {"L": [{"M": {"m": tagged}}]}
    assert json_of(tagged) == '[{"m":' * 50 + "1" + "}]" * 50
    with pytest.raises(MalformedRecord, match="limit of 100 levels"):
        json_of({"L": [tagged]})


def test_every_kinesis_wrapper_gives_the_record_inside():
    data = base64.b64encode(json.dumps(record(time=1)).encode()).decode()
    wrapped = [{"kinesis": {"data": data}}, {"Data": data}, {"data": data}]
    assert decode_changes(json.dumps(wrapped)) == decode_changes(json.dumps([record(time=1)] * 3))
    with pytest.raises(MalformedRecord, match=r"in kinesis\.data: not valid JSON"):
        row_of({"kinesis": {"data": "aGVsbG8="}})


def test_export_lines_become_rows():
    assert row_of({"Item": {"n": {"N": "1"}}}) == {"n": 1, "ts": None, "gone": False}
    line = {"Metadata": {"WriteTimestampMicros": {"N": "5999"}}, "Keys": {"id": {"S": "a"}}}
    image = {"v": {"S": "x"}}
    assert row_of(line | {"NewImage": image}) == {"id": "a", "v": "x", "ts": 5, "gone": False}
    assert row_of(line | {"OldImage": image}) == {"id": "a", "v": "x", "ts": 5, "gone": True}
