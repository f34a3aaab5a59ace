"""Change records from files or standard input: JSON values laid out in any way, gzipped or not."""

import gzip
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import BufferedReader, FileIO
from itertools import chain
from pathlib import Path
from typing import TypeVar

from blizzard.actors.decoder.errors import UnreadableInput
from blizzard.actors.decoder.exports import STANDARD_INPUT, Input, find_inputs
from blizzard.actors.decoder.line_ends import PlainLineEnds
from blizzard.actors.decoder.scanner import READ_BYTES, Scanner
from blizzard.wire.dynamodb.changes import Change
from blizzard.wire.dynamodb.errors import MalformedMember, MalformedRecord
from blizzard.wire.dynamodb.records import decode_changes, split_records

_T = TypeVar("_T")
_Shortcut = Callable[[Callable[[bytes], list[_T]], BufferedReader], Iterable[tuple[int, list[_T]]]]

# One byte of gzip's magic number is enough: no JSON starts with it, and a pipe may have no more.
_GZIP_FIRST_BYTE = b"\x1f"
_PROGRESS_EVERY_SECONDS = 3.0


def read_change_records(paths: Sequence[Path], *, as_of: str | None = None) -> Iterator[bytes]:
    """Yield each record as a line of JSON, undecoded. The arguments are as for `find_inputs`."""

    def split(text: bytes, as_of_ns: int | None) -> list[bytes]:
        # Splitting alone would let bytes that are not UTF-8 through.
        return split_records(text.decode(), as_of_ns)

    return chain.from_iterable(read_batches(find_inputs(paths, as_of), split))


def read_changes(paths: Sequence[Path]) -> Iterator[Change]:
    """Yield each record decoded. No paths means standard input."""
    return chain.from_iterable(read_batches(find_inputs(paths), decode_changes))


def read_batches(
    inputs: Sequence[Input],
    parse_as_of: Callable[[bytes, int | None], list[_T]],
    *,
    by_line: bool = False,
    shortcut: _Shortcut[_T] | None = None,
) -> Iterator[list[_T]]:
    """Yield what `parse_as_of` makes of the input, piece by piece. A long file shows its progress.

    A piece is some whole JSON values or, with `by_line`, one line of any text. A `shortcut`
    parses as much of a plain file as it can first, giving the number of lines with each batch.
    """
    for path, as_of_ns in inputs:

        def parse(text: bytes, as_of_ns: int | None = as_of_ns) -> list[_T]:
            return parse_as_of(text, as_of_ns)

        is_file = path != STANDARD_INPUT
        name = str(path) if is_file else "standard input"
        try:
            source = path if is_file else sys.stdin.fileno()
            file: BufferedReader = BufferedReader(FileIO(source, closefd=is_file), READ_BYTES)
            with file:
                is_gzip = file.peek(1).startswith(_GZIP_FIRST_BYTE)
                content = gzip.GzipFile(fileobj=file) if is_gzip else file
                stream = BufferedReader(PlainLineEnds(content), READ_BYTES)
                head = shortcut(parse, file) if shortcut and is_file and not is_gzip else ()
                batches = _parse_all(head, Scanner(stream), parse, by_line)
                yield from _with_progress(batches, name, file)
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
    head: Iterable[tuple[int, list[_T]]],
    scanner: Scanner,
    parse: Callable[[bytes], list[_T]],
    by_line: bool,
) -> Iterator[list[_T]]:
    record_count = 0
    batch: list[_T] | None
    for line_count, batch in head:
        scanner.line_number += line_count
        record_count += len(batch)
        yield batch
    while True:
        if not scanner.has_text():
            if not (block := scanner.read_block()):
                scanner.keep_block(block)  # Refuses a last character that is cut short.
                return
            batch = None if by_line else _try_parsing(parse, block)
            if batch is None:
                scanner.keep_block(block)
            else:
                scanner.pass_block(block)
                record_count += len(batch)
                yield batch
            continue
        for line_number, text in [scanner.take_line()] if by_line else scanner.take_records():
            try:
                batch = parse(text.encode())
            except MalformedRecord as error:
                member = error if isinstance(error, MalformedMember) else MalformedMember(1, error)
                where = f"line {line_number}, record {record_count + member.number}"
                raise MalformedRecord(f"{where}: {member.cause}") from None
            record_count += len(batch)
            yield batch


def _try_parsing(parse: Callable[[bytes], list[_T]], block: bytes) -> list[_T] | None:
    try:
        return parse(block)
    except (MalformedRecord, UnicodeDecodeError):
        # Going value by value will show whether the block ends inside one or a record is wrong.
        return None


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
