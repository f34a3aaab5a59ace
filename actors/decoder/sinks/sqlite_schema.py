"""The SQLite table's columns, added as new attributes arrive, and the catalogue of them."""

import sqlite3
from collections.abc import Iterable

from blizzard.actors.decoder.errors import SinkFailed
from blizzard.actors.decoder.rows.columns import KEPT_IN_KEYS
from blizzard.actors.decoder.rows.layout import RowLayout
from blizzard.actors.decoder.sinks.table import BOOKKEEPING_VERSION, check_version

_BOOKKEEPING = (
    """create table if not exists _blizzard_columns (
        table_name text collate nocase, role text, name text, column_name text,
        primary key (table_name, role, name))""",
    """create table if not exists _blizzard_keys (
        table_name text collate nocase, key text, state text,
        primary key (table_name, key)) without rowid""",
    """create table if not exists _blizzard_sources (
        table_name text collate nocase primary key, source_table text)""",
)
# The time, delete and overflow columns.
_ADDED_COLUMN_COUNT = 3
# "bigint", as an "integer" primary key would stand in for the rowid. No SQL type holds every
# BIG_DECIMAL or JSON value unchanged.
_SQL_TYPES = {
    **dict.fromkeys(["INT", "LONG", "TIMESTAMP"], "bigint"),
    **dict.fromkeys(["FLOAT", "DOUBLE"], "double"),
    **dict.fromkeys(["STRING", "BYTES"], "varchar"),
    "BOOLEAN": "boolean",
}


