"""Records from other projects' test suites and bug reports, when they are beside the checkout."""

from contextlib import closing

import pytest

from blizzard.actors.decoder.config import load_config
from blizzard.actors.decoder.files import read_changes
from blizzard.actors.decoder.sinks.sqlite import SqliteSink
from blizzard.wire.dynamodb.rows import RowLayout, encode_json
from examples.demo.replay import differences, read_records, replay

from .support import PUBLIC, needs_public_files, parse_exactly, select_all

pytestmark = needs_public_files

LAYOUT = RowLayout("ts", "deleted")
# S3 exports, and records wrapped in a Kinesis event, are shapes that the decoder refuses.
OTHER_SHAPES = ('{"Item"', '{"Metadata"', '{"Records":[{"kinesis"')
CASES = [
    case
    for path in PUBLIC.glob("cdc/cases.jsonl")
    for case in map(parse_exactly, path.read_bytes().splitlines())
    if not case["input"].startswith(OTHER_SHAPES)
]
FILES = sorted([*PUBLIC.glob("cdc/files/lambda-*"), *PUBLIC.glob("cdc/files/*-record-*")])


def mirror(source, database):
    with closing(SqliteSink(database, "items", LAYOUT)) as sink:
        sink.add(list(read_changes([source])))
        sink.flush()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case_gives_its_rows_and_table(tmp_path, case):
    source = tmp_path / "input.json"
    source.write_bytes(case["input"].encode())
    rows = [parse_exactly(encode_json(LAYOUT.row(change))) for change in read_changes([source])]
    assert rows == case["rows"]

    mirror(source, tmp_path / "table.sqlite")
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


def test_startree_sample_config_names_the_columns():
    config = load_config(PUBLIC / "spec/stream-config.json")
    assert config.layout == RowLayout("created_at_timestamp", "is_deleted")
