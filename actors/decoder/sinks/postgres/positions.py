"""How far each partition or shard has been read, kept beside the rows."""

from collections.abc import Mapping

from blizzard.actors.decoder.sinks.postgres.connection import Database
from blizzard.actors.decoder.sinks.postgres.sink import PostgresSink

_IS_OURS = "table_name = $1 and reader = $2"
_DELETE = f"delete from _blizzard_positions where {_IS_OURS}"


class PostgresPositions:
    """The positions of one `reader`. Saving them also writes the sink's rows, as one step."""

    def __init__(self, sink: PostgresSink, reader: str) -> None:
        self._sink = sink
        self._reader = reader
        self._owner = (sink.table, reader)

    def load(self) -> dict[str, str]:
        """Each saved position. The first call waits for any other decoder of this `reader`."""
        self._sink.connection.claim(self._reader)
        self._sink.waits_for_positions = True
        select = f"select part, position from _blizzard_positions where {_IS_OURS}"
        return dict(self._sink.run(lambda db: db.execute(select, self._owner).fetchall()))

    def save(self, positions: Mapping[str, str]) -> None:
        self._sink.flush_with(lambda database: self._insert(database, positions))

    def replace(self, positions: Mapping[str, str]) -> None:
        def work(database: Database) -> None:
            database.execute(_DELETE, self._owner)
            self._insert(database, positions)

        self._sink.flush_with(work)

    def forget(self, *parts: str) -> None:
        delete = f"{_DELETE} and part = any($3)"
        self._sink.run(lambda database: database.execute(delete, [*self._owner, list(parts)]))

    def close(self) -> None:
        """The claim ends with the sink's connection."""

    def _insert(self, database: Database, positions: Mapping[str, str]) -> None:
        database.execute(
            "insert into _blizzard_positions select $1, $2, * from unnest($3::text[], $4::text[]) "
            "on conflict (table_name, reader, part) do update set position = excluded.position",
            [*self._owner, list(positions), list(positions.values())],
        )
