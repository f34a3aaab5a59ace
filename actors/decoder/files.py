"""Change records from files or standard input: JSON values, laid out in any way."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TextIO, TypeVar

from blizzard.actors.decoder.errors import UnreadableInput
from blizzard.wire.dynamodb.changes import Change
from blizzard.wire.dynamodb.errors import MalformedRecord, NotJson
from blizzard.wire.dynamodb.records import decode_changes, split_records

_T = TypeVar("_T")

_STANDARD_INPUT = Path("-")
_NOT_WHITESPACE = re.compile(r"[^ \t\r\n]")
# Used only to find where a value ends, which msgspec cannot tell; numbers stay unconverted.
_SCANNER = json.JSONDecoder(parse_int=str, parse_float=str)


def read_change_records(paths: Sequence[Path]) -> Iterator[bytes]:
    """Yield each record as a line of JSON, undecoded. No paths means standard input."""
    return _read_files(paths, split_records)


def read_changes(paths: Sequence[Path]) -> Iterator[Change]:
    """Yield each record decoded. No paths means standard input."""
    return _read_files(paths, decode_changes)


def _read_files(paths: Sequence[Path], parse: Callable[[str], list[_T]]) -> Iterator[_T]:
    for path in paths or [_STANDARD_INPUT]:
        is_file = path != _STANDARD_INPUT
        name = path if is_file else "standard input"
        try:
            file = path if is_file else sys.stdin.fileno()
            with open(file, encoding="utf-8-sig", newline="\n", closefd=is_file) as stream:
                yield from _read_stream(stream, parse)
        except MalformedRecord as error:
            raise MalformedRecord(f"{name}, {error}") from None
        except UnicodeDecodeError:
            raise UnreadableInput(
                f"{name} is not UTF-8 text; decompress it or save it as UTF-8"
            ) from None
        except OSError as error:
            raise UnreadableInput(f"cannot read {name}: {error.strerror}") from None


def _read_stream(stream: TextIO, parse: Callable[[str], list[_T]]) -> Iterator[_T]:
    line_number = 0
    for line in stream:
        line_number += 1
        try:
            records = parse(line)
        except NotJson:
            values = _ValueScanner(stream, line, line_number)
            for first_line_number, value in values:
                try:
                    yield from parse(value)
                except MalformedRecord as error:
                    raise MalformedRecord(f"line {first_line_number}: {error}") from None
            line_number = values.last_line_number
        except MalformedRecord as error:
            raise MalformedRecord(f"line {line_number}: {error}") from None
        else:
            yield from records


class _ValueScanner:
    """Finds values that span lines or share one, until a value and a line end together."""

    def __init__(self, stream: TextIO, line: str, line_number: int) -> None:
        self.last_line_number = line_number
        self._stream = stream
        self._text = line
        self._start = 0
        self._start_line_number = line_number

    def __iter__(self) -> Iterator[tuple[int, str]]:
        while found := _NOT_WHITESPACE.search(self._text, self._start):
            self._advance_to(found.start())
            end = self._find_end()
            yield self._start_line_number, self._text[self._start : end]
            self._advance_to(end)

    def _advance_to(self, position: int) -> None:
        self._start_line_number += self._text.count("\n", self._start, position)
        self._start = position

    def _find_end(self) -> int:
        while True:
            try:
                return _SCANNER.raw_decode(self._text, self._start)[1]
            except json.JSONDecodeError as error:
                # No token spans lines, so an unfinished value fails only where the text ends.
                ran_out = not _NOT_WHITESPACE.search(self._text, error.pos)
                if not (ran_out and self._read_more()):
                    raise self._describe(error, ran_out) from None
            except RecursionError:
                raise NotJson(f"line {self._start_line_number}: nested too deeply") from None

    def _read_more(self) -> bool:
        # Doubling the text keeps the rescans linear in the value's size.
        lines = self._stream.readlines(len(self._text) - self._start)
        line_start = self._text.rfind("\n", 0, self._start) + 1
        if lines:
            self._text = self._text[line_start:] + "".join(lines)
            self._start -= line_start
            self.last_line_number += len(lines)
        return bool(lines)

    def _describe(self, error: json.JSONDecodeError, ran_out: bool) -> NotJson:
        first = self._start_line_number
        if ran_out:
            return NotJson(f"line {first}: not valid JSON: the input ends before this value does")
        line_number = first + self._text.count("\n", self._start, error.pos)
        within = f", in the value that starts on line {first}" if line_number != first else ""
        problem = error.msg.removesuffix(" at")
        return NotJson(
            f"line {line_number}, column {error.colno}: not valid JSON: {problem}{within}"
        )
