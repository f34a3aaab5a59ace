"""Rows and key states, written and read in bulk. Each statement gets its rows as one document."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

import msgspec

from blizzard.actors.decoder.rows.layout import RowLayout, encode_json, time_ms
from blizzard.actors.decoder.sinks.postgres.connection import Database, one
from blizzard.actors.decoder.sinks.postgres.schema import TableSchema, quote
from blizzard.actors.decoder.sinks.postgres.spelling import escape_nul, unescape_nul
from blizzard.actors.decoder.sinks.table import Standing
from blizzard.wire.dynamodb.attributes import Item
from blizzard.wire.dynamodb.changes import Change, KeyState

_encode_lines = msgspec.json.Encoder().encode_lines
_decode_states = msgspec.json.Decoder(dict[str, KeyState]).decode
_decode_row = msgspec.json.Decoder(dict, float_hook=Decimal).decode


class PostgresTable(TableSchema):
    def __init__(self, database: Database, table: str, layout: RowLayout, *, writes: bool) -> None:
        super().__init__(database, table, layout, writes=writes)
        self.overflowed: set[str] = set()
        """The attributes that this transaction has put in the overflow column."""

    def states(self, keys: Iterable[str]) -> dict[str, KeyState]:
        found = one(
            self.database,
            "select '{' || string_agg(to_json(key) || ':' || state, ',') || '}' "
            f"from {self._keys_table} where key = any({_lines(1)})",
            "\n".join(keys),
        )
        return _decode_states(found) if found else {}

    def write(self, standing: Standing) -> None:
        changes = standing.changes.values()
        if standing.states:
            self._write_states(standing.states)
        if deleted := [change.key for change in changes if change.deleted]:
            self.database.execute(
                f"delete from {quote(self._table)} t using {self._given_keys()}",
                [self._keys_document(deleted)],
            )
        if live := [change for change in changes if not change.deleted]:
            self._upsert(self._by_column(live))

    def rows(self, keys: Sequence[Item]) -> list[Item]:
        select = f"select to_json(t.*)::text from {quote(self._table)} t, {self._given_keys()}"
        fitting = [key for key in keys if all(self.columns[n].holds(key[n]) for n in key)]
        found = self.database.execute(select, [self._keys_document(fitting)])
        return [self._attributes(text) for (text,) in found]

    def keys(self) -> Iterator[Item]:
        select = f"select {self._names(self.key_names)} from {quote(self._table)}"
        with self.database.cursor("keys") as cursor:
            cursor.itersize = 10_000
            cursor.execute(f"select to_json(k.*)::text from ({select}) k")
            for (text,) in cursor:
                yield self._attributes(text)

    def _write_states(self, states: dict[str, KeyState]) -> None:
        self.database.execute(
            f"insert into {self._keys_table} select unnest({_lines(1)}), unnest({_lines(2)}) "
            "on conflict (key) do update set state = excluded.state",
            ["\n".join(states), _encode_lines(states.values())[:-1].decode()],
        )

    def _by_column(self, changes: Sequence[Change]) -> list[Item]:
        rows = []
        plain_shapes = set()
        time_column = self._time_column
        for change in changes:
            item = change.item
            # Most items are like an earlier one, and need no column looked up.
            shape = (*item, *map(type, item.values()))
            if shape in plain_shapes:
                row = item.copy()
            else:
                row = self._fit(item)
                if self._is_plain(item):
                    plain_shapes.add(shape)
            row[time_column] = time_ms(change)
            rows.append(row)
        return rows

    def _is_plain(self, item: Item) -> bool:
        """Whether each value belongs in the column of its attribute's name. A null fills none."""
        columns = ((self.columns.get(name), name, value) for name, value in item.items())
        return all(
            value is None or (column and column.name == name and column.holds(value))
            for column, name, value in columns
        )

    def _fit(self, item: Item) -> Item:
        self.add_columns(item)
        row: Item = {}
        rest: Item = {}
        for name, value in item.items():
            if value is not None:
                column = self.columns.get(name)
                if column and column.holds(value):
                    row[column.name] = value
                else:
                    rest[name] = value
        if rest:
            row[self.overflow_column()] = rest
            self.overflowed.update(rest)
        return row

    def _upsert(self, rows: Sequence[Item]) -> None:
        types = {quote(column.name): column.sql_type for column in self.columns.values()}
        types[quote(self._time_column)] = "bigint"
        if overflow := self._catalogue.overflow_column:
            types[quote(overflow)] = "jsonb"
        key = {quote(self.columns[name].name) for name in self.key_names}
        updates = ", ".join(f"{name} = excluded.{name}" for name in types if name not in key)
        self.database.execute(
            f"insert into {quote(self._table)} ({', '.join(types)}) select * from "
            f"json_to_recordset($1) r({', '.join(map(' '.join, types.items()))}) "
            f"on conflict ({self._names(self.key_names)}) do update set {updates}",
            [escape_nul(encode_json(rows)).decode()],
        )

    def _given_keys(self) -> str:
        """SQL that joins the table `t` to a `_keys_document`."""
        columns = (self.columns[name] for name in self.key_names)
        types = ", ".join(f"{quote(column.name)} {column.sql_type}" for column in columns)
        ours, given = (self._names(self.key_names, prefix) for prefix in ("t.", "k."))
        return f"json_to_recordset($1) k({types}) where ({ours}) = ({given})"

    def _keys_document(self, keys: Sequence[Item]) -> str:
        names = [(name, self.columns[name].name) for name in self.key_names]
        rows = [{column: key[name] for name, column in names} for key in keys]
        return escape_nul(encode_json(rows)).decode()

    def _attributes(self, text: str) -> Item:
        row = _decode_row(unescape_nul(text.encode()))
        item = {
            name: value
            for name, column in self.columns.items()
            if (value := row.get(column.name)) is not None
        }
        rest = row.get(self._catalogue.overflow_column) or {}
        return item | (rest if isinstance(rest, dict) else {"_overflow": rest})


def _lines(number: int) -> str:
    """SQL for the lines of a parameter. Keys and states are JSON, with no raw newline or NUL."""
    return f"string_to_array(${number}, chr(10))"
