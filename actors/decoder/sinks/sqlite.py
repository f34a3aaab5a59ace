"""An upsert table in SQLite: one row for each live key, readable while it is written."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import TypeVar

import msgspec
import structlog

from blizzard.actors.decoder.errors import SinkFailed
from blizzard.actors.decoder.rows.layout import RowLayout, encode_json, time_ms
from blizzard.actors.decoder.sinks.sqlite_schema import TableSchema, quote
from blizzard.actors.decoder.sinks.table import Standing, StoredTable, TableSink, decode_state
from blizzard.actors.runtime.syncing import sync_fully
from blizzard.wire.dynamodb.attributes import Item, Value
from blizzard.wire.dynamodb.changes import Change, KeyState

_T = TypeVar("_T")
SqlValue = str | int | float | None

_LOCK_WAIT_SECONDS = 30.0
_RETRY_SECONDS = 0.02
_INTEGERS = range(-(2**63), 2**63)
_decode_item = msgspec.json.Decoder(dict, float_hook=Decimal).decode

log = structlog.get_logger()


class SqliteSink(TableSink):
    def __init__(
        self,
        path: Path,
        table: str,
        layout: RowLayout,
        key_names: Sequence[str] = (),
        *,
        must_exist: bool = False,
    ) -> None:
        super().__init__(table, key_names)
        self._path = path
        self._layout = layout
        self._doubles = {name for name, kind in layout.declared if kind in ("FLOAT", "DOUBLE")}
        self._columns_warned_of: set[str] = set()
        if must_exist and not path.is_file():
            raise SinkFailed(f"there is no file {path}; give --sqlite the mirror's")
        if not path.parent.is_dir():
            raise SinkFailed(
                f"cannot write {path}: there is no directory {path.parent}; make it first"
            )
        with self._errors_named():
            self._database = sqlite3.connect(path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None)
            sync_fully(self._database)
            columns = "select 1 from pragma_table_info(?)"
            if must_exist and not self._database.execute(columns, [table]).fetchall():
                raise SinkFailed(f"{path} has no table {table!r}; check --table")
            self._switch_to_wal()
        with self._transaction(writes=True) as stored:
            self._adopt(stored)
            stored.check_stored_keys()

    def transact(self, work: Callable[[StoredTable], _T], *, writes: bool = True) -> _T:
        with self._transaction(writes) as stored:
            return work(stored)

    def as_stored(self, item: Item) -> Item:
        stored = _as_stored(item)
        for name in self._doubles & stored.keys() - set(self.key_names):
            stored[name] = _read_back(float(str(stored[name])))
        return stored

    def check_key(self, key: Item, text: str) -> None:
        """SQLite holds any key."""

    def close(self) -> None:
        self._database.close()

    def _switch_to_wal(self) -> None:
        # Unlike other statements, this one fails at once if another process is also starting.
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while True:
            try:
                self._database.execute("pragma journal_mode = wal")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(_RETRY_SECONDS)

    @contextmanager
    def _errors_named(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise SinkFailed(
                f"cannot write table {self.table!r} in {self._path}: {error}"
            ) from None

    @contextmanager
    def _transaction(self, writes: bool) -> Iterator["_SqliteTable"]:
        with self._errors_named(), self._database:
            self._database.execute("begin immediate" if writes else "begin")
            stored = _SqliteTable(self._database, self.table, self._layout)
            yield stored
        for column in stored.long_number_columns - self._columns_warned_of:
            self._columns_warned_of.add(column)
            log.warning(
                "a number too long for SQLite is kept as text, which compares above every "
                f"number; compare and sort this column by cast({quote(column)} as numeric)"
            )


class _SqliteTable(TableSchema):
    def __init__(self, database: sqlite3.Connection, table: str, layout: RowLayout) -> None:
        super().__init__(database, table, layout)
        self.long_number_columns: set[str] = set()

    def states(self, keys: Iterable[str]) -> dict[str, KeyState]:
        select = "select state from _blizzard_keys where table_name = ? and key = ?"
        return {
            key: decode_state(state)
            for key in keys
            for (state,) in self._database.execute(select, (self._table, key))
        }

    def write(self, standing: Standing) -> None:
        self._database.executemany(
            "insert or replace into _blizzard_keys values (?, ?, ?)",
            [(self._table, key, encode_json(s).decode()) for key, s in standing.states.items()],
        )
        changes = standing.changes.values()
        self._database.executemany(
            f"delete from {quote(self._table)} where {self._key_matches()}",
            [self._key_values(change.key) for change in changes if change.deleted],
        )
        self._replace_rows([change for change in changes if not change.deleted])

    def rows(self, keys: Sequence[Item]) -> list[Item]:
        overflow = quote(self._overflow_column) if self._overflow_column else "null"
        columns = ", ".join(map(quote, self.columns.values()))
        select = (
            f"select {overflow}, {columns} from {quote(self._table)} where {self._key_matches()}"
        )
        rows = []
        for key in keys:
            for rest, *values in self._database.execute(select, self._key_values(key)):
                pairs = zip(self.columns, values, strict=True)
                row = {name: _read_back(value) for name, value in pairs if value is not None}
                rows.append(row | _read_overflow(rest) if rest else row)
        return rows

    def keys(self) -> Iterator[Item]:
        columns = ", ".join(quote(self.columns[name]) for name in self.key_names)
        for values in self._database.execute(f"select {columns} from {quote(self._table)}"):
            yield dict(zip(self.key_names, map(_read_back, values), strict=True))

    def _key_matches(self) -> str:
        return " and ".join(f"{quote(self.columns[name])} is ?" for name in self.key_names)

    def _key_values(self, key: Item) -> list[SqlValue]:
        return [_sql_value(key.get(name)) for name in self.key_names]

    def _replace_rows(self, changes: Sequence[Change]) -> None:
        # One statement for each set of attributes, so that a wide table does not slow narrow rows.
        rows_by_names: dict[tuple[tuple[str, ...], bool], list[list[SqlValue]]] = defaultdict(list)
        for change in changes:
            item = change.item
            rest: Item = {}
            if not item.keys() <= self.columns.keys():
                self.add_columns(item)
                rest = {name: item[name] for name in item if name not in self.columns}
                item = {name: item[name] for name in item if name not in rest}
            row = [time_ms(change), False, *map(_sql_value, item.values())]
            if _Digits in map(type, row):
                self._note_long_numbers(item)
            if rest:
                row.append(_sql_value(rest))
            rows_by_names[tuple(item), bool(rest)].append(row)
        for (names, overflows), rows in rows_by_names.items():
            columns = [self._layout.time_column, self._layout.delete_column]
            columns += [self.columns[name] for name in names]
            if overflows:
                columns.append(self.overflow_column())
            self._database.executemany(
                f"insert or replace into {quote(self._table)} ({', '.join(map(quote, columns))}) "
                f"values ({', '.join('?' * len(columns))})",
                rows,
            )

    def _note_long_numbers(self, item: Item) -> None:
        for name, value in item.items():
            if type(_sql_value(value)) is _Digits and self._sql_type(name) != "double":
                self.long_number_columns.add(self.columns[name])


class _Digits(str):
    """A number that is stored as text."""


def _sql_value(value: Value) -> SqlValue:
    """A number is stored as one if it reads back the same, and otherwise as its digits."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, int):
        return value if value in _INTEGERS else _Digits(value)
    if isinstance(value, Decimal):
        nearest = float(value)
        return nearest if Decimal(repr(nearest)) == value else _Digits(value)
    return encode_json(value).decode()


def _read_back(value: SqlValue) -> Value:
    if isinstance(value, float):
        return Decimal(repr(value))
    if isinstance(value, int):
        return int(value)
    return None if value is None else str(value)


def _as_stored(item: Item) -> Item:
    return {name: _read_back(_sql_value(item[name])) for name in item if item[name] is not None}


def _read_overflow(text: str) -> Item:
    try:
        return _as_stored(_decode_item(text))
    except (msgspec.DecodeError, TypeError):
        return {"_overflow": str(text)}  # No decoder wrote this.