def quote(name: str) -> str:
    """Spell any name as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def _key_clause(columns: Iterable[str]) -> str:
    key = ", ".join(map(quote, columns))
    return f", primary key ({key})" if key else ""


class TableSchema:
    """One table's columns as of the current write transaction, which the caller holds.

    An attribute's type may differ from item to item. So unless a schema fixes it, its column
    declares none and SQLite converts nothing: "007" stays text.
    """

    def __init__(self, database: sqlite3.Connection, table: str, layout: RowLayout) -> None:
        """Load the table's columns, making the table first if there is none."""
        self._database = database
        self._table = table
        self._layout = layout
        self._types = dict(layout.declared)
        self._overflow_column: str | None = None
        self.source_table: str | None = None
        """The DynamoDB table that this one mirrors, once a record has named it."""
        self.key_names: list[str] = []
        self.columns: dict[str, str] = {}
        """Each attribute's column."""
        self._check_version()
        for statement in _BOOKKEEPING:
            database.execute(statement)
        if database.execute("select 1 from pragma_table_info(?)", [table]).fetchone():
            self._load()
        else:
            self._create()
        self.add_columns(self._types)

    def set_key(self, key: Iterable[str]) -> None:
        """Give a new table its primary key. Until then it can only be empty."""
        self._database.execute(f"drop table {quote(self._table)}")
        self.key_names = list(key)
        self.columns = {}
        self._create()
        self.add_columns(self._types)

    def set_source_table(self, name: str) -> None:
        self.source_table = name
        self._database.execute("insert into _blizzard_sources values (?, ?)", [self._table, name])

    def overflow_column(self) -> str:
        """The column that holds, as JSON, the attributes that came after SQLite's last column."""
        if self._overflow_column is None:
            self._overflow_column = self._unused_name("_overflow")
            self._catalogue("overflow", "", self._overflow_column)
            self._add_column(quote(self._overflow_column))
        return self._overflow_column

    def add_columns(self, names: Iterable[str]) -> None:
        """Give each of these attributes a column, while SQLite has room for more."""
        room = self._database.getlimit(sqlite3.SQLITE_LIMIT_COLUMN) - _ADDED_COLUMN_COUNT
        for name in names:
            if name not in self.columns and len(self.columns) < room:
                self._add_column(self._define_column("attribute", name))

    def check_stored_keys(self) -> None:
        """Refuse a schema that would turn 17 into "17", or back, and so give a key a second row."""
        declared = self._declared_types()
        for index, name in enumerate(sorted(self.key_names)):
            sql_type = self._sql_type(name)
            if not sql_type or declared.get(self.columns[name]):
                continue
            # `_blizzard_keys` has the deleted keys too, which the table itself does not.
            found = self._database.execute(
                "select key from _blizzard_keys "
                "where table_name = ? and (json_type(key, ?) = 'text') != ?",
                [self._table, f"$[{index}]", sql_type == "varchar"],
            ).fetchone()
            if found:
                raise SinkFailed(
                    f"the schema's {self._types[name]} would change the keys stored in column "
                    f"{self.columns[name]!r} of table {self._table!r}, such as {found[0]}; "
                    "give it a dataType that agrees, or choose another --table"
                )

    def _check_version(self) -> None:
        """A file of the first release has no version, and is of version 1."""
        run = self._database.execute
        run("create table if not exists _blizzard_version (version integer not null)")
        if found := run("select version from _blizzard_version").fetchone():
            check_version(found[0], "this SQLite file")
        else:
            run("insert into _blizzard_version values (?)", [BOOKKEEPING_VERSION])

    def _declared_types(self) -> dict[str, str]:
        return dict(
            self._database.execute("select name, type from pragma_table_info(?)", [self._table])
        )

    def _add_column(self, definition: str) -> None:
        try:
            self._database.execute(f"alter table {quote(self._table)} add column {definition}")
        except sqlite3.OperationalError as error:
            if "rowid alias" not in str(error):
                raise
            self._rebuild_with(definition)

    def _rebuild_with(self, definition: str) -> None:
        """Newer SQLite takes a column named rowid, oid or _rowid_ only in a new table."""
        run, table = self._database.execute, quote(self._table)
        creation, *indexes_and_triggers = (
            sql
            for (sql,) in run(
                "select sql from sqlite_master where tbl_name = ? collate nocase "
                "and sql is not null order by type != 'table'",
                [self._table],
            )
        )
        key = run("select name from pragma_table_info(?) where pk order by pk", [self._table])
        ending = f"{_key_clause(name for (name,) in key)})"
        columns = ", ".join(map(quote, self._declared_types()))
        run(f"create table _blizzard_rebuilt as select {columns} from {table} not indexed")
        run(f"drop table {table}")
        run(f"{creation.removesuffix(ending)}, {definition}{ending}")
        run(f"insert into {table} ({columns}) select * from _blizzard_rebuilt")
        run("drop table _blizzard_rebuilt")
        for statement in indexes_and_triggers:
            run(statement)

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
        if (added["time"], added["delete"]) != (
            self._layout.time_column,
            self._layout.delete_column,
        ):
            raise SinkFailed(
                f"table {self._table!r} has the time column {added['time']!r} and the delete "
                f"column {added['delete']!r}; name those in the config, or choose another --table"
            )
        for role, name, column in entries:
            if role == "key":
                self.key_names.append(name)
            if role in ("key", "attribute"):
                self.columns[name] = column
            elif role == "overflow":
                self._overflow_column = column
        source = self._database.execute(
            "select source_table from _blizzard_sources where table_name = ?", [self._table]
        ).fetchone()
        self.source_table = source[0] if source else None
        self._check_types()

    def _check_types(self) -> None:
        """Refuse a typed column that the schema no longer matches: SQLite would convert values."""
        declared = self._declared_types()
        for name, column in self.columns.items():
            if declared.get(column) and declared[column] != self._sql_type(name):
                raise SinkFailed(
                    f"column {column!r} of table {self._table!r} was made {declared[column]} by a "
                    "schema; pass a --schema that agrees, or choose another --table"
                )

    def _create(self) -> None:
        # Dropping the table is how a user starts over, so what was known of it must go too.
        for bookkeeping in ("_blizzard_columns", "_blizzard_keys", "_blizzard_sources"):
            self._database.execute(f"delete from {bookkeeping} where table_name = ?", [self._table])
        time_column, delete_column = self._layout.time_column, self._layout.delete_column
        self._catalogue("time", time_column, time_column)
        self._catalogue("delete", delete_column, delete_column)
        parts = [self._define_column("key", name) for name in self.key_names]
        parts += [f"{quote(time_column)} integer", f"{quote(delete_column)} boolean"]
        key = _key_clause(self.columns[name] for name in self.key_names)
        self._database.execute(f"create table {quote(self._table)} ({', '.join(parts)}{key})")

    def _define_column(self, role: str, name: str) -> str:
        column = self.columns[name] = self._unused_name(name)
        self._catalogue(role, name, column)
        return f"{quote(column)} {self._sql_type(name)}"

    def _sql_type(self, name: str) -> str:
        kind = self._types.get(name, "")
        return "" if name in self.key_names and kind in KEPT_IN_KEYS else _SQL_TYPES.get(kind, "")

    def _unused_name(self, name: str) -> str:
        in_use = (self._layout.time_column, self._layout.delete_column, *self.columns.values())
        # SQLite ignores the case of ASCII letters only, as `bytes.lower` does.
        taken = {column.encode().lower() for column in in_use}
        column = name.replace("\0", "_")
        while column.encode().lower() in taken:
            column += "_"
        return column

    def _catalogue(self, role: str, name: str, column: str) -> None:
        self._database.execute(
            "insert into _blizzard_columns values (?, ?, ?, ?)", [self._table, role, name, column]
        )
