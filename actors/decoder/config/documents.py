"""Reading the JSON files that configure a decoder."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal, DecimalException
from pathlib import Path
from typing import Any

import msgspec

from blizzard.actors.decoder.errors import BadConfig
from blizzard.actors.decoder.rows.transforms import Expression, parse_expression
from blizzard.actors.runtime.small_files import read_small_text
from blizzard.wire.dynamodb.errors import MalformedRecord
from blizzard.wire.errors import InvalidArgument

_DOCUMENT = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal)


@contextmanager
def errors_prefixed(path: Path | None) -> Iterator[None]:
    """Put the file's name before any complaint about it."""
    try:
        yield
    except (BadConfig, InvalidArgument, MalformedRecord, msgspec.ValidationError) as error:
        raise BadConfig(f"{path}: {error}" if path else str(error)) from None


def read_document(path: Path) -> dict[str, Any]:
    try:
        return _decode(read_small_text(path).encode())
    except OSError as error:
        raise BadConfig(f"cannot read it: {error.strerror}") from None
    except (ValueError, RecursionError, DecimalException) as error:
        raise BadConfig(f"not a valid JSON object in UTF-8: {error}") from None


def _decode(content: bytes) -> dict[str, Any]:
    """Parse JSON. Errors give a line in place of msgspec's byte offset, as people edit these."""

    def line_of(offset: re.Match[str]) -> str:
        number = content.count(b"\n", 0, int(offset[1])) + 1
        return f"(line {number})"

    try:
        return _DOCUMENT.decode(content)
    except msgspec.DecodeError as error:
        raise ValueError(re.sub(r"\(byte (\d+)\)", line_of, str(error))) from None


def parse_transform(column: str, text: str) -> Expression:
    try:
        return parse_expression(text)
    except InvalidArgument as error:
        raise BadConfig(f'the "transformFunction" of column "{column}", {text}: {error}') from None
