"""The sink for a PostgreSQL table."""

from collections.abc import Callable, Sequence
from threading import Event
from typing import TypeVar

import structlog

from blizzard.actors.decoder.errors import SinkFailed
from blizzard.actors.decoder.rows.layout import RowLayout
from blizzard.actors.decoder.sinks.postgres.connection import Connection, Database
from blizzard.actors.decoder.sinks.postgres.rows import PostgresTable
from blizzard.actors.decoder.sinks.postgres.schema import (
    COLUMNS_MAX,
    Column,
    has_table,
    make_bookkeeping,
)
from blizzard.actors.decoder.sinks.postgres.spelling import table_name
from blizzard.actors.decoder.sinks.table import StoredTable, TableSink
from blizzard.wire.dynamodb.attributes import Item
from blizzard.wire.dynamodb.errors import MalformedRecord

_T = TypeVar("_T")

# An entry of an index may have 2,704 bytes, with its own header and padding.
_KEY_BYTES_MAX = 2_600

log = structlog.get_logger()


class PostgresSink(TableSink):
    def __init__(
        self,
        url: str,
        table: str,
        layout: RowLayout,
        key_names: Sequence[str],
        stop: Event,
        *,
        must_exist: bool = False,
    ) -> None:
        super().__init__(table_name(table), key_names)
        self._layout = layout
        self._key_columns: list[tuple[str, Column]] = []
        self._attributes_warned_of: set[str] = set()
        self.waits_for_positions = False
        """Whether rows are written only when positions are saved, in the same transaction."""
        self.connection = Connection(url, stop)
        if must_exist and not self.run(lambda database: has_table(database, self.table)):
            raise SinkFailed(f"PostgreSQL has no table {self.table!r}; check the URL and --table")
        self.run(make_bookkeeping)
        self._adopt(self.transact(lambda stored: stored))

    def run(self, work: Callable[[Database], _T]) -> _T:
        return self.connection.transact(work, f"cannot write table {self.table!r} in PostgreSQL")

    def transact(self, work: Callable[[StoredTable], _T], *, writes: bool = True) -> _T:
        def with_table(database: Database) -> _T:
            stored = PostgresTable(database, self.table, self._layout, writes=writes)
            result = work(stored)
            self._key_columns = [(name, stored.columns[name]) for name in stored.key_names]
            self._warn_of_overflow(stored)
            return result

        return self.run(with_table)

    def flush(self) -> None:
        if not self.waits_for_positions:
            super().flush()

    def flush_with(self, also: Callable[[Database], object]) -> None:
        """Flush, and do `also` in the same transaction."""

        def with_database(stored: StoredTable) -> None:
            assert isinstance(stored, PostgresTable)
            also(stored.database)

        self.detach_flush(with_database)()

    def as_stored(self, item: Item) -> Item:
        return {name: value for name, value in item.items() if value is not None}

    def check_key(self, key: Item, text: str) -> None:
        # A character takes 4 bytes at most, or 6 if it is the symbol for NUL, which is doubled.
        if 6 * len(text) > _KEY_BYTES_MAX:
            size = len(text.encode()) + 3 * text.count("\N{SYMBOL FOR NULL}")
            if size > _KEY_BYTES_MAX:
                raise MalformedRecord(
                    f"its key has {size} bytes, but PostgreSQL can index {_KEY_BYTES_MAX}"
                )
        for name, column in self._key_columns:
            if (type(key[name]) is str) != (column.sql_type == "text"):
                raise MalformedRecord(
                    f"key attribute {name!r} is not of its column's type, {column.sql_type}; "
                    "give each DynamoDB table its own stream and --table"
                )

    def close(self) -> None:
        self.connection.close()

    def _warn_of_overflow(self, stored: PostgresTable) -> None:
        room = COLUMNS_MAX - len(self._attributes_warned_of)
        for name in sorted(stored.overflowed - self._attributes_warned_of)[:room]:
            self._attributes_warned_of.add(name)
            column = stored.columns.get(name)
            log.warning(
                f"values go in the column {stored.overflow_column()}",
                attribute=name,
                reason=f"they are not {column.sql_type}" if column else "no more columns fit",
            )
