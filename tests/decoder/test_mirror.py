"""Snapshots, and comparing a mirror with its table, against a moto server on loopback."""

import json
import random
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from threading import Event

import pytest
from structlog.testing import capture_logs

from blizzard.actors.decoder.actor import Decoder
from blizzard.actors.decoder.config.loading import load_config
from blizzard.actors.decoder.errors import BadConfig, SinkFailed, SourceFailed
from blizzard.actors.decoder.parts import DecoderOptions, Parts
from blizzard.actors.decoder.sources.aws import DynamoDbStream
from blizzard.actors.decoder.sources.table import Table
from blizzard.actors.decoder.verify import verifier
from blizzard.wire.dynamodb.records import decode_changes
from tests.harness.moto_server import moto_endpoint

from . import mirror_run
from .live_table import LiveTable, item
from .running import RESET
from .samples import record


@pytest.fixture(scope="module")
def endpoint():
    with moto_endpoint() as endpoint:
        yield endpoint


@pytest.fixture(autouse=True)
def _hurry(monkeypatch):
    pace = replace(DynamoDbStream.pace, busy=0, empty_pages_when_idle=1, empty_pages_in_gap=1)
    monkeypatch.setattr(DynamoDbStream, "pace", pace)


@pytest.fixture
def table(endpoint, decoders):
    table = LiveTable(endpoint)
    decoders.configure("dynamodb", table.name, **table.settings)
    return table


@pytest.fixture(params=["sqlite", "postgres"])
def mirror(request, decoders, monkeypatch):
    monkeypatch.setattr(verifier, "PATIENCE_SECONDS", 0.01)
    if request.param == "postgres":
        decoders.use_postgres(request.getfixturevalue("url"))
    return decoders


def parts_of(decoders, resources, stop, schema=None, **options):
    if "jsonl" not in options:
        options |= {"postgres": decoders.url} if decoders.url else {"sqlite": decoders.database}
    config = load_config(decoders.config, schema)
    return config, Parts(config, DecoderOptions(table="mirror", **options), stop, resources)


def follow(decoders, stop=None, **options):
    """Run a decoder in this process until it is idle, and return what it logged."""
    stop = stop or Event()
    with ExitStack() as resources, capture_logs() as logs:
        config, parts = parts_of(decoders, resources, stop, **options)
        sink = resources.enter_context(closing(parts.open_sink()))
        source = resources.enter_context(closing(parts.open_source(sink)))
        Decoder(config, source, sink).run(stop, until_idle=True)
    return " ".join(entry["event"] for entry in logs)


def verify(decoders, mend=False, schema=None):
    lines, stop = [], Event()
    with ExitStack() as resources:
        config, parts = parts_of(decoders, resources, stop, schema)
        sink = resources.enter_context(closing(parts.open_table(must_exist=not mend)))
        compared = verifier.Verifier(config, parts.open_dynamodb_table(""), sink, None, stop)
        return 0 if compared.run(lines.extend, mends=mend) else 1, lines


def deliver(decoders, *records):
    """Write as another decoder would."""
    with ExitStack() as resources:
        sink = parts_of(decoders, resources, Event())[1].open_table()
        with closing(sink):
            sink.add(decode_changes(json.dumps(records)))
            sink.flush()


def after_each(monkeypatch, method, react):
    """Call `react` with what each read of the table found, before the decoder gets it."""
    read = getattr(Table, method)

    def spy(*arguments):
        found = read(*arguments)
        react(found)
        return found

    monkeypatch.setattr(Table, method, spy)


def test_a_table_that_is_written_throughout_is_mirrored_despite_kills(endpoint, url, tmp_path):
    seed = random.randrange(2**32)
    mirror_run.run(endpoint, url, tmp_path, items=400, kills=1, seed=seed, lives=0.1, verify=verify)


def test_changes_between_an_items_scan_and_its_write_stand(table, mirror, monkeypatch):
    table.put(*map(item, ["kept", "changed", "deleted"]))
    table.enable_stream()

    def overtake(page):
        for key in (json.loads(bytes(each))["id"] for each in page.items):
            if key["S"] == "changed":
                table.put(item("changed", "y"), item("new"))
            elif key["S"] == "deleted":
                table.delete({"id": key})

    after_each(monkeypatch, "scan", overtake)
    assert "snapshot finished" in follow(mirror, snapshot=True)
    assert mirror.values() == {"kept": "x", "changed": "y", "new": "x"}
    mirror.execute("delete from mirror")
    assert "snapshot" not in follow(mirror, snapshot=True)
    assert mirror.values() == {}


