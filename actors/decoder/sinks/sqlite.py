"""An upsert table in SQLite: one row for each live key, readable while it is written."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import msgspec

from blizzard.actors.decoder.errors import BadConfig, SinkFailed
from blizzard.actors.decoder.rows.layout import RowLayout, encode_json, time_ms
from blizzard.actors.decoder.sinks.sqlite_schema import TableSchema, quote
from blizzard.wire.dynamodb.attributes import Item, Value
from blizzard.wire.dynamodb.changes import Change, KeyState, supersedes
from blizzard.wire.dynamodb.errors import MalformedRecord

SqlValue = str | int | float | None

_LOCK_WAIT_SECONDS = 30.0
_RETRY_SECONDS = 0.02
_INTEGERS = range(-(2**63), 2**63)
_KEY_STATE = msgspec.json.Decoder(KeyState)


class SqliteSink:
    """Applies changes a transaction at a time. Every decision is made from the file itself,
    under its write lock, so several processes may share it.
    """

    def __init__(
        self, path: Path, table: str, layout: RowLayout, key_names: Sequence[str] = ()
    ) -> None:
        self._path = path
        self._table = table
        self._layout = layout
        self._pending: list[Change] = []
        if not path.parent.is_dir():
            raise SinkFailed(
                f"cannot write {path}: there is no directory {path.parent}; make it first"
            )
        with self._errors_named():
            self._database = sqlite3.connect(path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None)
            self._switch_to_wal()
            self._database.execute("pragma synchronous = full")
        with self._transaction() as schema:
            # The key is stored only once a record fits it, so a mistyped --key leaves no trace.
            self._key_names = list(key_names or schema.key_names)
            self._check_key(schema)
            schema.check_stored_keys()
            self.is_key_stored = bool(schema.key_names)
            self._source_table = schema.source_table

    def add(self, changes: Sequence[Change]) -> None:
        names_first_source = not self._source_table and any(change.table for change in changes)
        if changes and (names_first_source or not self.is_key_stored):
            self._claim(changes)
        self._pending += self._admit(changes, self._key_names, self._source_table)

    def flush(self) -> None:
        if not self._pending:
            return
        with self._transaction() as schema:
            self._check_key(schema)
            if not schema.key_names:  # Someone has dropped the table, to start over.
                schema.set_key(self._key_names)
                if self._source_table:
                    schema.set_source_table(self._source_table)
            standing = self._settle_keys(self._pending)
            self._delete_rows(schema, [change for change in standing if change.deleted])
            self._replace_rows(schema, [change for change in standing if not change.deleted])
        self._pending = []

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

    def _claim(self, changes: Sequence[Change]) -> None:
        """Store the key and source table that these changes name, unless others came first."""
        with self._transaction() as schema:
            self._check_key(schema)
            key_names = schema.key_names or self._key_names or list(changes[0].key)
            if not key_names:
                raise BadConfig("a full export names no key attributes; give them with --key")
            first_key = changes[0].key
            if not schema.key_names and first_key and first_key.keys() != set(key_names):
                # Rejecting the record instead would go on to reject the whole stream.
                raise BadConfig(
                    f"the records' key is {_listed(first_key)}, not {_listed(key_names)}; "
                    "correct --key or the schema's primaryKeyColumns"
                )
            source = schema.source_table or next(filter(None, (c.table for c in changes)), None)
            self._admit(changes, key_names, source)
            if not schema.key_names:
                schema.set_key(key_names)
            if source and not schema.source_table:
                schema.set_source_table(source)
        self._key_names, self._source_table, self.is_key_stored = key_names, source, True

    def _admit(
        self, changes: Sequence[Change], key_names: Sequence[str], source_table: str | None
    ) -> list[Change]:
        """Return the changes with their keys filled in, or refuse them all."""
        admitted = [change if change.key else change.keyed_by(key_names) for change in changes]
        expected = set(key_names)
        for change in admitted:
            if change.table not in (None, source_table):
                raise MalformedRecord(
                    f"it is from the DynamoDB table {change.table!r} but table {self._table!r} "
                    f"mirrors {source_table!r}; give each DynamoDB table its own stream and --table"
                )
            if change.key.keys() != expected:
                raise MalformedRecord(
                    f"its key is {_listed(change.key)} but table {self._table!r} is keyed by "
                    f"{_listed(expected)}; give each DynamoDB table its own stream and --table"
                )
            for name, value in change.key.items():
                if type(value) not in (str, int, Decimal):
                    raise MalformedRecord(f"key attribute {name!r} must be of type S, N or B")
        return admitted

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
        if schema.key_names and self._key_names and set(schema.key_names) != set(self._key_names):
            raise SinkFailed(
                f"table {self._table!r} is keyed by {_listed(schema.key_names)}, not "
                f"{_listed(self._key_names)}; correct --key, or choose another --table"
            )

    def _settle_keys(self, changes: Sequence[Change]) -> list[Change]:
        """Update each key's stored state, and return the changes that win, at most one a key."""
        names = sorted(self._key_names)
        states: dict[str, KeyState | None] = {}
        standing: dict[str, Change] = {}
        for change in changes:
            key = encode_json([change.key[name] for name in names]).decode()
            if key not in states:
                states[key] = self._stored_state(key)
            if supersedes(change, states[key]):
                states[key] = KeyState(
                    change.deleted, change.time_ns, change.sequence, change.exported
                )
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
        # One statement for each set of attributes, so that a wide table does not slow narrow rows.
        rows_by_names: dict[tuple[tuple[str, ...], bool], list[list[SqlValue]]] = defaultdict(list)
        for change in changes:
            item = change.item
            rest: Item = {}
            if not item.keys() <= schema.columns.keys():
                schema.add_columns(item)
                rest = {name: item[name] for name in item if name not in schema.columns}
                item = {name: item[name] for name in item if name not in rest}
            row = [time_ms(change), False, *map(_sql_value, item.values())]
            if rest:
                row.append(_sql_value(rest))
            rows_by_names[tuple(item), bool(rest)].append(row)
        for (names, overflows), rows in rows_by_names.items():
            columns = [self._layout.time_column, self._layout.delete_column]
            columns += [schema.columns[name] for name in names]
            if overflows:
                columns.append(schema.overflow_column())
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
