"""Files as messages, one a line. The bytes of a line are never decoded."""

import codecs
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

from blizzard.wire.errors import InvalidArgument, MessageTooLarge
from blizzard.wire.limits import MESSAGE_BYTES_MAX

STANDARD_INPUT = "standard input"

Source = tuple[str, Iterable[bytes]]
"""What to call an input, and its lines just as they are."""


def standard_input() -> BinaryIO:
    if sys.stdin is None:
        raise InvalidArgument(f"{STANDARD_INPUT} is closed; pipe the input in, or redirect a file")
    return sys.stdin.buffer


def sources(paths: Sequence[Path], size_max: int) -> Iterator[Source]:
    """The files, or standard input if there are none."""
    if not paths:
        yield STANDARD_INPUT, raw_lines(standard_input(), size_max)
    for path in paths:
        with path.open("rb") as file:
            yield str(path), raw_lines(file, size_max)


def raw_lines(file: BinaryIO, size_max: int) -> Iterator[bytes]:
    # Reading stops there, so a huge file with no line ends cannot fill the memory.
    return iter(partial(file.readline, len(codecs.BOM_UTF8) + size_max + len(b"\r\n")), b"")


def numbered(name: str, lines: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Without their endings, or a byte order mark."""
    for number, line in enumerate(lines, start=1):
        if number == 1:
            if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                # Its line ends take two bytes, so splitting it would cut characters in half.
                raise InvalidArgument(f"{name} is UTF-16 text; save it as UTF-8")
            line = line.removeprefix(codecs.BOM_UTF8)
        if line:
            yield number, line.removesuffix(b"\n").removesuffix(b"\r")


def read_lines(paths: Sequence[Path]) -> Iterator[bytes]:
    for name, lines in sources(paths, MESSAGE_BYTES_MAX):
        for number, body in numbered(name, lines):
            if len(body) > MESSAGE_BYTES_MAX:
                raise MessageTooLarge(
                    f"{name}, line {number}: the message is over the limit of "
                    f"{MESSAGE_BYTES_MAX} bytes ({MESSAGE_BYTES_MAX >> 20} MiB); "
                    "store the data elsewhere and enqueue a reference to it"
                )
            yield body