def test_a_stopped_snapshot_goes_on_where_it_was_and_lines_end_up_right(
    table, decoders, monkeypatch
):
    keys = [f"k{number}" for number in range(60)]
    table.put(*map(item, keys))
    table.enable_stream()
    path, stop = decoders.directory / "rows.jsonl", Event()
    pages = []
    after_each(monkeypatch, "scan", lambda page: (pages.append(page), stop.set()))
    follow(decoders, stop, jsonl=path, snapshot=True, scan_rate=40)
    assert 0 < len(path.read_text().splitlines()) <= 40
    table.put(item("k0", "y"))
    table.delete({"id": {"S": "k1"}})
    assert "snapshot is unfinished" in follow(decoders, jsonl=path)
    assert "snapshot resumed" in follow(decoders, jsonl=path, snapshot=True)
    assert sum(len(page.items) for page in pages) <= len(keys)
    rows = list(map(json.loads, path.read_text().splitlines()))
    expected = dict.fromkeys(keys[2:], "x") | {"k0": "y"}
    last = {row["id"]: row for row in rows}
    assert {key: row["v"] for key, row in last.items() if not row["_deleted"]} == expected
    latest = {row["id"]: row for row in sorted(rows, key=lambda row: row["_time"])}
    assert {key: row["v"] for key, row in latest.items() if not row["_deleted"]} == expected


def test_a_snapshot_fills_a_mirror_that_was_warned_of_its_late_start(table, decoders):
    table.put(item("old"))
    table.enable_stream()
    decoders.configure("dynamodb", table.name, stream={RESET: "3h"}, **table.settings)
    table.put(item("new"))
    # The table's stream began well after it, however fast this test is.
    described = Table.describe
    with pytest.MonkeyPatch.context() as patch:
        older = time.time() - 60
        patch.setattr(Table, "describe", lambda self: described(self)._replace(created_at=older))
        assert "part way into the table's life" in follow(decoders)
    assert "part way" not in follow(decoders)
    follow(decoders, snapshot=True)
    assert decoders.values() == {"old": "x", "new": "x"}


def test_only_a_mirror_that_leaves_items_out_is_warned(table, decoders):
    table.enable_stream()
    assert "part way" not in follow(decoders)
    table.put(item("a"))
    decoders.execute("drop table mirror")
    assert "part way" in follow(decoders)


def test_a_snapshot_needs_a_stream_with_new_images(table, decoders):
    with pytest.raises(SourceFailed, match="NEW_IMAGE"):
        follow(decoders, snapshot=True)
    table.enable_stream("KEYS_ONLY")
    with pytest.raises(SourceFailed, match="NEW_IMAGE"):
        follow(decoders, snapshot=True)


def test_every_kind_of_difference_is_found_and_mended_with_the_stream_off(endpoint, mirror):
    table = LiveTable(endpoint, {"id": "N", "part": "B"})
    mirror.configure("dynamodb", table.name, **table.settings)
    rich = {"n": {"N": "0.10000000000000000001"}, "f": {"N": "1.5"}, "none": {"NULL": True}}
    rich |= {"on": {"BOOL": True}, "s": {"SS": ["a", "b"]}, "l": {"L": [{"N": "1"}, {"N": "2"}]}}
    rich |= {"m": {"M": {"x": {"NS": ["1", "2"]}, "y": {"S": "a\0"}}}}
    ids = [1, 2, 3, 4, 10**30]
    table.put(*({"part": {"B": b"\xff"}, "id": {"N": str(n)}} | rich for n in ids))
    with pytest.raises(SinkFailed, match=r"no (file|table)"):
        verify(mirror)
    status, lines = verify(mirror, mend=True)
    assert (status, [line.split()[0] for line in lines]) == (0, ["missing"] * 5)
    same = """s = '["b","a"]', m = replace(cast(m as text), '[1,2]', '[2,1]')"""
    mirror.execute(f"update mirror set {same}{'::jsonb' if mirror.url else ''}")
    assert verify(mirror) == (0, [])

    mirror.execute("delete from mirror where id = 1")
    mirror.execute("update mirror set l = '[2,1]', n = 0.1 where id = 2")
    mirror.execute("update mirror set \"on\" = null, l = '[true,2]' where id = 3")
    mirror.execute("insert into mirror (part, id) values ('/w==', 9), ('not base64', 4)")
    expected = [
        'missing {"id":1,"part":"/w=="}',
        'different {"id":2,"part":"/w=="} ["l","n"]',
        'different {"id":3,"part":"/w=="} ["l","on"]',
        'extra {"id":4,"part":"not base64"}',
        'extra {"id":9,"part":"/w=="}',
    ]
    assert verify(mirror) == (1, expected)
    assert verify(mirror, mend=True) == (0, expected)
    assert verify(mirror) == (0, [])
    assert len(mirror.rows()) == 5


