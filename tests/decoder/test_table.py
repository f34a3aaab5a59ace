"""The SQLite table: which change stands, and how values and names are stored."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from structlog.testing import capture_logs

from blizzard.actors.decoder.errors import BadConfig, SinkFailed
from blizzard.actors.decoder.rows.layout import RowLayout
from blizzard.actors.decoder.sinks.sqlite import SqliteSink
from blizzard.wire.dynamodb.errors import MalformedRecord
from blizzard.wire.dynamodb.records import decode_changes
from examples.demo.orders import order_history
from examples.demo.replay import differences, replay

from .samples import record, select_all

LAYOUT = RowLayout("ts", "gone")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.sqlite"


def apply(path, records, table="items", layout=LAYOUT, key_names=()):
    with closing(SqliteSink(path, table, layout, key_names)) as sink:
        sink.add(decode_changes(json.dumps(records)))
        sink.flush()
    return select_all(path, table)


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute(statement)


def put(value, **position):
    return record(image={"v": {"S": value}}, **position)


def remove(**position):
    return record(event="REMOVE", **position)


def exported(value):
    return {"Item": {"id": {"S": "a"}, "v": {"S": value}}}


def written(value, micros):
    """A line of an incremental export."""
    metadata = {"WriteTimestampMicros": {"N": str(micros)}}
    return {"Metadata": metadata, "Keys": {"id": {"S": "a"}}, "NewImage": {"v": {"S": value}}}


def dated(value, second):
    return exported(value) | {"Metadata": {"ExportTimeMicros": {"N": str(second * 10**6)}}}


SECOND = 1_714_564_800
ORDERINGS = {
    "dated export repairs": ([remove(time=1), dated("y", 2)], ["y"]),
    "dated export loses to its second": ([put("x", time=2, sequence="1"), dated("y", 2)], ["x"]),
    "older change loses to a dated export": ([dated("x", 2), put("y", time=1)], ["x"]),
    "older export loses": ([dated("x", 2), dated("y", 1), exported("z")], ["x"]),
    "whole second after a finer time in it": (
        [written("x", SECOND * 10**6 + 200_000), put("y", time=SECOND, sequence="1")],
        ["y"],
    ),
    "whole second before a finer time in it": (
        [put("x", time=SECOND, sequence="1"), written("y", SECOND * 10**6 + 200_000)],
        ["x"],
    ),
    "finer time in the next second": (
        [put("x", time=SECOND, sequence="1"), written("y", (SECOND + 1) * 10**6)],
        ["y"],
    ),
    "milliseconds that end in zeros": (
        [put("x", time=SECOND * 1000 + 500), put("y", time=SECOND * 1000)],
        ["x"],
    ),
    "sequence within a second": (
        [put("x", time=SECOND + 0.5, sequence="2"), put("y", time=SECOND, sequence="1")],
        ["x"],
    ),
    "export never overwrites": ([put("x"), exported("y")], ["x"]),
    "export never revives": ([remove(), exported("y")], []),
    "change overwrites export": ([exported("x"), put("y")], ["y"]),
    "later export overwrites export": ([exported("x"), exported("y")], ["y"]),
    "time first": ([put("x", time=2, sequence="1"), put("y", time=1, sequence="2")], ["x"]),
    "time at full precision": ([put("x", time=10**15 + 2), put("y", time=10**15 + 1)], ["x"]),
    "sequence as an integer": ([put("x", time=1, sequence="10"), put("y", sequence="9")], ["x"]),
    "then arrival": ([put("x", time=1, sequence="2"), put("y", time=1)], ["y"]),
    "sequence that is no number": ([put("x", sequence="b"), put("y", sequence="a")], ["y"]),
    "late update stays deleted": ([put("x", time=1), remove(time=3), put("y", time=2)], []),
    "late delete is ignored": ([put("x", time=2), remove(time=1)], ["x"]),
    "newer insert revives": ([remove(time=1), put("x", time=2)], ["x"]),
    "no image blanks nothing": ([put("x", time=1), record(time=3)], ["x"]),
    "no image moves no time": ([put("x", time=1), record(time=3), put("y", time=2)], ["y"]),
    "no image still inserts": ([remove(time=1), record(event="INSERT", time=2)], [None]),
    "image is the whole item": ([put("x"), record(image={"w": {"S": "y"}})], [None]),
}


@pytest.mark.parametrize("name", ORDERINGS)
def test_same_change_stands_in_one_batch_and_across_restarts(path, name):
    records, expected = ORDERINGS[name]
    for each in records:
        apply(path, [each], table="singly", key_names=["id"])
    assert [row.get("v") for row in select_all(path, "singly")] == expected
    assert [row.get("v") for row in apply(path, records, key_names=["id"])] == expected


def test_values_are_stored_without_loss(path):
    stored_as = [
        ({"S": "007"}, "007"),
        ({"N": str(2**63 - 1)}, 2**63 - 1),
        ({"N": str(2**63)}, str(2**63)),
        ({"N": "19.90"}, 19.9),
        ({"N": "0.10000000000000000001"}, "0.10000000000000000001"),
        ({"BOOL": True}, 1),
        ({"NULL": True}, None),
        ({"M": {"n": {"NS": ["0.10000000000000000001"]}}}, '{"n":[0.10000000000000000001]}'),
    ]
    records = [record(str(n), image={"v": tagged}) for n, (tagged, _) in enumerate(stored_as)]
    assert [row["v"] for row in apply(path, records)] == [value for _, value in stored_as]


def test_long_numbers_compare_as_numbers_in_the_way_that_is_logged(path):
    numbers = ["-" + "9" * 30, "0.10000000000000000001", "7", "1000.5", "9" * 30]
    with capture_logs() as logs:
        apply(path, [record(number, image={"total": {"N": number}}) for number in numbers])
    [warning] = logs
    cast = warning["event"].partition(" by ")[2]
    with closing(sqlite3.connect(path)) as database:
        ordered = database.execute(f"select id, {cast} > 1000 from items order by {cast}")
        assert ordered.fetchall() == list(zip(numbers, [0, 0, 0, 1, 1], strict=True))


def test_bookkeeping_from_a_newer_release_is_refused(path):
    apply(path, [put("x")])
    execute(path, "update _blizzard_version set version = 2")
    with pytest.raises(SinkFailed, match="newer Blizzard"):
        apply(path, [put("y")])
    assert [row["v"] for row in select_all(path, "items")] == ["x"]


def test_key_is_its_values_whatever_their_order_and_spelling(path):
    keys = [
        {"a": {"N": "1.50"}, "b": {"N": "1" + "0" * 30}},
        {"b": {"N": "1E30"}, "a": {"N": "1.5"}},
        {"a": {"N": "1.5"}, "b": {"N": "1" + "0" * 29 + "1"}},
    ]
    rows = apply(path, [record(Keys=keys[0], image={}), record(Keys=keys[2], image={})])
    assert len(rows) == 2
    [row] = apply(path, [record(event="REMOVE", Keys=keys[1])])
    assert row["b"] == str(10**30 + 1)


def test_awkward_names_lose_nothing(path):
    names = ["name", "Name", "ts", "GONE", "rowid", "", 'x"); drop table t; --', "a\0b", "?"]
    table = 'my "table"'
    apply(path, [record("first", image={"Name": {"S": "early"}})], table)
    rows = apply(path, [record("second", time=1, image={n: {"S": n} for n in names})], table)
    assert rows[0]["Name"] == "early"
    assert rows[1] == {"id": "second", "ts": 1000, "gone": 0} | {
        {"name": "name_", "ts": "ts_", "GONE": "GONE_", "a\0b": "a_b"}.get(n, n): n for n in names
    }


@pytest.mark.parametrize("name", ["rowid", "OID", "_rowid_"])
def test_column_named_like_the_rowid_keeps_the_rows_and_what_users_added(path, name):
    keys = {"z": {"S": "007"}, "a": {"N": "1"}}
    [before] = apply(path, [record(Keys=keys, image={"n": {"S": "1.0"}})], "t")
    added = "select sql from sqlite_master where name like 'my%' order by name"
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "create index my_index on t (n); create view my_view as select n from t;"
            "create table my_log (n); create trigger my_trigger after insert on t "
            "begin insert into my_log values (new.n); end"
        )
        definitions = database.execute(added).fetchall()
        other = keys | {"a": {"N": "2"}}
        for time in (1, 2):
            rows = apply(path, [record(Keys=other, time=time, image={name: {"S": "mine"}})], "t")
        assert len(rows) == 2 and before | {name: None} in rows
        assert {row[name] for row in rows} == {None, "mine"}
        assert database.execute(added).fetchall() == definitions
        assert database.execute("select count(*) from my_log").fetchone() == (2,)
        assert database.execute("select count(n) from my_view").fetchone() == (1,)


def test_table_can_be_queried_before_its_first_record(path):
    assert apply(path, []) == []
    assert len(apply(path, [put("x")])) == 1


def test_dropping_the_table_starts_it_over(path):
    apply(path, [put("x", time=2)])
    execute(path, "drop table items")
    assert [row["v"] for row in apply(path, [put("y", time=1)])] == ["y"]


def test_other_keys_and_layouts_are_refused(path):
    with pytest.raises(BadConfig, match=r"key is \(id\), not \(typo\)"):
        apply(path, [put("x")], key_names=["typo"])
    before = apply(path, [put("x")], key_names=["id"])
    with pytest.raises(MalformedRecord, match=r"key is \(sku\)"):
        apply(path, [record(Keys={"sku": {"S": "a"}})])
    with pytest.raises(MalformedRecord, match="S, N or B"):
        apply(path, [record(Keys={"id": {"NULL": True}})])
    with pytest.raises(SinkFailed, match=r"keyed by \(id\), not \(sku\)"):
        apply(path, [], key_names=["sku"])
    with pytest.raises(SinkFailed, match="time column 'ts'"):
        apply(path, [], layout=RowLayout())
    assert select_all(path, "items") == before


def test_export_needs_a_key_from_somewhere(path):
    with pytest.raises(BadConfig, match="--key"):
        apply(path, [exported("x")])
    apply(path, [record("b", image={})])
    assert len(apply(path, [exported("x")])) == 2
    with pytest.raises(MalformedRecord, match="lacks the key attribute 'id'"):
        apply(path, [{"Item": {"v": {"S": "x"}}}])


def test_second_source_table_is_refused_by_every_decoder(path):
    arn = "arn:aws:dynamodb:eu-north-1:1:table/Orders/stream/2024"
    with closing(SqliteSink(path, "items", LAYOUT)) as other:
        apply(path, [put("x") | {"eventSourceARN": arn}, put("y") | {"tableName": "Orders"}])
        with pytest.raises(MalformedRecord, match=r"'Users' but .* mirrors 'Orders'"):
            other.add(decode_changes(json.dumps([put("z"), put("z") | {"tableName": "Users"}])))
        other.flush()
    assert [row["v"] for row in select_all(path, "items")] == ["y"]


def test_schema_declares_columns_and_holds_later_runs_to_them(path):
    layout = RowLayout("ts", "gone", (("id", "STRING"), ("n", "LONG")))
    assert apply(path, [record(image={})], layout=layout) == [
        {"id": "a", "n": None, "ts": None, "gone": 0}
    ]
    with pytest.raises(SinkFailed, match="pass a --schema that agrees"):
        apply(path, [record(image={"n": {"S": "007"}})])


@pytest.mark.parametrize("data_type", ["DOUBLE", "TIMESTAMP", "BOOLEAN"])
def test_sqlite_does_not_convert_a_key_that_the_schema_left_alone(path, data_type):
    layout = RowLayout("ts", "gone", (("id", data_type),))
    apply(path, [record("01")], layout=layout)
    assert [row["id"] for row in apply(path, [record("1")], layout=layout)] == ["01", "1"]


@pytest.mark.parametrize("event", ["INSERT", "REMOVE"])
@pytest.mark.parametrize(
    ("tag", "same", "other"), [("N", "LONG", "STRING"), ("S", "STRING", "INT")]
)
def test_a_later_schema_may_not_change_stored_keys(path, event, tag, same, other):
    apply(path, [record(event=event, Keys={"z": {tag: "17"}, "a": {"S": "x"}})])
    apply(path, [], layout=RowLayout("ts", "gone", (("z", same),)))
    with pytest.raises(SinkFailed, match=f"{other} would change .* 'z'"):
        apply(path, [], layout=RowLayout("ts", "gone", (("z", other),)))


def test_attributes_past_the_last_column_are_kept_as_json(path):
    with closing(SqliteSink(path, "items", LAYOUT)) as sink:
        sink._database.setlimit(sqlite3.SQLITE_LIMIT_COLUMN, 10)
        for key in "ab":
            image = {f"n{number}": {"N": "1"} for number in range(8)}
            sink.add(decode_changes(json.dumps(record(key, image=image))))
            sink.flush()
    rows = select_all(path, "items")
    assert [(row["n5"], row["_overflow"]) for row in rows] == [(1, '{"n6":1,"n7":1}')] * 2


def test_several_writers_make_one_table(path):
    records = [json.loads(line) for line in order_history(240, 20)]

    def write(share):
        with closing(SqliteSink(path, "items", LAYOUT)) as sink:
            for start in range(share * 10, len(records), 40):
                sink.add(decode_changes(json.dumps(records[start : start + 10])))
                sink.flush()

    with ThreadPoolExecutor(4) as writers:
        list(writers.map(write, range(4)))
    assert differences(replay(records), path, "items") == []


def test_foreign_table_and_file_are_left_alone(path, tmp_path):
    execute(path, "create table items as select 'mine' as note")
    with pytest.raises(SinkFailed, match="not made by a decoder"):
        apply(path, [put("x")])
    assert select_all(path, "items") == [{"note": "mine"}]
    notes = tmp_path / "notes.txt"
    notes.write_text("precious\n" * 100)
    with pytest.raises(SinkFailed, match=r"notes\.txt: file is not a database"):
        apply(notes, [put("x")])
    assert notes.read_text() == "precious\n" * 100


@pytest.mark.parametrize(
    "damage",
    [
        "delete from items where order_id = (select min(order_id) from items)",
        "insert into items (order_id) values ('extra')",
        "update items set parcel = cast(parcel as real)",
        "update items set label = 'stale' where label is null",
        "update items set ts = ts + 1",
    ],
)
def test_replay_notices_a_wrong_table(path, damage):
    records = [json.loads(line) for line in order_history(200, 20)]
    apply(path, records)
    assert differences(replay(records), path, "items") == []
    execute(path, damage)
    assert differences(replay(records), path, "items") != []
