"""Reading files and configs as people save them, and the `decode` command."""

import gzip
import json

import pytest

from blizzard.actors.decoder import files, scanner
from blizzard.actors.decoder.files import read_change_records, read_changes
from blizzard.wire.errors import BlizzardError
from tests.harness.processes import run_blizzard

from .samples import parse_exactly, record, write_config

RECORDS = [record(key, image={"text": {"S": '}{ "é" \u2028 \n'}}) for key in "abcde"]
LINES = [json.dumps(each, ensure_ascii=False) for each in RECORDS]
PREFIX = "stream.kafka.decoder.prop.dynamodb."
LAYOUTS = {
    "lines": "\n".join(LINES),
    "windows": "\ufeff" + "\r\n\r\n".join(LINES) + "\r\n",
    "bare CR": "\r".join(LINES) + "\r",
    "back to back": "".join(LINES),
    "pretty records": "\n".join(json.dumps(each, indent=2) for each in RECORDS),
    "pretty event": "\ufeff" + json.dumps({"Records": RECORDS}, indent=4).replace("\n", "\r\n"),
    "array": json.dumps(RECORDS),
    "mixed": f'{json.dumps(RECORDS[:2], indent=1)} {{"Records": []}}\n' + "\n".join(LINES[2:]),
}


def decode(*arguments, input=""):
    return run_blizzard("decode", *arguments, input=input, encoding="utf-8")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_changes_nothing(tmp_path, layout):
    path = tmp_path / "records.json"
    path.write_bytes(LAYOUTS[layout].encode())
    bodies = list(read_change_records([path]))
    assert [json.loads(body) for body in bodies] == RECORDS
    assert not any(b"\n" in body for body in bodies)
    assert [change.key["id"] for change in read_changes([path])] == list("abcde")


def test_splitting_leaves_numbers_as_written(tmp_path):
    path = tmp_path / "event.json"
    path.write_text('{"Records": [\n{"time": 1.635734407123456789E9, "n": 1.50}\n]}')
    assert list(read_change_records([path])) == [b'{"time":1.635734407123456789E9,"n":1.50}']


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b'{}\n\n{"a": oops}\n{}\n', "line 3, column 7: not valid JSON"),
        (b'{\n}\n{\n}\n{}\n{}\n{}\n{}\n{} {"a":\n  1,,\n}', "line 10, column 5: .* on line 9"),
        (b'{}\r\r\n{"a": oops}\r{}\r', "line 3, column 7: not valid JSON"),
        (b'{}\n{"a": 1\n{}\n', "line 3, column 1: .* starts on line 2"),
        (b'{}\n{"Records": [\n{},\n', "line 2: .* input ends"),
        (b"{}\n17\n", "line 2, record 2: not a DynamoDB change record"),
        (b'{"a": "\xff"}', "not UTF-8"),
        (gzip.compress(b"{}\n" * 100, mtime=0)[:-9], "damaged gzip"),
        (b"$ion_1_0 {Item:{}}", "Amazon Ion"),
        (b"[{} {}]", "line 1, column 5: .*Expecting ','"),
        # Python 3.14 parses as deep as its stack allows.
        pytest.param(b'{"a":' * 1_000_000, "nested deeper", id="deep"),
    ],
)
def test_malformed_file_is_named_with_the_position(tmp_path, content, complaint):
    path = tmp_path / "broken.json"
    path.write_bytes(content)
    with pytest.raises(BlizzardError, match=rf"broken\.json.*{complaint}"):
        list(read_change_records([path]))


def test_missing_file_is_named(tmp_path):
    with pytest.raises(BlizzardError, match=r"absent\.json: No such file"):
        list(read_change_records([tmp_path / "absent.json"]))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("read_bytes", [1, 37, 200])
def test_where_reads_end_changes_nothing(tmp_path, monkeypatch, layout, read_bytes):
    monkeypatch.setattr(scanner, "READ_BYTES", read_bytes)
    path = tmp_path / "records"
    path.write_bytes(gzip.compress(LAYOUTS[layout].encode()))
    assert [json.loads(body) for body in read_change_records([path])] == RECORDS


