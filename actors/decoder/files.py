"""Change records from files or standard input: JSON values laid out in any way, gzipped or not."""

import gzip
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import TypeVar

from blizzard.actors.decoder.errors import UnreadableInput
from blizzard.actors.decoder.scanner import Scanner
from blizzard.wire.dynamodb.changes import Change
from blizzard.wire.dynamodb.errors import MalformedMember, MalformedRecord
from blizzard.wire.dynamodb.records import decode_changes, split_records

_T = TypeVar("_T")

_STANDARD_INPUT = Path("-")
# A pipe may hold only one byte so far, and no JSON starts with this one.
_GZIP_FIRST_BYTE = b"\x1f"
_PROGRESS_EVERY_SECONDS = 3.0


def read_change_records(paths: Sequence[Path]) -> Iterator[bytes]:
    """Yield each record as a line of JSON, undecoded. No paths means standard input."""
    return chain.from_iterable(read_batches(paths, split_records))


def read_changes(paths: Sequence[Path]) -> Iterator[Change]:
    """Yield each record decoded. No paths means standard input."""
    return chain.from_iterable(read_batches(paths, decode_changes))


def read_batches(
    paths: Sequence[Path], parse: Callable[[str], list[_T]], *, by_line: bool = False
) -> Iterator[list[_T]]:
    """Yield what `parse` makes of the input, piece by piece. A long file shows its progress.

    A piece is some whole JSON values or, with `by_line`, one line of any text.
    """
    for path in paths or [_STANDARD_INPUT]:
        is_file = path != _STANDARD_INPUT
        name = str(path) if is_file else "standard input"
        try:
            with open(path if is_file else sys.stdin.fileno(), "rb", closefd=is_file) as file:
                is_gzip = file.peek(1).startswith(_GZIP_FIRST_BYTE)
                scanner = Scanner(gzip.GzipFile(fileobj=file) if is_gzip else file)
                yield from _with_progress(_parse_all(scanner, parse, by_line), name, file)
        except MalformedRecord as error:
            raise MalformedRecord(f"{name}, {error}") from None
        except UnicodeDecodeError:
            raise UnreadableInput(
                f"{name} is not UTF-8 text; save it as UTF-8, plain or compressed with gzip"
            ) from None
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise UnreadableInput(f"{name} is damaged gzip ({error}); fetch it again") from None
        except OSError as error:
            raise UnreadableInput(f"cannot read {name}: {error.strerror}") from None


def _parse_all(
    scanner: Scanner, parse: Callable[[str], list[_T]], by_line: bool
) -> Iterator[list[_T]]:
    record_count = 0
    careful_until = 0
    while scanner.peek():
        if not by_line and scanner.offset >= careful_until and (text := scanner.likely_values()):
            try:
                batch = parse(text)
            except MalformedRecord:
                # Going value by value shows whether the cut was wrong or a record is, and which.
                careful_until = scanner.offset + len(text)
            else:
                scanner.advance(len(text))
                record_count += len(batch)
                yield batch
                continue
        for line_number, text in [scanner.take_line()] if by_line else scanner.take_records():
            try:
                batch = parse(text)
            except MalformedRecord as error:
                member = error if isinstance(error, MalformedMember) else MalformedMember(1, error)
                where = f"line {line_number}, record {record_count + member.number}"
                raise MalformedRecord(f"{where}: {member.cause}") from None
            record_count += len(batch)
            yield batch


def _with_progress(
    batches: Iterator[list[_T]], name: str, file: BufferedReader
) -> Iterator[list[_T]]:
    size = os.fstat(file.fileno()).st_size if file.seekable() else 0
    record_count = 0
    due = time.monotonic() + _PROGRESS_EVERY_SECONDS
    for batch in batches:
        yield batch
        record_count += len(batch)
        if time.monotonic() >= due:
            share = f", {file.tell() / size:.0%}" if size else ""
            print(f"{name}: {record_count:,} records{share}", file=sys.stderr)
            due = time.monotonic() + _PROGRESS_EVERY_SECONDS
