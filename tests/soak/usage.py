"""What a process uses, as Linux counts it, and how much of a rise is not yet a leak."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MB = 1_000_000
_SEGMENT = re.compile(r".*\.log|spare-\d+|.*-wal")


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


def _files(process: Watched, segments: bool) -> float | None:
    if process.directory is None:
        return None
    size = 0
    for path in process.directory.rglob("*"):
        if bool(_SEGMENT.fullmatch(path.name)) == segments:
            with suppress(FileNotFoundError):
                size += path.stat().st_size
    return size / MB


def _descriptors(process: Watched) -> float:
    return len(os.listdir(f"/proc/{process.pid}/fd"))


# Logs, SQLite's too, are measured apart, since their steps would hide a leak in the other files.
MEASURES = (
    Measure("memory, MB", _memory, 1.5, 12),
    Measure("logs, MB", lambda process: _files(process, segments=True), 20, 90),
    Measure("other files, MB", lambda process: _files(process, segments=False), 1, 6),
    Measure("descriptors", _descriptors, 3, 8),
)
