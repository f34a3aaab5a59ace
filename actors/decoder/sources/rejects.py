"""The file for records that cannot be decoded, from sources that have no dead queue."""

import base64
from collections.abc import Sequence
from pathlib import Path

import msgspec

from blizzard.actors.decoder.line_file import append_lines
from blizzard.actors.decoder.sources.source import Reject

_VERSION = 1


class RejectsFile:
    """A JSON Lines file, which is not created until a record is rejected."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: list[bytes] = []

    def add(self, source: str, message_id: str, rejects: Sequence[Reject]) -> None:
        for body, reason in rejects:
            entry = {"version": _VERSION, "source": source, "message": message_id, "reason": reason}
            try:
                entry["body"] = body.decode()
            except UnicodeDecodeError:
                entry["body_base64"] = base64.b64encode(body).decode()
            self._lines.append(msgspec.json.encode(entry))

    def flush(self) -> None:
        if self._lines:
            append_lines(self._path, self._lines)
            self._lines = []
