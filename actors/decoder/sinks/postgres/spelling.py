"""Names and text, respelt where PostgreSQL cannot hold them as they are."""

import hashlib
import re
from collections.abc import Container

_NAME_BYTES_MAX = 63
_DIGEST_LENGTH = 8
_SYSTEM_COLUMNS = frozenset({"ctid", "xmin", "xmax", "cmin", "cmax", "tableoid"})
_needs_no_quotes = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*").fullmatch

# Neither text nor jsonb can hold NUL. Its symbol is doubled where it stands for itself, so that
# distinct keys stay distinct.
_SYMBOL = "␀".encode()
NUL_SPELLINGS = {"\0": "␀0", "␀": "␀␀"}
_ESCAPED = {rb"\\": rb"\\", rb"\u0000": _SYMBOL + b"0", _SYMBOL: _SYMBOL * 2}
_UNESCAPED = {escaped: plain for plain, escaped in _ESCAPED.items()}
_TO_ESCAPE = re.compile(b"|".join(map(re.escape, _ESCAPED)))
_TO_UNESCAPE = re.compile(b"|".join(map(re.escape, _UNESCAPED)))


def escape_nul(json: bytes) -> bytes:
    """Respell every string in a JSON document."""
    if rb"\u0000" not in json and _SYMBOL not in json:
        return json
    return _TO_ESCAPE.sub(lambda found: _ESCAPED[found[0]], json)


def unescape_nul(json: bytes) -> bytes:
    return _TO_UNESCAPE.sub(lambda found: _UNESCAPED[found[0]], json) if _SYMBOL in json else json


def table_name(name: str) -> str:
    """The name that `select * from NAME` finds: without quotes, it is read in lower case."""
    return shortened(name.lower() if _needs_no_quotes(name) else name)


def column_name(attribute: str, taken: Container[str]) -> str:
    name = attribute.replace("\0", "_").replace(_SYMBOL.decode(), "_") or "_"
    while shortened(name) in taken or name in _SYSTEM_COLUMNS:
        name += "_"
    return shortened(name)


def shortened(name: str) -> str:
    """PostgreSQL would cut a long name itself, and so make two names one."""
    encoded = name.encode()
    if len(encoded) <= _NAME_BYTES_MAX:
        return name
    start = encoded[: _NAME_BYTES_MAX - _DIGEST_LENGTH - 1].decode(errors="ignore")
    return f"{start}_{hashlib.sha256(encoded).hexdigest()[:_DIGEST_LENGTH]}"
