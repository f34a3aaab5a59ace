"""Counts and times the tasks that workers run, the same way in every system.

Each thread has a mapped file, so a task pays for no lock and no system call. The time runs from the
first task's start to the last one's, and so leaves out how long workers take to start.
"""

import mmap
import os
import struct
import threading
import time
from pathlib import Path

DIRECTORY_VARIABLE = "BENCH_TALLY"
_ROW = struct.Struct("=ddd")
_rows: dict[tuple[int, int], "memoryview[float]"] = {}


def count() -> None:
    row = _rows.get(me := (os.getpid(), threading.get_ident()))
    if row is None:
        row = _rows[me] = _new_row(Path(os.environ[DIRECTORY_VARIABLE], "{}-{}.tally".format(*me)))
    row[2] = time.monotonic()
    row[0] += 1


def read(directory: Path) -> tuple[int, float, float]:
    """How many have run, and when the first and the last did."""
    contents = [path.read_bytes() for path in directory.glob("*.tally")]
    rows = [_ROW.unpack(each) for each in contents if len(each) == _ROW.size]
    counts, firsts, lasts = zip(*rows or [(0, 0, 0)], strict=True)
    return int(sum(counts)), min(firsts), max(lasts)


def _new_row(path: Path) -> "memoryview[float]":
    path.write_bytes(_ROW.pack(0, time.monotonic(), 0))
    with path.open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), _ROW.size)).cast("d")
