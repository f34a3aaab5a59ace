"""What a process uses, as Linux counts it, and how much of a rise is not yet a leak."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MB = 1_000_000
_LOG = re.compile(r".*\.log|.*-wal")
# There are at most four, but a server can take hours to have had them all at once.
_SPARE = re.compile(r"spare-[0-3]")


@dataclass(frozen=True)
class Watched:
    pid: int
    directory: Path | None = None


@dataclass(frozen=True)
class Measure:
    name: str
    read: Callable[[Watched], float | None]
    allowance: float
    allowance_while_filling: float
    """For a run that is too short for the caches, the logs and the sessions to reach their size."""


def _memory(process: Watched) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    # Not the pages of libraries, which come and go with the machine's other work.
    sizes = re.findall(r"^(?:RssAnon|VmSwap):\s+(\d+) kB", status, re.MULTILINE)
    return sum(map(int, sizes)) * 1024 / MB


def _files(process: Watched, logs: bool) -> float | None:
    if process.directory is None:
        return None
    size = 0
    for path in process.directory.rglob("*"):
        if bool(_LOG.fullmatch(path.name)) == logs and not _SPARE.fullmatch(path.name):
            with suppress(FileNotFoundError):
                size += path.stat().st_size
    return size / MB


def _descriptors(process: Watched) -> float:
    return len(os.listdir(f"/proc/{process.pid}/fd"))


# Logs, SQLite's too, are measured apart, since their steps would hide a leak in the other files.
MEASURES = (
    Measure("memory, MB", _memory, 1.5, 12),
    Measure("logs, MB", lambda process: _files(process, logs=True), 50, 90),
    Measure("other files, MB", lambda process: _files(process, logs=False), 1, 6),
    Measure("descriptors", _descriptors, 3, 8),
)
