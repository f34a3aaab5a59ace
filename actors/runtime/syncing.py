"""Getting what was written onto the disk itself.

On macOS `fsync` only hands data to the drive's cache, which a power cut empties.
"""

import errno
import os
from pathlib import Path
from typing import TYPE_CHECKING

from blizzard.actors.runtime.system import IS_UNIX

if IS_UNIX:
    import fcntl
if TYPE_CHECKING:
    import sqlite3

SQLITE_FULL_SYNCS = ("PRAGMA fullfsync=ON", "PRAGMA synchronous=FULL")

_FULL_SYNC: int | None = getattr(fcntl, "F_FULLFSYNC", None) if IS_UNIX else None
_UNSUPPORTED = (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY)


def sync_file(descriptor: int) -> None:
    if _FULL_SYNC is not None:
        try:
            fcntl.fcntl(descriptor, _FULL_SYNC)
            return
        except OSError as error:
            # Some network file systems have nothing better than `fsync`. After any other
            # failure, a second try could report success for data that was lost.
            if error.errno not in _UNSUPPORTED:
                raise
    os.fsync(descriptor)  # noqa: TID251


def sync_contents(descriptor: int) -> None:
    """Like `sync_file`, but it may leave out the file's times, which is faster."""
    if _FULL_SYNC is None and hasattr(os, "fdatasync"):
        os.fdatasync(descriptor)  # noqa: TID251
    else:
        sync_file(descriptor)


def sync_fully(database: "sqlite3.Connection") -> None:
    """Have SQLite sync in the same way. Call it on each connection, outside a transaction."""
    for pragma in SQLITE_FULL_SYNCS:
        database.execute(pragma)


def sync_directory(path: Path | str) -> None:
    """Makes creations, renames and removals durable. Windows cannot open a directory."""
    if IS_UNIX:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            sync_file(descriptor)
        finally:
            os.close(descriptor)
