"""A message as filters see it."""

from codecs import BOM_UTF8
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import msgspec

from blizzard.wire.filters.values import Value, as_scalar
from blizzard.wire.sqs.message_attributes import RESERVED_PREFIX, declared_types, is_number

_JSON_STARTS = frozenset("[-0123456789tfn")
_NOT_JSON: Any = object()
# With the hook, a number too large for a float is infinite, and does not spoil the whole body.
_decode = msgspec.json.Decoder(float_hook=float).decode


class Candidate:
    """Give one to all of a topic's filters: it parses only what they ask for, and only once."""

    def __init__(self, headers: Mapping[str, Any] | None, body: bytes | str) -> None:
        self._headers = headers or {}
        self._body = body
        self._in_headers: dict[str, set[Value]] = {}
        self._in_body: dict[str, set[Value]] = {}

    @cached_property
    def has_headers(self) -> bool:
        return any(not name.startswith(RESERVED_PREFIX) for name in self._headers)

    @cached_property
    def document(self) -> dict[str, Any]:
        """The body, or nothing if it is not a JSON object."""
        body = self._body
        parsed = _parse(body.removeprefix(BOM_UTF8) if isinstance(body, bytes) else body)
        return parsed if isinstance(parsed, dict) else {}

    def in_headers(self, name: str) -> set[Value]:
        if name not in self._in_headers:
            self._in_headers[name] = self._read_header(name)
        return self._in_headers[name]

    def in_body(self, path: str) -> set[Value]:
        if path not in self._in_body:
            self._in_body[path] = _leaves(self.document, path.split("."))
        return self._in_body[path]

    @cached_property
    def _types(self) -> dict[str, str]:
        return declared_types(self._headers)

    def _read_header(self, name: str) -> set[Value]:
        text = self._headers.get(name)
        if not isinstance(text, str):
            return set()
        declared = self._types.get(name)
        if declared == "String.Array":
            return _leaves(_parse(text), [])
        if declared is not None:
            is_numeric = declared.startswith("Number") and is_number(text)
            return {(as_scalar(float(text)) if is_numeric else text,)}
        spelled = _spelled(text)
        if isinstance(spelled, list):
            return _leaves(spelled, [])
        return {(text,) if spelled is _NOT_JSON else (text, as_scalar(spelled))}


def spells_json(header: str) -> bool:
    """Whether filters would read a header that has no type as more than its text."""
    return _spelled(header) is not _NOT_JSON


def _spelled(header: str) -> Any:
    return _parse(header) if header[:1] in _JSON_STARTS else _NOT_JSON


def _parse(text: bytes | str) -> Any:
    try:
        return _decode(text)
    except (ValueError, RecursionError):
        return _NOT_JSON


def _leaves(root: object, path: list[str]) -> set[Value]:
    """The scalars at the path, through any arrays. It visits no part of `root` twice."""
    # As at Amazon, {"a.b": 1} is the same as {"a": {"b": 1}}, so one key may take several steps.
    keys_from = [
        [(".".join(path[start:end]), end) for end in range(start + 1, len(path) + 1)]
        for start in range(len(path) + 1)
    ]
    found: set[Value] = set()
    pending: list[tuple[list[Any], int]] = [([root], 0)]
    while pending:
        nodes, depth = pending.pop()
        for node in nodes:
            if isinstance(node, list):
                pending.append((node, depth))
            elif isinstance(node, dict):
                pending += [([node[key]], end) for key, end in keys_from[depth] if key in node]
            elif depth == len(path) and node is not _NOT_JSON:
                found.add((as_scalar(node),))
    return found
