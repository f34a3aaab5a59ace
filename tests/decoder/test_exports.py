"""Exports with their manifests, Scan output, and the time that their items get."""

import gzip
import json

import pytest

from blizzard.actors.decoder import scanner
from blizzard.actors.decoder.files import read_change_records, read_changes
from blizzard.actors.decoder.rows.layout import time_ms
from blizzard.wire.dynamodb.records import decode_changes
from blizzard.wire.errors import BlizzardError
from tests.harness.processes import run_blizzard

from .samples import record

EXPORTED, EXPORTED_MS = "2025-06-15T15:06:40.042Z", 1_750_000_000_042
EARLIER, EARLIER_MS = "2025-06-15T15:06:30Z", 1_749_999_990_000


def item(key):
    return {"id": {"S": key}}


def write_export(folder, data, files, **summary):
    for each in (folder, data):
        each.mkdir(parents=True, exist_ok=True)
    for name, lines in files.items():
        (data / name).write_bytes(gzip.compress("\n".join(map(json.dumps, lines)).encode()))
    entries = [
        json.dumps({"itemCount": len(lines), "dataFileS3Key": f"backups/AWSDynamoDB/data/{name}"})
        for name, lines in files.items()
    ]
    (folder / "manifest-files.json").write_text("\n".join(entries))
    (folder / "manifest-summary.json").write_text(json.dumps(summary, indent=2))
    return folder


@pytest.fixture
def export(tmp_path):
    files = {f"{key}.json.gz": [{"Item": item(key)}] for key in "ab"} | {"empty.json.gz": []}
    return write_export(tmp_path / "01", tmp_path / "01/data", files, exportTime=EXPORTED)


def enqueued(*paths, as_of=None):
    """Each row's id and time, as a decoder would get them from a queue."""
    bodies = read_change_records(paths, as_of=as_of)
    return [(each.item["id"], time_ms(each)) for body in bodies for each in decode_changes(body)]


@pytest.mark.parametrize("pattern", ["01", "01/manifest-summary.json", "01/*.json", "01/data/*"])
def test_a_full_exports_items_have_its_time_however_it_is_named(export, pattern):
    paths = sorted(export.parent.glob(pattern))
    expected = [("a", EXPORTED_MS), ("b", EXPORTED_MS)]
    assert enqueued(*paths) == enqueued(*paths, as_of=EARLIER) == expected
    assert [(each.item["id"], time_ms(each)) for each in read_changes(paths)] == expected
    assert all(each.exported for each in read_changes(paths))


def test_a_file_that_the_manifest_does_not_list_takes_no_time_from_it(export):
    stray = export / "data/stray.json"
    stray.write_text(json.dumps({"Item": item("s")}))
    assert enqueued(stray) == [("s", None)]


def test_an_unzipped_data_file_is_still_the_exports(export):
    zipped = export / "data/a.json.gz"
    zipped.with_suffix("").write_bytes(gzip.decompress(zipped.read_bytes()))
    zipped.unlink()
    assert enqueued(zipped.with_suffix("")) == enqueued(export)[:1] == [("a", EXPORTED_MS)]


def test_an_incremental_export_is_its_own_files_with_their_own_times(tmp_path):
    for name, micros in [("01", 5000), ("02", 7000)]:
        line = {"Metadata": {"WriteTimestampMicros": {"N": str(micros)}}, "Keys": item(name)}
        files = {f"{name}.json.gz": [line]}
        write_export(tmp_path / name, tmp_path / "data", files, exportToTime=EXPORTED)
    assert enqueued(tmp_path / "02", as_of=EARLIER) == [("02", 7)]


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("data/b.json.gz", None, "lists b.json.gz, which is empty or not in"),
        ("data/b.json.gz", "", "lists b.json.gz, which is empty or not in"),
        ("manifest-files.json", "", "it is empty"),
        ("manifest-files.json", None, "has no manifest-files.json"),
        ("manifest-files.json", "{", "manifest-files.json is not an export's manifest"),
        ("manifest-summary.json", '{"exportTime": "noon"}', "exportTime is 'noon'"),
        ("manifest-summary.json", '{"outputFormat": "ION"}', "Amazon Ion"),
    ],
)
def test_a_broken_export_is_refused_before_any_of_it_is_read(export, name, content, complaint):
    (export / name).unlink()
    if content is not None:
        (export / name).write_text(content)
    with pytest.raises(BlizzardError, match=complaint):
        read_change_records([export])


def test_scan_output_of_any_length_has_only_the_time_it_is_given(tmp_path, monkeypatch):
    monkeypatch.setattr(scanner, "RECORD_SIZE_MAX", 1000)
    keys = list(map(str, range(3000)))
    whole = {"Items": list(map(item, keys)), "Count": 3000, "ConsumedCapacity": None}
    page = {"Count": 1, "Items": [item("z")], "LastEvaluatedKey": item("z")}
    path = tmp_path / "scan.json"
    path.write_text(json.dumps(whole, indent=4) + json.dumps(page) + json.dumps(record("r")))
    assert enqueued(path) == [(key, None) for key in [*keys, "z", "r"]]
    dated = [(key, EARLIER_MS) for key in [*keys, "z"]]
    assert enqueued(path, as_of=EARLIER) == [*dated, ("r", None)]


@pytest.mark.parametrize(
    ("as_of", "complaint"), [("2025-06-15T15:06:30", "time zone"), ("2999-01-01T00:00Z", "future")]
)
def test_a_doubtful_time_is_refused(as_of, complaint):
    with pytest.raises(BlizzardError, match=complaint):
        read_change_records([], as_of=as_of)


def test_decode_dates_an_export_and_a_scan(export):
    scan = json.dumps({"Items": [item("s")], "Count": 1})
    result = run_blizzard("decode", export, "-", "--as-of", EARLIER, input=scan, encoding="utf-8")
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [row["_time"] for row in rows] == [EXPORTED_MS, EXPORTED_MS, EARLIER_MS], result.stderr
