"""Rows in the text format of COPY. It is made a column at a time, with no call for each value."""

from collections.abc import Sequence
from typing import Any

import msgspec

from blizzard.actors.decoder.sinks.postgres.connection import Database
from blizzard.actors.decoder.sinks.postgres.spelling import NUL_SPELLINGS, escape_nul

# Numbers, booleans and null are then spelt as in JSON.
_NULL = "null"
_ESCAPES = {"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"} | NUL_SPELLINGS
_TRANSLATION = str.maketrans(_ESCAPES)

encode_lines = msgspec.json.Encoder(decimal_format="number").encode_lines


def fields(values: Sequence[Any], sql_type: str) -> list[str]:
    """Each value as a field. All must be of the type, or None."""
    if sql_type != "text":
        return json_fields(escape_nul(encode_lines(values)).decode())
    together = "".join(filter(None, values))
    if _NULL in values or any(special in together for special in _ESCAPES):
        # A backslash before an ordinary letter changes only how the text is spelt.
        values = [v and (r"n\ull" if v == _NULL else v.translate(_TRANSLATION)) for v in values]
    return [_NULL if value is None else value for value in values]


def json_fields(lines: str) -> list[str]:
    """JSON has no raw tab or line end, so only its backslashes need care."""
    return lines.replace("\\", r"\\").split("\n")[:-1]


def copy(database: Database, target: str, lines: Sequence[str]) -> None:
    with database.cursor().copy(f"copy {target} from stdin (null '{_NULL}')") as stream:
        stream.write("\n".join(lines))
