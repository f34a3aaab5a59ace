"""How far each partition or shard has been read, kept in a SQLite file."""

import fcntl
import hashlib
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from threading import Event
from typing import Protocol

from blizzard.actors.decoder.errors import SourceFailed
from blizzard.actors.decoder.retry import Unavailable, keep_trying
from blizzard.actors.runtime.syncing import sync_fully

_VERSION = 1
_LOCK_WAIT_SECONDS = 30.0
_CREATE = """
    create table if not exists _blizzard_positions (
        reader text not null, part text not null, position text not null,
        version integer not null, table_name text collate nocase,
        primary key (reader, part))"""

# A marker, saved in place of a partition or shard, that says this reader has run before. Those
# that appear after it are read from their beginning. Its value, unless empty, is the id of the
# stream that the positions belong to.
BEGUN = "(begun)"


class PositionStore(Protocol):
    """Where one reader's positions are kept. `Positions` says what each call does."""

    def load(self) -> dict[str, str]: ...

    def save(self, positions: Mapping[str, str]) -> None: ...

    def replace(self, positions: Mapping[str, str]) -> None: ...

    def forget(self, *parts: str) -> None: ...

    def close(self) -> None: ...


def forget_dropped_tables(path: Path) -> None:
    """Dropping a table starts its stream over. Call this before a sink makes the table again."""
    if not path.is_file():
        return
    # Most often there are no positions yet. The sink reports a file that cannot be used.
    with (
        suppress(sqlite3.Error),
        _connect(path) as database,
    ):
        database.execute(
            "delete from _blizzard_positions "
            "where table_name not in (select name from sqlite_master)"
        )


def forget_if_dropped(path: Path, destination: str, output: Path, table: str) -> None:
    """Like `forget_dropped_tables`, for positions in `path` whose table is in another file."""
    if not path.is_file():
        return
    with (
        suppress(sqlite3.Error),
        _connect(path) as database,
        database,
    ):
        # The lock comes first, so that no decoder saves a position between the look and the delete.
        database.execute("begin immediate")
        if not _has_table(output, table):
            ending = f" to {destination}"
            database.execute(
                "delete from _blizzard_positions where substr(reader, ?) = ?",
                [-len(ending), ending],
            )


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    connection = sqlite3.connect(path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None)
    with closing(connection) as database:
        sync_fully(database)
        yield database


def _has_table(path: Path, table: str) -> bool:
    if not path.is_file():
        return False
    with _connect(path) as database:
        return bool(database.execute("select 1 from pragma_table_info(?)", [table]).fetchall())


class Positions:
    """The positions of one `reader`: one stream on its way to one destination.

    `table` is the destination if it is in the same file, for `forget_dropped_tables`.
    """

    def __init__(self, path: Path, reader: str, stop: Event, table: str | None = None) -> None:
        self._path = path
        self._reader = reader
        self._stop = stop
        self._table = table
        self._resources = ExitStack()
        self._database: sqlite3.Connection | None = None

    def load(self) -> dict[str, str]:
        """Each saved position. The first call waits for any other decoder of this `reader`."""
        with self._transaction() as database:
            rows = database.execute(
                "select part, position, version from _blizzard_positions where reader = ?",
                [self._reader],
            ).fetchall()
        if any(version != _VERSION for _, _, version in rows):
            raise SourceFailed(
                f"the positions in {self._path} are from a newer Blizzard; upgrade this one"
            )
        return {part: position for part, position, _ in rows}

    def save(self, positions: Mapping[str, str]) -> None:
        with self._transaction() as database:
            self._insert(database, positions)

    def replace(self, positions: Mapping[str, str]) -> None:
        """Save these and forget all others, in one step."""
        with self._transaction() as database:
            database.execute("delete from _blizzard_positions where reader = ?", [self._reader])
            self._insert(database, positions)

    def forget(self, *parts: str) -> None:
        with self._transaction() as database:
            database.executemany(
                "delete from _blizzard_positions where reader = ? and part = ?",
                [(self._reader, part) for part in parts],
            )

    def close(self) -> None:
        self._resources.close()

    def _insert(self, database: sqlite3.Connection, positions: Mapping[str, str]) -> None:
        database.executemany(
            "insert or replace into _blizzard_positions values (?, ?, ?, ?, ?)",
            [(self._reader, *entry, _VERSION, self._table) for entry in positions.items()],
        )

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self._database = self._database or self._open()
            with self._database:
                self._database.execute("begin immediate")
                yield self._database
        except (sqlite3.Error, OSError) as error:
            raise SourceFailed(
                f"cannot keep the stream's positions in {self._path}: {error}; "
                "--positions names another file"
            ) from None

    def _open(self) -> sqlite3.Connection:
        self._claim()
        database = self._resources.enter_context(_connect(self._path))
        database.execute(_CREATE)
        return database

    def _claim(self) -> None:
        # A file of its own, because closing any descriptor of a database drops SQLite's locks.
        digest = hashlib.sha256(self._reader.encode()).hexdigest()[:12]
        lock_path = Path(f"{self._path.resolve()}.{digest}.lock")
        lock = self._resources.enter_context(lock_path.open("w"))

        def take() -> None:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Unavailable(
                    f"another decoder is moving {self._reader}; this one takes over when it ends"
                ) from None

        keep_trying(take, self._stop, "the lock on the positions")
