"""The checkpoint store, on real SQLite."""

import re
import sqlite3
from contextlib import closing
from random import Random

import pytest

from blizzard.actors.runtime.storage.checkpoints import SqliteStore, StoreDamaged

PAGES = {f"page#{number}": Random(number).randbytes(300) for number in range(150)}


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "checkpoint.sqlite"
    with closing(SqliteStore(path)) as store:
        store.save(PAGES)
    return path


def load(path):
    with closing(SqliteStore(path)) as store:
        return store.load()


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def test_round_trip(path):
    assert load(path) == PAGES
    with closing(SqliteStore(path)) as store:
        store.save({"page#0": None, "page#1": b"", "absent": None, "new": b"\0\xff"})
    expected = {**PAGES, "page#1": b"", "new": b"\0\xff"}
    del expected["page#0"]
    assert load(path) == expected


def test_failed_save_changes_nothing_and_the_next_one_works(path):
    execute(
        path,
        "CREATE TRIGGER refuse BEFORE INSERT ON pages WHEN new.key = 'refused' "
        "BEGIN SELECT RAISE(FAIL, 'no room'); END",
    )
    with closing(SqliteStore(path)) as store:
        with pytest.raises(OSError, match="no room"):
            store.save({"page#0": None, "refused": b"", "later": b""})
        store.save({"next": b"value"})
    assert load(path) == {**PAGES, "next": b"value"}


@pytest.mark.parametrize(
    "change", ["value = x'00'", "value = NULL", "value = 7", "value = 'text'", "key = 'other'"]
)
def test_changed_row_is_damage(path, change):
    execute(path, f"UPDATE pages SET {change} WHERE key = 'page#3'")
    with pytest.raises(StoreDamaged, match=path.name):
        load(path)


def test_flipped_bit_is_damage_or_harmless(path):
    sound, random, reported = path.read_bytes(), Random(0), 0
    for offset in random.sample(range(len(sound)), 40):
        flipped = bytearray(sound)
        flipped[offset] ^= 1 << random.randrange(8)
        path.write_bytes(flipped)
        try:
            assert load(path) == PAGES, offset
        except StoreDamaged:
            reported += 1
    assert reported


def test_a_key_that_is_no_longer_text_is_damage_in_the_table_or_its_index(path):
    sound = path.read_bytes()
    offsets = [match.start() for match in re.finditer(b"page#149", sound)]
    assert len(offsets) == 2
    outcomes = []
    for offset in offsets:
        path.write_bytes(sound[:offset] + b"\xff" + sound[offset + 1 :])
        try:
            outcomes.append(load(path) == PAGES)
        except StoreDamaged:
            outcomes.append("damaged")
    assert "damaged" in outcomes
    assert False not in outcomes


@pytest.mark.parametrize("harm", [lambda data: data[:5000], lambda data: b"not SQLite" * 500])
def test_ruined_file_is_damage_until_cleared(path, harm):
    path.write_bytes(harm(path.read_bytes()))
    with closing(SqliteStore(path)) as store:
        with pytest.raises(StoreDamaged):
            store.load()
        store.clear()
        store.save({"fresh": b"start"})
        assert store.load() == {"fresh": b"start"}


def test_the_archive_is_saved_with_the_pages_and_read_only_when_asked_for(tmp_path):
    path = tmp_path / "checkpoint.sqlite"
    with closing(SqliteStore(path)) as store:
        store.save({"page": b"1", "archive/1": b"one", "archive/2": b"two", "archive/3": b"three"})
        store.save({"archive/1": None})
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE archive SET value = x'00' WHERE key = 'archive/3'")
    with closing(SqliteStore(path)) as store:
        assert store.load() == {"page": b"1"}
        keys = [f"archive/{number}" for number in range(5)]
        assert dict(store.archived(keys)) == {"archive/2": b"two"}
        store.clear_archive()
        store.save({"archive/4": b"four"})
        assert dict(store.archived(keys)) == {"archive/4": b"four"}
