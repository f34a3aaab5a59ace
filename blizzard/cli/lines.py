"""Files as messages, one a line. The bytes of a line are never decoded."""

import codecs
import itertools
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from blizzard.wire.errors import InvalidArgument, MessageTooLarge
from blizzard.wire.limits import MESSAGE_BYTES_MAX

# Reading stops here, so a huge file with no line ends cannot fill the memory.
LINE_BYTES_MAX = len(codecs.BOM_UTF8) + MESSAGE_BYTES_MAX + len(b"\r\n")


def read_lines(paths: Sequence[Path]) -> Iterator[bytes]:
    """The lines of the files, or of standard input if there are none, without their endings."""
    if not paths:
        yield from split_lines(sys.stdin.buffer, "standard input")
    for path in paths:
        with path.open("rb") as file:
            yield from split_lines(file, str(path))


def split_lines(file: BinaryIO, source: str) -> Iterator[bytes]:
    for number in itertools.count(1):
        line = file.readline(LINE_BYTES_MAX)
        if number == 1:
            if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                # Its line ends take two bytes, so splitting it would cut characters in half.
                raise InvalidArgument(f"{source} is UTF-16 text; save it as UTF-8")
            line = line.removeprefix(codecs.BOM_UTF8)
        if not line:
            return
        body = line.removesuffix(b"\n").removesuffix(b"\r")
        if len(body) > MESSAGE_BYTES_MAX:
            raise MessageTooLarge(
                f"{source}, line {number}: the message is over the limit of "
                f"{MESSAGE_BYTES_MAX} bytes ({MESSAGE_BYTES_MAX >> 20} MiB); "
                "store the data elsewhere and enqueue a reference to it"
            )
        yield body
