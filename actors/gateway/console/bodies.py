"""Bytes in a form that a person can read."""

import re
from contextlib import suppress
from typing import Any

import msgspec

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
# With a larger share of control characters it is not text, though it be valid UTF-8.
_CONTROL_SHARE_MAX = 0.3
_INDENTED_DEPTH_MAX = 100
_BYTES_A_LINE = 16
_CHARACTERS_A_BYTE = 4


def readable(data: bytes, characters_max: int, *, indent: bool = False) -> dict[str, Any]:
    """Its `form` is "text", "json" or "hex". A text is cut between characters."""
    try:
        form, text = "text", data.decode()
    except UnicodeDecodeError:
        return _in_hex(data, characters_max)
    start = text[:characters_max]
    if len(_CONTROL.findall(start)) > _CONTROL_SHARE_MAX * len(start):
        return _in_hex(data, characters_max)
    if indent and start == text and text[:1] in ("{", "[") and _is_shallow(text):
        # Unlike a browser's parser, this leaves long numbers and repeated names as they are.
        with suppress(msgspec.DecodeError, RecursionError):
            indented = msgspec.json.format(text, indent=2)
            if len(indented) <= characters_max:
                form, start = "json", indented
    return {"form": form, "text": start, "bytes": len(data), "cut": len(text) > characters_max}


def _is_shallow(text: str) -> bool:
    """Indenting takes memory by the square of the depth."""
    depth = 0
    for bracket in re.findall(r"[\[\]{}]", text):
        depth = depth + 1 if bracket in "[{" else max(0, depth - 1)
        if depth > _INDENTED_DEPTH_MAX:
            return False
    return True


def _in_hex(data: bytes, characters_max: int) -> dict[str, Any]:
    shown = data[: characters_max // _CHARACTERS_A_BYTE]
    lines = []
    for offset in range(0, len(shown), _BYTES_A_LINE):
        part = shown[offset : offset + _BYTES_A_LINE]
        letters = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in part)
        lines.append(f"{offset:04x}  {part.hex(' '):{3 * _BYTES_A_LINE}} {letters}")
    text = "\n".join(lines)
    return {"form": "hex", "text": text, "bytes": len(data), "cut": len(shown) < len(data)}
