"""The SQLite table's columns, which appear as attributes do, and the catalogue that names them."""

import sqlite3
from collections.abc import Iterable, Sequence

from blizzard.actors.decoder.errors import SinkFailed
from blizzard.wire.dynamodb.rows import RowLayout

_BOOKKEEPING = (
    """create table if not exists _blizzard_columns (
        table_name text collate nocase, role text, name text, column_name text,
        primary key (table_name, role, name))""",
    """create table if not exists _blizzard_keys (
        table_name text collate nocase, key text, state text,
        primary key (table_name, key)) without rowid""",
)


def quote(name: str) -> str:
    """Spell any name as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


class TableSchema:
    """One table's columns as of the current write transaction, which the caller holds.

    Attribute columns declare no type, so SQLite converts nothing: "007" stays text.
    """

    def __init__(self, database: sqlite3.Connection, table: str, layout: RowLayout) -> None:
        """Load the table's columns, making the table first if there is none."""
        self._database = database
        self._table = table
        self._layout = layout
        self.key_names: list[str] = []
        self.columns: dict[str, str] = {}
        """Each attribute's column."""
        for statement in _BOOKKEEPING:
            database.execute(statement)
        if database.execute("select 1 from pragma_table_info(?)", [table]).fetchone():
            self._load()
        else:
            self._create()

    def set_key(self, names: Sequence[str]) -> None:
        """Give a new table its primary key. Until then it can only be empty."""
        self._database.execute(f"drop table {quote(self._table)}")
        self.key_names = list(names)
        self._create()

    def add_columns(self, names: Iterable[str]) -> None:
        """Make sure that each of these attributes has a column."""
        for name in names:
            if name not in self.columns:
                column = self._assign_column("attribute", name)
                self._database.execute(
                    f"alter table {quote(self._table)} add column {quote(column)}"
                )

    def _load(self) -> None:
        entries = self._database.execute(
            "select role, name, column_name from _blizzard_columns where table_name = ?",
            [self._table],
        ).fetchall()
        if not entries:
            raise SinkFailed(
                f"table {self._table!r} exists and was not made by a decoder; "
                "choose another with --table"
            )
        added = {role: column for role, _, column in entries if role in ("time", "delete")}
        if RowLayout(added["time"], added["delete"]) != self._layout:
            raise SinkFailed(
                f"table {self._table!r} has the time column {added['time']!r} and the delete "
                f"column {added['delete']!r}; name those in the config, or choose another --table"
            )
        self.key_names = [name for role, name, _ in entries if role == "key"]
        self.columns = {name: column for role, name, column in entries if role not in added}

    def _create(self) -> None:
        # Dropping the table is how a user starts over, so what was known of it must go too.
        for bookkeeping in ("_blizzard_columns", "_blizzard_keys"):
            self._database.execute(f"delete from {bookkeeping} where table_name = ?", [self._table])
        time_column, delete_column = self._layout.time_column, self._layout.delete_column
        self._catalogue("time", time_column, time_column)
        self._catalogue("delete", delete_column, delete_column)
        key = [quote(self._assign_column("key", name)) for name in self.key_names]
        parts = [*key, f"{quote(time_column)} integer", f"{quote(delete_column)} boolean"]
        if key:
            parts.append(f"primary key ({', '.join(key)})")
        self._database.execute(f"create table {quote(self._table)} ({', '.join(parts)})")

    def _assign_column(self, role: str, name: str) -> str:
        in_use = (self._layout.time_column, self._layout.delete_column, *self.columns.values())
        # SQLite ignores the case of ASCII letters only, as `bytes.lower` does.
        taken = {column.encode().lower() for column in in_use}
        column = name.replace("\0", "_")
        while column.encode().lower() in taken:
            column += "_"
        self.columns[name] = column
        self._catalogue(role, name, column)
        return column

    def _catalogue(self, role: str, name: str, column: str) -> None:
        self._database.execute(
            "insert into _blizzard_columns values (?, ?, ?, ?)", [self._table, role, name, column]
        )
