"""Finds JSON values in a stream of bytes, holding no more of it than one record."""

import codecs
import json
import re
from collections.abc import Iterator
from io import BufferedIOBase
from select import select

from blizzard.wire.dynamodb.errors import MalformedRecord, NotJson
from blizzard.wire.dynamodb.limits import RECORD_SIZE_MAX, TOO_DEEP, TOO_LARGE

READ_BYTES = 1 << 16
# Up to this length, an incomplete value is parsed again as soon as any more of it arrives.
_PROMPT_LENGTH_MAX = 1 << 20
# A parse error this close to the end of the text may only be a token that is cut short. The
# longest such token is an escaped surrogate pair.
_TOKEN_LENGTH_MAX = 12
_NOT_WHITESPACE = re.compile(r"[^ \t\r\n]")
_EVENT_OPENING = re.compile(r'\{[ \t\r\n]*"(Records|Items)"[ \t\r\n]*:[ \t\r\n]*(?=\[)')
# Used only to find where a value ends, which msgspec cannot tell; numbers stay unconverted.
_FINDER = json.JSONDecoder(parse_int=str, parse_float=str)


class Scanner:
    """A position in UTF-8 text. Errors name the line, and leave the file to the caller."""

    def __init__(self, stream: BufferedIOBase) -> None:
        self.line_number = 1
        self._stream = stream
        self._decode = codecs.getincrementaldecoder("utf-8-sig")().decode
        self._text = ""
        self._start = 0
        self._column = 0

    def has_text(self) -> bool:
        """Whether a value starts in the text in hand. If not, `read_block` may be called."""
        found = _NOT_WHITESPACE.search(self._text, self._start)
        self._advance((found.start() if found else len(self._text)) - self._start)
        return found is not None

    def read_block(self, size: int = 0) -> bytes:
        """Read some more input, most likely whole lines, for `pass_block` or `keep_block`."""
        block = self._stream.read1(max(size, READ_BYTES))
        # A writer that has just finished a value may have nothing more to say for a long time.
        may_pause = block.endswith((b"}", b"]")) and not select([self._stream], [], [], 0)[0]
        if block and not may_pause and not block.endswith(b"\n"):
            block += self._stream.readline(READ_BYTES)
        return block

    def pass_block(self, block: bytes) -> None:
        """Move past a block that the caller has dealt with, sparing the cost of making it text."""
        if line_count := block.count(b"\n"):
            self.line_number += line_count
            self._column = 0
        self._column += len(block) - block.rfind(b"\n") - 1

    def keep_block(self, block: bytes) -> None:
        """Add a block to the text in hand."""
        self._text, self._start = self._text[self._start :] + self._decode(block, not block), 0

    def _peek(self) -> str:
        """Move to the next character that is not white space and return it, or "" at the end."""
        while not self.has_text():
            if not self._read_more():
                return ""
        return self._text[self._start]

    def _advance(self, length: int) -> None:
        start, end = self._start, self._start + length
        if line_count := self._text.count("\n", start, end):
            self.line_number += line_count
            self._column = end - self._text.rindex("\n", start, end) - 1
        else:
            self._column += length
        self._start = end

    def take_line(self) -> tuple[int, str]:
        """Consume the rest of the line, and return its number and text."""
        while (end := self._text.find("\n", self._start)) < 0 and self._read_more():
            pass
        number, line = self.line_number, self._text[self._start : end if end >= 0 else None]
        self._advance(len(line))
        return number, line

    def take_records(self) -> Iterator[tuple[int, str]]:
        """Consume one value. Yield the line number and text of it, or of each record it lists."""
        first_line = self.line_number
        if opening := _EVENT_OPENING.match(self._text, self._start):
            self._advance(len(opening[0]))
            for number, text in self._take_array(first_line):
                yield number, f'{{"Item":{text}}}' if opening[1] == "Items" else text
            while self._take_mark(",}", first_line) == ",":
                self._take_value(first_line)
                self._take_mark(":", first_line)
                self._take_value(first_line)
        elif self._peek() == "[":
            yield from self._take_array(first_line)
        else:
            yield self._take_value(first_line)

    def _take_array(self, first_line: int) -> Iterator[tuple[int, str]]:
        self._advance(1)
        if self._peek() == "]":
            self._advance(1)
            return
        yield self._take_value(first_line)
        while self._take_mark(",]", first_line) == ",":
            yield self._take_value(first_line)

    def _take_mark(self, marks: str, first_line: int) -> str:
        mark = self._peek()
        if not mark:
            raise _cut_short(first_line)
        if mark not in marks:
            raise self._not_json(f"Expecting {' or '.join(map(repr, marks))}", 0, first_line)
        self._advance(1)
        return mark

    def _take_value(self, first_line: int) -> tuple[int, str]:
        self._peek()
        length = self._measure_value(first_line)
        number, value = self.line_number, self._text[self._start : self._start + length]
        self._advance(length)
        return number, value

    def _measure_value(self, first_line: int) -> int:
        while True:
            try:
                end = _FINDER.raw_decode(self._text, self._start)[1]
                length = end - self._start
                # A number is the one value that may go on in the text still to come.
                is_open = self._text[end - 1].isdigit() and len(self._text) - end < 3
                if not (is_open and self._read_more()):
                    return length
            except json.JSONDecodeError as error:
                distance, left = error.pos - self._start, len(self._text) - error.pos
                in_string = error.msg.startswith("Unterminated string")
                if (in_string or left <= _TOKEN_LENGTH_MAX) and self._read_more():
                    continue
                if in_string or not left:
                    raise _cut_short(first_line) from None
                raise self._not_json(error.msg.removesuffix(" at"), distance, first_line) from None
            except RecursionError:
                raise MalformedRecord(f"line {self.line_number}: it is {TOO_DEEP}") from None

    def _read_more(self) -> bool:
        held = len(self._text) - self._start
        if held > RECORD_SIZE_MAX:
            raise MalformedRecord(f"line {self.line_number}: this value is {TOO_LARGE}")
        if held > _PROMPT_LENGTH_MAX:
            # Doubling the text keeps the rescans linear in the value's size.
            block = self._stream.read(min(held, RECORD_SIZE_MAX + 1 - held))
        else:
            block = self.read_block(held)
        self.keep_block(block)
        return bool(block)

    def _not_json(self, problem: str, distance: int, first_line: int) -> NotJson:
        self._advance(distance)
        if self._text.startswith("$ion", self._start):
            problem = "this is Amazon Ion; export the table as DynamoDB JSON"
        if self.line_number != first_line:
            problem += f", in the value that starts on line {first_line}"
        where = f"line {self.line_number}, column {self._column + 1}"
        return NotJson(f"{where}: not valid JSON: {problem}")


def _cut_short(first_line: int) -> NotJson:
    return NotJson(f"line {first_line}: not valid JSON: the input ends before this value does")
