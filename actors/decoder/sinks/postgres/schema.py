"""The PostgreSQL table's columns, added as new attributes arrive, and the catalogue of them."""

from collections.abc import Iterable
from decimal import Decimal
from types import NoneType

import msgspec
from msgspec import Struct

from blizzard.actors.decoder.errors import SinkFailed
from blizzard.actors.decoder.rows.columns import KEPT_IN_KEYS
from blizzard.actors.decoder.rows.layout import RowLayout, encode_json
from blizzard.actors.decoder.sinks.postgres.connection import Database, lock_number, one
from blizzard.actors.decoder.sinks.postgres.spelling import column_name, shortened
from blizzard.actors.decoder.sinks.table import BOOKKEEPING_VERSION, check_version
from blizzard.wire.dynamodb.attributes import Item, Value

_BOOKKEEPING = """
    create table if not exists _blizzard_tables (
        table_name text primary key, version integer not null, catalogue text not null);
    create table if not exists _blizzard_positions (
        table_name text, reader text, part text, position text not null,
        primary key (table_name, reader, part))"""
# A row must fit a page of 8 KB, where a value takes up to 24 bytes however it is compressed.
COLUMNS_MAX = 300
_DECLARED_TYPES = {
    **dict.fromkeys(["INT", "LONG", "TIMESTAMP"], "bigint"),
    **dict.fromkeys(["FLOAT", "DOUBLE"], "double precision"),
    **dict.fromkeys(["STRING", "BYTES"], "text"),
    "BIG_DECIMAL": "numeric",
    "BOOLEAN": "boolean",
    "JSON": "jsonb",
}
_NATURAL_TYPES = {str: "text", int: "numeric", Decimal: "numeric", bool: "boolean"}
# Only a schema keeps numbers within these.
_NARROW_TYPES = ("bigint", "double precision")


class Column(Struct, array_like=True, frozen=True):
    name: str
    sql_type: str

    def holds(self, value_type: type) -> bool:
        kind = "numeric" if self.sql_type in _NARROW_TYPES else self.sql_type
        return value_type is NoneType or kind in ("jsonb", _NATURAL_TYPES.get(value_type))


class Catalogue(Struct):
    """What `_blizzard_tables` has for one table, as JSON."""

    time_column: str
    delete_column: str
    columns: dict[str, Column] = {}
    """By attribute."""
    key_names: list[str] = []
    source_table: str | None = None
    overflow_column: str | None = None


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _natural_type(value: Value) -> str:
    return _NATURAL_TYPES.get(type(value), "jsonb")


def make_bookkeeping(database: Database) -> None:
    if one(database, "select current_schema()") is None:
        raise SinkFailed("no schema in PostgreSQL's search_path exists; create one")
    _lock(database, "bookkeeping")
    if not has_table(database, "_blizzard_tables"):
        database.execute(_BOOKKEEPING)


def has_table(database: Database, table: str) -> bool:
    find = "select to_regclass(format('%I.%I', current_schema(), $1::text)) is not null"
    return bool(one(database, find, table))


