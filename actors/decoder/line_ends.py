"""Line ends of any system, as `\\n`. JSON has no bare CR inside a string, so no value changes."""

from io import BufferedIOBase, RawIOBase
from typing import Any


def with_plain_line_ends(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


class PlainLineEnds(RawIOBase):
    """A stream of bytes. A text stream would do this too, but would wait on a pipe for more."""

    def __init__(self, stream: BufferedIOBase) -> None:
        self._stream = stream
        self._is_after_cr = False

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._stream.fileno()

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read1(len(buffer))
        if self._is_after_cr and data.startswith(b"\n"):
            data = data[1:] or self._stream.read1(len(buffer))
        self._is_after_cr = data.endswith(b"\r")
        data = with_plain_line_ends(data)
        buffer[: len(data)] = data
        return len(data)
