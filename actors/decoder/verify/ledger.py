"""The keys that a comparison has seen and those that it doubts, on disk however many they are."""

import sqlite3
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_TABLES = """
    pragma journal_mode = off;
    create table seen (key text primary key) without rowid;
    create table suspects (
        key text primary key, table_key text, item blob, row blob, finding text) without rowid"""


class Suspect(NamedTuple):
    key: str
    """The mirror's key, as JSON."""
    table_key: str | None
    """The table's, as tagged JSON. None if the table could not have it."""
    item: bytes | None = None
    """A digest of the item at the last look, and None before the first."""
    row: bytes | None = None
    finding: str = ""


class Ledger:
    def __init__(self) -> None:
        # With no name, SQLite makes a temporary file that even a kill does not leave behind.
        self._database = sqlite3.connect("")
        self._database.executescript(_TABLES)

    def note_seen(self, keys: Iterable[str]) -> None:
        self._database.executemany("insert or ignore into seen values (?)", zip(keys))

    def has_seen(self, key: str) -> bool:
        return bool(self._database.execute("select 1 from seen where key = ?", [key]).fetchone())

    def doubt(self, suspect: Suspect) -> None:
        self._database.execute("insert or replace into suspects values (?, ?, ?, ?, ?)", suspect)

    def clear(self, suspect: Suspect) -> None:
        self._database.execute("delete from suspects where key = ?", [suspect.key])

    def suspects(self, group_size: int) -> Iterator[list[Suspect]]:
        """All of them, in groups. The caller may clear or update them meanwhile."""
        select, last = "select * from suspects where key > ? order by key limit ?", ""
        while group := [
            Suspect(*row) for row in self._database.execute(select, [last, group_size])
        ]:
            yield group
            last = group[-1].key

    def close(self) -> None:
        self._database.close()
