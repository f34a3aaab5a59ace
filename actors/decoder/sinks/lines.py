"""Flat rows appended to a JSON Lines file, or printed."""

from collections.abc import Callable, Sequence
from pathlib import Path

from blizzard.actors.decoder.line_file import append_lines
from blizzard.wire.dynamodb.changes import Change


class LinesSink:
    def __init__(self, path: Path, encode: Callable[[Change], tuple[bytes, bytes]]) -> None:
        self._path = path
        self._encode = encode
        self._pending: list[bytes] = []
        if not path.is_fifo():
            # A path that cannot be written is reported now, not at the first record.
            append_lines(path, [])

    def add(self, changes: Sequence[Change]) -> None:
        self._pending += [self._encode(change)[0] for change in changes]

    def flush(self) -> None:
        if self._pending:
            append_lines(self._path, self._pending)
            self._pending = []

    def close(self) -> None:
        """The file is open only during a flush."""
