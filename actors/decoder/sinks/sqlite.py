"""An upsert table in SQLite: one row for each live key, readable while it is written."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import msgspec

from blizzard.actors.decoder.errors import SinkFailed
from blizzard.actors.decoder.sinks.sqlite_schema import TableSchema, quote
from blizzard.wire.dynamodb.attributes import Value
from blizzard.wire.dynamodb.changes import Change, KeyState, supersedes
from blizzard.wire.dynamodb.errors import MalformedRecord
from blizzard.wire.dynamodb.rows import RowLayout, encode_json, time_ms

SqlValue = str | int | float | None

_LOCK_WAIT_SECONDS = 30.0
_INTEGERS = range(-(2**63), 2**63)
_KEY_STATE = msgspec.json.Decoder(KeyState)


class SqliteSink:
    """Applies changes a transaction at a time. Every decision is made from the file itself."""

    def __init__(
        self, path: Path, table: str, layout: RowLayout, key_names: Sequence[str] = ()
    ) -> None:
        self._path = path
        self._table = table
        self._layout = layout
        self._pending: list[Change] = []
        with self._errors_named():
            self._database = sqlite3.connect(path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None)
            self._database.execute("pragma journal_mode = wal")
            self._database.execute("pragma synchronous = full")
        with self._transaction() as schema:
            # A key that is only claimed is not stored, so a mistyped --key leaves no trace.
            self._key_names = list(key_names or schema.key_names)
            self._check_key(schema)

    def add(self, changes: Sequence[Change]) -> None:
        if changes and not self._key_names:
            self._key_names = list(changes[0].key)
        expected = set(self._key_names)
        for change in changes:
            if change.key.keys() != expected:
                raise MalformedRecord(
                    f"its key is {_listed(change.key)} but table {self._table!r} is keyed by "
                    f"{_listed(expected)}; check --key, and give each DynamoDB table its own queue"
                )
            for name, value in change.key.items():
                if type(value) not in (str, int, Decimal):
                    raise MalformedRecord(f"key attribute {name!r} must be of type S, N or B")
        self._pending += changes

    def flush(self) -> None:
        if not self._pending:
            return
        with self._transaction() as schema:
            self._check_key(schema)
            if not schema.key_names:
                schema.set_key(self._key_names)
            standing = self._settle_keys(self._pending)
            self._delete_rows(schema, [change for change in standing if change.deleted])
            self._replace_rows(schema, [change for change in standing if not change.deleted])
        self._pending = []

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _errors_named(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise SinkFailed(
                f"cannot write table {self._table!r} in {self._path}: {error}"
            ) from None

    @contextmanager
    def _transaction(self) -> Iterator[TableSchema]:
        with self._errors_named(), self._database:
            self._database.execute("begin immediate")
            yield TableSchema(self._database, self._table, self._layout)

    def _check_key(self, schema: TableSchema) -> None:
        if schema.key_names and set(schema.key_names) != set(self._key_names):
            raise SinkFailed(
                f"table {self._table!r} is keyed by {_listed(schema.key_names)}, not "
                f"{_listed(self._key_names)}; correct --key, or choose another --table"
            )

    def _settle_keys(self, changes: Sequence[Change]) -> list[Change]:
        """Advance each key's state, and return the one change to each key that reaches its row."""
        names = sorted(self._key_names)
        states: dict[str, KeyState | None] = {}
        standing: dict[str, Change] = {}
        for change in changes:
            key = encode_json([change.key[name] for name in names]).decode()
            if key not in states:
                states[key] = self._stored_state(key)
            if supersedes(change, states[key]):
                states[key] = KeyState(change.deleted, change.time_ns, change.sequence)
                standing[key] = change
        self._database.executemany(
            "insert or replace into _blizzard_keys values (?, ?, ?)",
            [(self._table, key, encode_json(states[key]).decode()) for key in standing],
        )
        return list(standing.values())

    def _stored_state(self, key: str) -> KeyState | None:
        found = self._database.execute(
            "select state from _blizzard_keys where table_name = ? and key = ?", (self._table, key)
        ).fetchone()
        return _KEY_STATE.decode(found[0]) if found else None

    def _delete_rows(self, schema: TableSchema, changes: Sequence[Change]) -> None:
        matches = " and ".join(f"{quote(schema.columns[name])} = ?" for name in self._key_names)
        self._database.executemany(
            f"delete from {quote(self._table)} where {matches}",
            [[_sql_value(change.key[name]) for name in self._key_names] for change in changes],
        )

    def _replace_rows(self, schema: TableSchema, changes: Sequence[Change]) -> None:
        # A statement for each set of attributes keeps a row's cost apart from the table's width.
        rows_by_names: dict[tuple[str, ...], list[list[SqlValue]]] = defaultdict(list)
        for change in changes:
            row = [time_ms(change), False, *map(_sql_value, change.item.values())]
            rows_by_names[tuple(change.item)].append(row)
        for names, rows in rows_by_names.items():
            schema.add_columns(names)
            columns = [self._layout.time_column, self._layout.delete_column]
            columns += [schema.columns[name] for name in names]
            self._database.executemany(
                f"insert or replace into {quote(self._table)} ({', '.join(map(quote, columns))}) "
                f"values ({', '.join('?' * len(columns))})",
                rows,
            )


def _sql_value(value: Value) -> SqlValue:
    """A number is stored as one if it reads back the same, and otherwise as its digits."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, int):
        return value if value in _INTEGERS else str(value)
    if isinstance(value, Decimal):
        nearest = float(value)
        return nearest if Decimal(repr(nearest)) == value else str(value)
    return encode_json(value).decode()


def _listed(names: Iterable[str]) -> str:
    return f"({', '.join(sorted(names))})"