def test_keys_that_change_during_a_comparison_are_looked_at_again(table, mirror, monkeypatch):
    table.put(item("behind", "y"), item("busy", "0"), item("brief"))
    table.enable_stream()
    deliver(mirror, record("behind", image=item("behind")), record("busy", image=item("busy")))
    counts = iter(range(1, 100))

    def go_on(_):
        count = next(counts)
        table.put(item("busy", str(count + 1)))
        table.delete({"id": {"S": "brief"}})
        changes = [item("behind", "y"), item("busy", str(count))]
        deliver(mirror, *(record(each["id"]["S"], image=each) for each in changes))

    after_each(monkeypatch, "get", go_on)
    assert verify(mirror) == (0, [])


def test_mending_undoes_no_change_and_no_late_change_undoes_it(table, mirror, monkeypatch):
    now = int(time.time())
    table.put(item("raced"), item("recent"), item("lost"))
    stale = [("raced", now), ("recent", now), ("lost", now - 900), ("gone", now - 900)]
    deliver(mirror, *(record(key, time=at, image=item(key, "stale")) for key, at in stale))
    reads = []

    def race(found):
        reads.append(found)
        if len(reads) == 2:  # The first is the recheck.
            deliver(mirror, record("raced", time=now + 1, image=item("raced", "newer")))

    after_each(monkeypatch, "get", race)
    assert verify(mirror, mend=True)[0] == 0
    deliver(mirror, *(record(key, time=now - 600, image=item(key, "late")) for key, _ in stale))
    deliver(mirror, record("recent", time=now - 1, image=item("recent", "late")))
    assert mirror.values() == {"raced": "newer", "recent": "x", "lost": "x"}


def test_a_schema_and_transforms_shape_both_sides(table, mirror):
    fields = {"id": "LONG", "n": "DOUBLE", "day": "LONG"}
    specs = [{"name": name, "dataType": kind} for name, kind in fields.items()]
    specs[2]["transformFunction"] = "toEpochSeconds(_time)"
    schema = mirror.directory / "schema.json"
    schema.write_text(json.dumps({"dimensionFieldSpecs": specs}))
    table.put(item("7") | {"n": {"N": "1E+30"}}, item("8") | {"n": {"S": "many"}})
    table.enable_stream()
    follow(mirror, schema=schema, snapshot=True)
    mirror.execute("update mirror set day = 1")
    mirror.execute("insert into mirror (id) values (9)")
    status, (rejected, extra) = verify(mirror, mend=True, schema=schema)
    assert (status, extra) == (1, 'extra {"id":9}')
    assert rejected.startswith("rejected ") and "does not fit the schema's DOUBLE" in rejected
    assert [row["id"] for row in mirror.rows()] == [7]


def test_another_tables_mirror_is_not_compared(table, decoders):
    deliver(decoders, record(image={}) | {"tableName": "other"})
    with pytest.raises(BadConfig, match="mirrors 'other'"):
        verify(decoders, mend=True)


def test_the_command_prints_differences_and_exits_with_1(table, decoders):
    table.put(item("a"))
    deliver(decoders, record("b", image={}))
    result = decoders.run("--verify")
    assert (result.returncode, result.stdout) == (1, 'missing {"id":"a"}\nextra {"id":"b"}\n')
    assert "--mend" in result.stderr