class TableSchema:
    """One table's columns as of the current transaction, which the caller holds."""

    def __init__(self, database: Database, table: str, layout: RowLayout, *, writes: bool) -> None:
        """Load the table's columns, making the table first if there is none."""
        self.database = database
        self._table = table
        self._declared = dict(layout.declared)
        self._keys_table = quote(shortened(f"_blizzard_keys_{table}"))
        self._time_column = column_name(layout.time_column, ())
        self._delete_column = column_name(layout.delete_column, [self._time_column])
        if writes:
            _lock(database, f"table {table}")
        self._catalogue = self._load() if has_table(database, table) else self._create()
        self.columns = self._catalogue.columns
        self.key_names = self._catalogue.key_names
        self.source_table = self._catalogue.source_table
        self._check_types()
        if writes:
            self.add_columns(dict.fromkeys(self._declared))

    def set_key(self, key: Item) -> None:
        for name, value in key.items():
            if name in self.columns:
                self._alter(f"drop column {quote(self.columns.pop(name).name)}")
            self.key_names.append(name)
            self._add_column(name, self._declared_type(name) or _natural_type(value))
        self._alter(f"add primary key ({self._names(key)})")
        self._save()

    def set_source_table(self, name: str) -> None:
        self.source_table = self._catalogue.source_table = name
        self._save()

    def add_columns(self, item: Item) -> None:
        """Give each attribute a column of its value's type, while there is room for more."""
        count = len(self.columns)
        for name, value in item.items():
            has_type = value is not None or name in self._declared
            if has_type and name not in self.columns and len(self.columns) < COLUMNS_MAX:
                self._add_column(name, self._declared_type(name) or _natural_type(value))
        if len(self.columns) > count:
            self._save()

    def overflow_column(self) -> str:
        """The column that holds, as JSON, the attributes that no other column can."""
        if self._catalogue.overflow_column is None:
            self._catalogue.overflow_column = self._unused_name("_overflow")
            self._alter(f"add column {quote(self._catalogue.overflow_column)} jsonb")
            self._save()
        return self._catalogue.overflow_column

    def _names(self, attributes: Iterable[str], prefix: str = "") -> str:
        return ", ".join(prefix + quote(self.columns[name].name) for name in attributes)

    def _declared_type(self, name: str) -> str | None:
        kind = self._declared.get(name)
        is_unconverted = name in self.key_names and (kind in KEPT_IN_KEYS or kind == "JSON")
        return None if kind is None or is_unconverted else _DECLARED_TYPES[kind]

    def _check_types(self) -> None:
        for name, column in self.columns.items():
            declared = self._declared_type(name)
            if column.sql_type in _NARROW_TYPES and declared != column.sql_type:
                raise SinkFailed(
                    f"column {column.name!r} of table {self._table!r} was made {column.sql_type} "
                    "by a schema; pass a --schema that agrees, or choose another --table"
                )
            is_text = column.sql_type == "text"
            if declared and name in self.key_names and is_text != (declared == "text"):
                raise SinkFailed(
                    f"the schema's {self._declared[name]} would change the keys stored in column "
                    f"{column.name!r} of table {self._table!r}; give it a dataType that agrees, "
                    "or choose another --table"
                )

    def _load(self) -> Catalogue:
        select = "select version, catalogue from _blizzard_tables where table_name = $1"
        found = self.database.execute(select, [self._table]).fetchone()
        if found is None:
            raise SinkFailed(
                f"table {self._table!r} exists and was not made by a decoder; "
                "choose another with --table"
            )
        check_version(found[0], "this PostgreSQL database")
        catalogue = msgspec.json.decode(found[1], type=Catalogue)
        added = (catalogue.time_column, catalogue.delete_column)
        if added != (self._time_column, self._delete_column):
            raise SinkFailed(
                f"table {self._table!r} has the time column {added[0]!r} and the delete "
                f"column {added[1]!r}; name those in the config, or choose another --table"
            )
        return catalogue

    def _create(self) -> Catalogue:
        # Dropping the table is how a user starts over, so what was known of it must go too.
        run = self.database.execute
        run("delete from _blizzard_positions where table_name = $1", [self._table])
        run(f"drop table if exists {self._keys_table}")
        run(
            f'create table {self._keys_table} (key text collate "C" primary key, '
            "state text not null) with (fillfactor = 80)"
        )
        run(
            f"create table {quote(self._table)} ({quote(self._time_column)} bigint, "
            f"{quote(self._delete_column)} boolean default false)"
        )
        self._catalogue = Catalogue(self._time_column, self._delete_column)
        self._save()
        return self._catalogue

    def _add_column(self, name: str, sql_type: str) -> None:
        column = self.columns[name] = Column(self._unused_name(name), sql_type)
        self._alter(f"add column {quote(column.name)} {sql_type}")

    def _unused_name(self, name: str) -> str:
        taken = {column.name for column in self.columns.values()}
        added = {self._time_column, self._delete_column, self._catalogue.overflow_column or ""}
        return column_name(name, taken | added)

    def _alter(self, action: str) -> None:
        self.database.execute(f"alter table {quote(self._table)} {action}")

    def _save(self) -> None:
        self.database.execute(
            "insert into _blizzard_tables values ($1, $2, $3) on conflict (table_name) "
            "do update set version = excluded.version, catalogue = excluded.catalogue",
            [self._table, BOOKKEEPING_VERSION, encode_json(self._catalogue).decode()],
        )


def _lock(database: Database, name: str) -> None:
    take = "select pg_advisory_xact_lock(hashtext(current_schema()), $1)"
    database.execute(take, [lock_number(name)])
