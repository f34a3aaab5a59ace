"""Rows and key states, written and read in bulk."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain

import msgspec
from psycopg.errors import UniqueViolation

from blizzard.actors.decoder.rows.layout import RowLayout, encode_json, time_ms
from blizzard.actors.decoder.sinks.postgres.connection import Database, one
from blizzard.actors.decoder.sinks.postgres.copying import copy, encode_lines, fields, json_fields
from blizzard.actors.decoder.sinks.postgres.schema import COLUMNS_MAX, Column, TableSchema, quote
from blizzard.actors.decoder.sinks.postgres.spelling import escape_nul, shortened, unescape_nul
from blizzard.actors.decoder.sinks.table import Standing
from blizzard.wire.dynamodb.attributes import Item, Value
from blizzard.wire.dynamodb.changes import Change, KeyState

_decode_states = msgspec.json.Decoder(dict[str, KeyState]).decode
_decode_row = msgspec.json.Decoder(dict, float_hook=Decimal).decode


class PostgresTable(TableSchema):
    def __init__(self, database: Database, table: str, layout: RowLayout, *, writes: bool) -> None:
        super().__init__(database, table, layout, writes=writes)
        self.overflowed: set[str] = set()
        """The attributes that this transaction has put in the overflow column."""
        self._stored_states: dict[str, KeyState] = {}

    def states(self, keys: Iterable[str]) -> dict[str, KeyState]:
        found = one(
            self.database,
            "select '{' || string_agg(to_json(key) || ':' || state, ',') || '}' "
            f"from {self._keys_table} where key = any({_lines(1)})",
            "\n".join(keys),
        )
        self._stored_states = _decode_states(found) if found else {}
        return self._stored_states

    def write(self, standing: Standing) -> None:
        changes = standing.changes.values()
        if standing.states:
            self._write_states(standing.states)
        if deleted := [change.key for change in changes if change.deleted]:
            self.database.execute(
                f"delete from {quote(self._table)} t using {self._given_keys()}",
                [self._keys_document(deleted)],
            )
        if live := {key: change for key, change in standing.changes.items() if not change.deleted}:
            self._write_rows(live)

    def rows(self, keys: Sequence[Item]) -> list[Item]:
        select = f"select to_json(t.*)::text from {quote(self._table)} t, {self._given_keys()}"
        fitting = [key for key in keys if all(self.columns[n].holds(type(key[n])) for n in key)]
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
        # A key that is new can be copied straight in, which is much the fastest way.
        known = {key: state for key, state in states.items() if key in self._stored_states}
        new = {key: state for key, state in states.items() if key not in known}
        if known:
            self.database.execute(
                f"update {self._keys_table} t set state = given.state from "
                f"(select unnest({_lines(1)}) as key, unnest({_lines(2)}) as state) given "
                "where t.key = given.key",
                ["\n".join(known), encode_lines(known.values())[:-1].decode()],
            )
        if new:
            keys = json_fields("\n".join(new) + "\n")
            texts = json_fields(encode_lines(new.values()).decode())
            copy(
                self.database, self._keys_table, list(map("\t".join, zip(keys, texts, strict=True)))
            )

    def _write_rows(self, changes: dict[str, Change]) -> None:
        columns = self._by_column(list(changes.values()))
        cells = (fields(values, column.sql_type) for column, values in columns.items())
        new: list[str] = []
        known: list[str] = []
        for key, line in zip(changes, map("\t".join, zip(*cells, strict=True)), strict=True):
            (known if key in self._stored_states else new).append(line)
        names = ", ".join(quote(column.name) for column in columns)
        if new:
            try:
                with self.database.transaction():
                    copy(self.database, f"{quote(self._table)} ({names})", new)
            except UniqueViolation:
                known += new  # Someone else has put a row there.
        if known:
            self._upsert(names, known)

    def _by_column(self, changes: Sequence[Change]) -> dict[Column, list[Value]]:
        """The values of each column that has any."""
        items = [change.item for change in changes]
        names = dict.fromkeys(chain.from_iterable(items))
        rests: dict[int, Item] = defaultdict(dict)
        homeless = names.keys() - self.columns.keys()
        for number, item in enumerate(items if homeless else ()):
            for name in homeless.intersection(item):
                if item[name] is not None and name not in self.columns:
                    if len(self.columns) < COLUMNS_MAX:
                        self.add_columns(item)
                    if name not in self.columns:
                        rests[number][name] = item[name]
        columns: dict[Column, list[Value]] = {
            Column(self._time_column, "bigint"): list(map(time_ms, changes))
        }
        for name in filter(self.columns.__contains__, names):
            column = self.columns[name]
            values = columns[column] = [item.get(name) for item in items]
            if not all(map(column.holds, set(map(type, values)))):
                for number, value in enumerate(values):
                    if not column.holds(type(value)):
                        rests[number][name], values[number] = value, None
        if rests:
            columns[Column(self.overflow_column(), "jsonb")] = list(
                map(rests.get, range(len(items)))
            )
            self.overflowed.update(*rests.values())
        return columns

    def _upsert(self, names: str, lines: Sequence[str]) -> None:
        columns = [Column(self._time_column, "bigint"), *self.columns.values()]
        if overflow := self._catalogue.overflow_column:
            columns.append(Column(overflow, "jsonb"))
        # It is kept for the session, as making one for each flush would bloat the catalogue.
        definition = ", ".join(f"{quote(column.name)} {column.sql_type}" for column in columns)
        staged = "pg_temp." + quote(shortened(f"_blizzard_staged {definition}"))
        self.database.execute(
            f"create table if not exists {staged} ({definition}) on commit delete rows"
        )
        copy(self.database, f"{staged} ({names})", lines)
        key = [self.columns[name] for name in self.key_names]
        others = [quote(column.name) for column in columns if column not in key]
        self.database.execute(
            f"insert into {quote(self._table)} ({', '.join(quote(c.name) for c in columns)}) "
            f"select * from {staged} on conflict ({self._names(self.key_names)}) "
            f"do update set {', '.join(f'{name} = excluded.{name}' for name in others)}"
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
