"""Records from other projects' test suites and bug reports, when they are beside the checkout."""

import json
import re
from contextlib import closing

import pytest

from blizzard.actors.decoder.config.loading import load_config
from blizzard.actors.decoder.errors import BadConfig
from blizzard.actors.decoder.files import read_changes
from blizzard.actors.decoder.rows.layout import RowLayout, encode_json
from blizzard.actors.decoder.sinks.sqlite import SqliteSink
from blizzard.wire.dynamodb.records import decode_changes
from examples.demo.replay import differences, read_records, replay

from .samples import PUBLIC, needs_public_files, parse_exactly, record, select_all
from .test_config import DYNAMODB_DECODER

pytestmark = needs_public_files

LAYOUT = RowLayout("ts", "deleted")
CASES = [
    case
    for path in PUBLIC.glob("cdc/cases.jsonl")
    for case in map(parse_exactly, path.read_bytes().splitlines())
]
FILES = sorted([*PUBLIC.glob("cdc/files/lambda-*"), *PUBLIC.glob("cdc/files/*-record-*")])


def mirror(source, database, key_names=()):
    with closing(SqliteSink(database, "items", LAYOUT, key_names)) as sink:
        sink.add(list(read_changes([source])))
        sink.flush()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case_gives_its_rows_and_table(tmp_path, case):
    source = tmp_path / "input.json"
    source.write_bytes(case["input"].encode())
    rows = [parse_exactly(encode_json(LAYOUT.row(change))) for change in read_changes([source])]
    assert rows == case["rows"]

    assert [LAYOUT.row(change) for change in decode_changes(case["input"])] == rows

    mirror(source, tmp_path / "table.sqlite", case["keys"])
    stored_rows = select_all(tmp_path / "table.sqlite", "items")
    for stored, expected in zip(stored_rows, case["table"], strict=True):
        for column in stored | expected:
            cell, value = stored[column], expected.get(column)
            is_json = isinstance(cell, str) and not isinstance(value, str)
            assert (parse_exactly(cell) if is_json else cell) == value


@pytest.mark.parametrize("source", FILES, ids=lambda path: path.name)
def test_file_gives_the_table_that_a_replay_does(tmp_path, source):
    mirror(source, tmp_path / "table.sqlite")
    assert differences(replay(read_records(source)), tmp_path / "table.sqlite", "items") == []


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("firehose-transformation.json", [1714564800123, 1714564801456]),
        ("kinesis-aggregated.json", [1714564800123, 1714564801456]),
        ("eventbridge-events.jsonl", [1714564800000, 1714564801000]),
    ],
)
def test_reported_wrapper_gives_its_rows(name, times):
    assert [LAYOUT.row(change) for change in read_changes([PUBLIC / "reports" / name])] == [
        {"id": 1, "status": status, "ts": time, "deleted": False}
        for status, time in zip(["packed", "sent"], times, strict=True)
    ]


def test_startree_sample_config_names_the_columns():
    config = load_config(PUBLIC / "spec/stream-config.json")
    assert config.layout == RowLayout("created_at_timestamp", "is_deleted")
    assert (config.stream_type, config.topic) == ("kafka", "dynamodb-cdc-topic")
    assert (config.flush_rows, config.flush_seconds) == (100, 3600)
    assert config.properties["broker.list"] == "localhost:9092"


@pytest.mark.parametrize(
    ("name", "key", "count"),
    [
        ("export-full.json.gz", "id", 3),
        ("export-all-types.json", "id", 1),
        ("export-products.jsonl", "productId", 2),
        ("kinesis-lambda-event.json", "id", 2),
    ],
)
def test_export_or_kinesis_event_fills_a_table(tmp_path, name, key, count):
    mirror(PUBLIC / "cdc/files" / name, tmp_path / "table.sqlite", [key])
    assert len({row[key] for row in select_all(tmp_path / "table.sqlite", "items")}) == count


def load_pinot(tmp_path, table, schema=None):
    text = (PUBLIC / f"cdc/files/pinot-{table}-table.json").read_text()
    path = tmp_path / "table.json"
    path.write_text(re.sub(r'(decoder\.class\.name": *")[^"]*', rf"\1{DYNAMODB_DECODER}", text))
    return load_config(path, schema and PUBLIC / f"cdc/files/pinot-{schema}-schema.json")


@pytest.mark.parametrize(
    ("table", "schema", "key", "image", "expected"),
    [
        ("kinesis", None, "id", {"v": {"N": "1"}}, {"id": "7", "v": 1}),
        ("streamconfigs", "delete-column", "playerId", {"v": {"N": "1"}}, {"playerId": 7}),
        (
            "flush-millis",
            None,
            "id",
            {"DaysSinceEpoch": {"N": "2"}},
            {"id": "7", "DaysSinceEpoch": 2, "ts": 172_800_000, "tsRaw": 172_800_000},
        ),
        (
            "upsert-json",
            "upsert-json",
            "rsvp_id",
            {"group": {"M": {"n": {"N": "1"}}}},
            {"rsvp_id": 7, "group_json": '{"n":1}'},
        ),
        (
            "upsert",
            "upsert",
            "event_id",
            {"group_lon": {"N": "-2"}, "group_lat": {"N": "0"}},
            {"event_id": "7", "group_lon": -2, "group_lat": 0, "location": "gMAA" + "A" * 19 + "="},
        ),
    ],
)
def test_pinot_table_config_gives_rows(tmp_path, table, schema, key, image, expected):
    config = load_pinot(tmp_path, table, schema)
    assert f'"{config.topic}"' in config.path.read_text()
    [change] = config.decode(json.dumps(record(Keys={key: {"S": "7"}}, image=image)).encode())
    assert json.loads(config.encode(change)[0]) == expected | {"_time": None, "_deleted": False}


@pytest.mark.parametrize(
    ("table", "named"),
    [("partial-upsert", "PARTIAL"), ("comparison-columns", "PARTIAL"), ("jsonpath", "OFFLINE")],
)
def test_pinot_table_config_is_refused_by_name(tmp_path, table, named):
    with pytest.raises(BadConfig, match=named):
        load_pinot(tmp_path, table)
