"""The PostgreSQL table, on a real server: types, names, positions, outages and secrets."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from threading import Event

import psycopg
import pytest
from structlog.testing import capture_logs

from blizzard.actors.decoder.errors import BadConfig, SinkFailed
from blizzard.actors.decoder.retry import Stopped
from blizzard.actors.decoder.rows.layout import RowLayout
from blizzard.actors.decoder.sinks.postgres.positions import PostgresPositions
from blizzard.actors.decoder.sinks.postgres.sink import PostgresSink
from blizzard.wire.dynamodb.errors import MalformedRecord
from blizzard.wire.dynamodb.records import decode_changes
from tests.harness.postgres import PASSWORD, query
from tests.harness.processes import wait_until

from .running import body, terminate, tied_history
from .samples import record
from .test_table import LAYOUT, ORDERINGS, put, remove


def opened(url, table="items", layout=LAYOUT, key_names=(), stop=None):
    return closing(PostgresSink(url, table, layout, key_names, stop or Event()))


def add(sink, *records):
    sink.add(decode_changes(json.dumps(records)))


def apply(url, records, **options):
    with opened(url, **options) as sink:
        add(sink, *records)
        sink.flush()
    return query(url, "select * from items order by id")


def types(url):
    columns = "select attname, atttypid::regtype::text from pg_attribute where attnum > 0"
    found = query(url, f"{columns} and attrelid = 'items'::regclass and not attisdropped")
    return {row["attname"]: row["atttypid"] for row in found}


def test_the_same_change_stands_as_in_sqlite(url):
    with opened(url, key_names=["id"]) as sink:
        for name, (records, _) in ORDERINGS.items():
            for key, is_singly in ((name, False), (f"{name}, singly", True)):
                for each in records:
                    sink.add(decode_changes(json.dumps(each).replace('"S": "a"', f'"S": "{key}"')))
                    if is_singly:
                        sink.flush()
        sink.flush()
    expected = {name: values[0] for name, (_, values) in ORDERINGS.items() if values}
    expected |= {f"{name}, singly": value for name, value in expected.items()}
    assert {row["id"]: row["v"] for row in query(url, "select * from items")} == expected


def test_columns_are_typed_and_numbers_exact(url):
    tiny, huge = "0." + "0" * 129 + "1", "9" * 38 + "0" * 88
    image = {"s": {"S": "007"}, "n": {"N": tiny}, "b": {"B": "AAE="}, "on": {"BOOL": True}}
    image |= {"m": {"M": {"n": {"NS": ["0.10000000000000000001"]}}}, "none": {"NULL": True}}
    rows = apply(url, [record(time=1, image=image), record("b", image={"n": {"N": huge}})])
    assert types(url) == {"id": "text", "ts": "bigint", "gone": "boolean"} | {
        "s": "text",
        "n": "numeric",
        "b": "text",
        "on": "boolean",
        "m": "jsonb",
    }
    assert [row["n"] for row in rows] == [Decimal(tiny), Decimal(huge)]
    assert [rows[0][name] for name in ("s", "b", "on", "ts", "gone")] == ["007", "AAE=", 1, 1000, 0]
    assert query(url, "select id from items where n > 1000") == [{"id": "b"}]
    exact = "select id from items where (m->'n'->0)::numeric = 0.10000000000000000001"
    assert query(url, exact) == [{"id": "a"}]


def test_a_value_of_another_type_is_kept_in_the_overflow_column(url):
    values = {"a": {"N": "1"}, "b": {"S": "1"}, "c": {"BOOL": True}, "d": {"N": "2"}}
    with capture_logs() as logs:
        rows = apply(url, [record(key, image={"v": value}) for key, value in values.items()])
    expected = [(1, None), (None, {"v": "1"}), (None, {"v": True}), (2, None)]
    assert [(row["v"], row["_overflow"]) for row in rows] == expected
    assert [entry["attribute"] for entry in logs] == ["v"]
    assert apply(url, [record("b", image={"v": {"N": "3"}})])[1]["_overflow"] is None


def test_the_widest_row_fits(url):
    chance = random.Random(0)
    image = {f"a{number}": {"S": chance.randbytes(12).hex()[:23]} for number in range(1_700)}
    [row] = apply(url, [record(image=image)])
    assert {name: {"S": (row | row["_overflow"])[name]} for name in image} == image


def test_awkward_names_and_text_lose_nothing(url):
    long = "é" * 40
    names = ["Name", "name", "ts", "xmin", "", 'x"); drop table t; --', "a\0b", "%s $1", "t"]
    names += [long + "1", long + "2", "_overflow"]
    texts = [
        "a\0b",
        "a␀b",
        "a␀0b",
        "a\\u0000b",
        "a\\\0b",
        "line\n\t'\"",
        "😀",
        "null",
        "\\.",
        "\r\x01",
    ]
    with opened(url, table='My "table" ' + long) as sink:
        add(sink, record("names", image={name: {"S": name} for name in names}))
        add(sink, *(record(t, sequence=t, image={"m": {"M": {t: {"S": t}}}}) for t in texts))
        sink.flush()
        keys = [{"id": key} for key in ["names", *texts]]
        rows = {row.pop("id"): row for row in sink.transact(lambda table: table.rows(keys))}
        assert rows == {"names": {n: n for n in names}} | {t: {"m": {t: t}} for t in texts}
        add(sink, *(record(text, "REMOVE") for text in texts[1:]), record("names", "REMOVE"))
        sink.flush()
    [row] = query(url, 'select * from "{}"'.format(sink.table.replace('"', '""')))
    assert row["id"] == "a␀0b"
    assert {"Name", "name", "ts_", "xmin_", "_", "a_b"} < row.keys()


def test_a_table_is_found_by_its_name_without_quotes(url):
    with opened(url, table="Orders"):
        assert query(url, "select * from Orders") == []


def test_keys_that_cannot_be_indexed_are_bad_records(url):
    longest = random.Random(0).randbytes(1_298).hex()
    assert len(apply(url, [record(longest, image={})])) == 1
    with pytest.raises(MalformedRecord, match="can index"):
        apply(url, [record(longest + "x", image={})])
    with pytest.raises(MalformedRecord, match="not of its column's type"):
        apply(url, [record(Keys={"id": {"N": "1"}})])


def test_a_schema_declares_columns_and_holds_later_runs_to_them(url):
    declared = (("id", "DOUBLE"), ("n", "LONG"), ("x", "DOUBLE"), ("j", "JSON"))
    layout = RowLayout("ts", "gone", declared)
    image = {"x": {"N": "0.1"}, "j": {"S": "text"}}
    rows = apply(url, [record("01", image=image), record("1", image={})], layout=layout)
    assert [(row["id"], row["x"], row["j"]) for row in rows] == [
        ("01", 0.1, "text"),
        ("1", None, None),
    ]
    assert types(url)["n"] == "bigint"
    with pytest.raises(SinkFailed, match="pass a --schema that agrees"):
        apply(url, [])
    with pytest.raises(SinkFailed, match="would change the keys"):
        apply(url, [], layout=RowLayout("ts", "gone", (("id", "LONG"), *declared[1:])))


def test_what_is_not_ours_is_left_alone(url):
    apply(url, [put("x")])
    with pytest.raises(SinkFailed, match="time column 'ts'"):
        apply(url, [], layout=RowLayout())
    query(url, "create table mine as select 1 as n; update _blizzard_tables set version = 2")
    with pytest.raises(SinkFailed, match="not made by a decoder"):
        apply(url, [], table="mine")
    with pytest.raises(SinkFailed, match="newer Blizzard"):
        apply(url, [])


def test_rows_and_positions_are_saved_together_and_go_with_the_table(url):
    with opened(url) as sink:
        positions = PostgresPositions(sink, "reader")
        assert positions.load() == {}
        add(sink, put("x", time=5))
        positions.replace({"a": "1", "b": "1"})
        positions.forget("b")
        query(url, "alter table _blizzard_positions add check (position != '2')")
        add(sink, remove(time=6))
        sink.flush()
        with pytest.raises(SinkFailed, match="check constraint"):
            positions.save({"a": "2"})
        assert (positions.load(), len(query(url, "select 1 from items"))) == ({"a": "1"}, 1)
    query(url, "drop table items")
    assert [row["v"] for row in apply(url, [put("y", time=1)])] == ["y"]
    assert query(url, "select * from _blizzard_positions") == []


def test_one_decoder_at_a_time_has_a_reader(url):
    stop = Event()
    stop.set()
    with opened(url, stop=stop) as second:
        with opened(url) as first:
            PostgresPositions(first, "reader").load()
            with pytest.raises(Stopped):
                PostgresPositions(second, "reader").load()
        stop.clear()
        assert PostgresPositions(second, "reader").load() == {}


def test_several_writers_make_one_table(url):
    def write(share):
        with opened(url) as sink:
            for time in range(share, 40, 4):
                image = {f"a{time % 7}": {"N": str(time)}}
                add(sink, *(record(key, time=time, image=image) for key in "abc"))
                sink.flush()

    with ThreadPoolExecutor(4) as writers:
        list(writers.map(write, range(4)))
    assert query(url, "select ts, a4, a3 from items") == [{"ts": 39_000, "a4": 39, "a3": None}] * 3


@pytest.mark.parametrize(
    "spoil",
    [
        lambda url: url.replace(PASSWORD, f"{PASSWORD}-wrong"),
        lambda url: url.replace(PASSWORD, f"x@{PASSWORD}"),
        lambda url: url.replace(PASSWORD, f"{PASSWORD}/x"),
        lambda url: url.replace(PASSWORD, f"{PASSWORD}%"),
        lambda url: url.replace("postgresql:", "postgresql+psycopg:"),
        lambda url: url.replace("/postgres?", "/absent?"),
        lambda url: url + "&sslmode=sometimes",
    ],
)
def test_a_wrong_url_is_refused_without_its_password(url, spoil):
    with pytest.raises((BadConfig, SinkFailed)) as caught, opened(spoil(url)):
        pass
    assert PASSWORD not in str(caught.value)


def test_a_decoder_outwaits_a_crash_and_a_reader(postgres, url, decoders, shared_cluster, queue):
    decoders.configure("blizzard", queue.name, **{"realtime.segment.flush.threshold.rows": "50"})
    decoders.options = ["--master", shared_cluster.address]
    decoders.use_postgres(url)
    messages, expected = tied_history(2_000)
    decoder = decoders.start()
    queue.enqueue_many(text for _, text in messages[:1_000])
    wait_until(decoders.rows)
    postgres.crash()
    try:
        queue.enqueue_many(text for _, text in messages[1_000:])
        wait_until(lambda: "waiting for PostgreSQL" in decoder.log())
        assert queue.stats()["done"] <= 1_000
    finally:
        postgres.start()
    wait_until(lambda: queue.stats()["done"] == 2_000)
    assert decoders.values() == expected

    with psycopg.connect(url) as reader:
        reader.execute("select 1 from mirror")
        queue.enqueue(body("z").replace('"v"', '"w"'))
        wait_until(lambda: "lock timeout" in decoder.log())
    wait_until(lambda: query(url, "select 1 from mirror where id = 'z'"))
    terminate(decoder)
    assert PASSWORD not in decoder.log()
