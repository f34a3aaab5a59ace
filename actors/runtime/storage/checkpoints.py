"""Checkpoints, kept by key in SQLite through sqlitedict."""

import logging
import sqlite3
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Protocol

import structlog
import xxhash
from sqlitedict import SqliteDict

from blizzard.actors.runtime.syncing import SQLITE_FULL_SYNCS, sync_fully
from blizzard.wire.errors import BlizzardError

# It logs a stack for each error that it also raises.
logging.getLogger("sqlitedict").setLevel(logging.CRITICAL)

# Even opening the store writes a little. These say that the disk refused, not that data is bad.
_CANNOT_WRITE = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE", "SQLITE_CANTOPEN")
_ROWS_A_STATEMENT = 64

ARCHIVE_PREFIX = "archive/"
"""Keys that start so are saved like any other, but are left on disk until they are asked for."""

logger = structlog.get_logger()


class StoreDamaged(BlizzardError):
    """The store does not read back as it was written."""


class CheckpointStore(Protocol):
    def load(self) -> dict[str, bytes]:
        """All but the archive. Raises `StoreDamaged`, or `OSError` if the disk is full."""

    def save(self, changes: Mapping[str, bytes | None]) -> None:
        """All or nothing, and durable on return. None deletes a key. Raises `OSError`."""

    def archived(self, keys: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Those of the keys that are there and intact. Any thread may ask."""

    def clear_archive(self) -> None:
        """The next `save` first deletes the whole archive, as part of its one step."""

    def clear(self) -> None:
        """Start again with nothing, even if the store is damaged."""


class SqliteStore:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._rows: SqliteDict | None = None
        self._clears_archive = False

    def load(self) -> dict[str, bytes]:
        try:
            saved = dict(self._open().items())
        except (sqlite3.DatabaseError, RuntimeError, TypeError) as error:
            if getattr(error, "sqlite_errorname", None) in _CANNOT_WRITE:
                raise OSError(f"cannot open {self._path}: {error}") from None
            raise StoreDamaged(f"{self._path} cannot be read: {error}") from None
        for key, value in saved.items():
            if not isinstance(key, str) or value[:8] != _checksum(key, value[8:]):
                raise StoreDamaged(f"{self._path} fails its checksum at {key!r}")
            saved[key] = value[8:]
        return saved

    def save(self, changes: Mapping[str, bytes | None]) -> None:
        tables: dict[str, list[tuple[str, bytes | None]]] = {"pages": [], "archive": []}
        for key, value in changes.items():
            tables["archive" if key.startswith(ARCHIVE_PREFIX) else "pages"].append((key, value))
        with self._transaction() as rows:
            if self._clears_archive:
                self._clears_archive = False
                rows.conn.select_one("DELETE FROM archive")
            for table, items in tables.items():
                # Many rows a statement, since each hands the GIL to sqlitedict's thread and back.
                for start in range(0, len(items), _ROWS_A_STATEMENT):
                    for statement in _statements(table, items[start : start + _ROWS_A_STATEMENT]):
                        # Each is awaited: a failure would otherwise surface after the commit.
                        rows.conn.select_one(*statement)

    def archived(self, keys: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        # Not through sqlitedict, whose one thread may be saving, and dies of a damaged row.
        try:
            with closing(sqlite3.connect(self._path)) as connection:
                # The last connection to close moves the write-ahead log into the database.
                sync_fully(connection)
                for key in keys:
                    query = "SELECT CAST(value AS BLOB) FROM archive WHERE key = ?"
                    for (value,) in connection.execute(query, (key,)).fetchall():
                        if value and value[:8] == _checksum(key, value[8:]):
                            yield key, value[8:]
                        else:
                            logger.error("archived history is damaged, and is left out", key=key)
        except sqlite3.Error as error:
            logger.error("archived history cannot be read", error=str(error))

    def clear_archive(self) -> None:
        self._clears_archive = True

    def clear(self) -> None:
        self.close()
        for suffix in ("-wal", "-shm", ""):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)

    def close(self) -> None:
        if self._rows is not None:
            self._rows.close()
            self._rows = None

    def _open(self) -> SqliteDict:
        if self._rows is None:
            self._prepare_file()
            self._rows = SqliteDict(
                str(self._path),
                tablename="pages",
                journal_mode="WAL",
                encode=bytes,
                decode=bytes,
                outer_stack=False,
            )
            # sqlitedict turns syncing off.
            for pragma in SQLITE_FULL_SYNCS:
                self._rows.conn.select_one(pragma)
            self._rows.conn.select_one("PRAGMA journal_size_limit=4194304")
        return self._rows

    def _prepare_file(self) -> None:
        # An error while sqlitedict's thread reads rows kills the thread and hangs the caller, so
        # damage is looked for first. Vacuuming, too, can only be chosen before it makes its table.
        connection = sqlite3.connect(self._path)
        try:
            sync_fully(connection)
            connection.execute("PRAGMA auto_vacuum=FULL")
            connection.execute("PRAGMA journal_mode=WAL")
            for table in ("pages", "archive"):
                connection.execute(
                    f"CREATE TABLE IF NOT EXISTS {table} (key TEXT PRIMARY KEY, value BLOB)"
                )
            # Checking a large archive too would hold up every start.
            has_archive = connection.execute("SELECT 1 FROM archive LIMIT 1").fetchone()
            scope = "pages" if has_archive else "1"
            (finding,) = connection.execute(f"PRAGMA quick_check({scope})").fetchone()
            if finding != "ok":
                raise sqlite3.DatabaseError(finding)
            # From the table itself, as sqlitedict will: the index has its own copy of each key.
            deque(connection.execute("SELECT key, value FROM pages ORDER BY rowid"), maxlen=0)
        except UnicodeDecodeError as error:
            raise sqlite3.DatabaseError(error) from None
        finally:
            connection.close()

    @contextmanager
    def _transaction(self) -> Iterator[SqliteDict]:
        try:
            rows = self._open()
            rows.conn.select_one("BEGIN")
            yield rows
            # On a full disk sqlitedict's own commit() kills its thread and never returns.
            rows.conn.select_one("COMMIT")
        except sqlite3.Error as error:
            if self._rows is not None:
                with suppress(sqlite3.Error):
                    self._rows.conn.select_one("ROLLBACK")
            raise OSError(f"cannot write {self._path}: {error}") from None


def _statements(
    table: str, changes: list[tuple[str, bytes | None]]
) -> Iterator[tuple[str, Sequence[object]]]:
    if gone := [key for key, value in changes if value is None]:
        yield f"DELETE FROM {table} WHERE key IN ({','.join('?' * len(gone))})", gone
    if kept := [
        (key, _checksum(key, value) + value) for key, value in changes if value is not None
    ]:
        places = ",".join(["(?,?)"] * len(kept))
        yield f"REPLACE INTO {table} (key, value) VALUES {places}", list(chain.from_iterable(kept))


def _checksum(key: str, value: bytes) -> bytes:
    return xxhash.xxh3_64_digest(value, xxhash.xxh3_64_intdigest(key.encode()))
