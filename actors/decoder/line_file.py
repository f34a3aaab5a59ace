"""A JSON Lines file that several processes may append to, and any of them die while doing so."""

import fcntl
import json
import mmap
import os
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from blizzard.actors.decoder.errors import SinkFailed
from blizzard.actors.runtime.syncing import sync_directory, sync_file

STANDARD_OUTPUT = Path("-")


def append_lines(path: Path, lines: Sequence[bytes]) -> None:
    """Return once the lines are synced. The file is opened each time, so it can be rotated."""
    data = b"\n".join([*lines, b""])
    try:
        if path == STANDARD_OUTPUT:
            with open(1, "wb", closefd=False) as output:
                output.write(data)
        elif path.exists() and not path.is_file():
            path.write_bytes(data)
        else:
            _append_durably(path, data)
    except OSError as error:
        name = "standard output" if path == STANDARD_OUTPUT else path
        raise SinkFailed(f"cannot write {name}: {error.strerror}") from None


def _append_durably(path: Path, data: bytes) -> None:
    with path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if file.seek(0, os.SEEK_END):
            _mend_last_line(file)
        else:
            sync_directory(path.parent)
        file.write(data)
        file.flush()
        sync_file(file.fileno())


def _mend_last_line(file: BinaryIO) -> None:
    """Cut off an object that a crash left half written: its record will be read again."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        start = contents.rfind(b"\n") + 1
        tail = contents[start:]
    if tail.startswith(b"{") and not _is_json(tail):
        file.truncate(start)
    elif tail:
        file.write(b"\n")


def _is_json(text: bytes) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