@pytest.mark.parametrize(
    ("opening", "separator", "closing"),
    [("[", ",", "]"), ('{"Records": [', ",\n", '], "window": {"n": 1}, "n": 25}'), ("", "", "")],
)
def test_input_past_the_record_limit_is_streamed(
    tmp_path, monkeypatch, opening, separator, closing
):
    monkeypatch.setattr(scanner, "RECORD_SIZE_MAX", 1000)
    path = tmp_path / "long.json"
    path.write_text(opening + separator.join(LINES * 500) + closing, encoding="utf-8")
    assert [change.key["id"] for change in read_changes([path])] == list("abcde") * 500


def test_record_past_the_size_limit_is_refused(tmp_path):
    path = tmp_path / "huge.gz"
    path.write_bytes(gzip.compress(b'{}\n{"a": "' + b"x" * 17 * 2**20, compresslevel=1))
    with pytest.raises(BlizzardError, match=r"line 2: .* limit of 16 MiB"):
        list(read_change_records([path]))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_bad_record_is_counted_from_the_start_of_the_file(tmp_path, layout):
    path = tmp_path / "records.json"
    path.write_bytes(LAYOUTS[layout].replace('"S": "d"', '"N": "d"').encode())
    with pytest.raises(BlizzardError, match=r"json, line \d+, record 4: attribute 'id'"):
        list(read_changes([path]))


@pytest.mark.parametrize(
    ("oddity", "line_ends"), [("", "\r\r"), ("pretty", "\n\n"), ("bad", "\r\r\n")]
)
def test_long_file_keeps_its_order_across_processes(tmp_path, oddity, line_ends):
    records = [record(str(number), image={"pad": {"S": "x" * 900}}) for number in range(5000)]
    records[1000]["dynamodb"]["NewImage"]["pad"]["S"] *= 200
    lines = [json.dumps(each) for each in records]
    if oddity == "pretty":
        lines[3000:] = (json.dumps(each, indent=1) for each in records[3000:])
    elif oddity == "bad":
        lines[3000] = lines[3000].replace('"S": "x', '"N": "x')
    path = tmp_path / "long.jsonl"
    path.write_text(line_ends.join(lines), encoding="utf-8-sig")
    result = decode(path)
    keys = [int(json.loads(line)["id"]) for line in result.stdout.splitlines()]
    assert keys == list(range(3000 if oddity == "bad" else 5000))
    assert ("line 6001, record 3001: attribute 'pad'" in result.stderr) == (oddity == "bad")


def test_long_file_shows_progress(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(files, "_PROGRESS_EVERY_SECONDS", 0)
    path = tmp_path / "records.json"
    path.write_bytes(LAYOUTS["windows"].encode())
    list(read_changes([path]))
    assert capsys.readouterr().err.endswith("records.json: 5 records, 100%\n")


def test_decode_reads_standard_input_and_options_override_the_config(tmp_path):
    settings = {PREFIX + "timeColumnName": "ts", PREFIX + "deleteColumnName": "overridden"}
    config = write_config(tmp_path / "config.json", settings)
    removal = record(event="REMOVE", time=2, image={"n": {"N": "9" * 38}})
    result = decode(
        "--config", config, "--delete-column", "gone", input=json.dumps(removal, indent=1)
    )
    assert result.returncode == 0, result.stderr
    assert parse_exactly(result.stdout) == {"id": "a", "n": 10**38 - 1, "ts": 2000, "gone": True}


def test_decode_prints_the_good_rows_and_names_the_bad_record(tmp_path):
    path = tmp_path / "records.jsonl"
    path.write_text(f"{json.dumps(record())}\n{json.dumps(record(image={'n': {'N': 'ten'}}))}\n")
    result = decode(path)
    assert result.returncode == 1
    assert json.loads(result.stdout) == {"id": "a", "_time": None, "_deleted": False}
    [complaint] = result.stderr.splitlines()
    assert "records.jsonl, line 2, record 2: attribute 'n': 'ten' is not a decimal" in complaint
