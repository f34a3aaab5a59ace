"""Messages and results as JSON Lines, which carry any bytes."""

import codecs
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from blizzard import Item, Message
from blizzard.cli.messages.lines import Source, numbered
from blizzard.wire.errors import InvalidArgument, MessageNotFound, MessageTooLarge
from blizzard.wire.limits import MIB

VERSION = 1
# JSON can take six bytes for one, so this fits the largest body with the largest headers.
LINE_BYTES_MAX = 128 * MIB

_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class _Binary(msgspec.Struct, forbid_unknown_fields=True):
    base64: bytes


class _Head(msgspec.Struct):
    v: int = VERSION


# A misspelt field that was passed over would lose what it holds.
class _Line(_Head, kw_only=True, forbid_unknown_fields=True):
    body: str | _Binary
    key: str | None = None
    headers: dict[str, str | _Binary] | None = None
    priority: int | None = None
    tenant: str | None = None
    delay: float | None = None
    ttl: float | None = None
    dedup_id: str | None = None
    after: list[str] | None = None
    # These describe the message that the line was made from, and not the new one.
    id: Any = None
    attempts: Any = None
    error: Any = None


_decode = msgspec.json.Decoder(_Line).decode


def as_line(**fields: object) -> bytes:
    return msgspec.json.encode({"v": VERSION, **fields}) + b"\n"


def as_value(data: bytes) -> str | _Binary:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return _Binary(data)


def line_of(message: Message) -> bytes:
    return as_line(
        id=message.id,
        body=as_value(message.body),
        key=message.key,
        # A header's type is part of it, so bytes stay bytes even if they read as text.
        headers={
            name: value if isinstance(value, str) else _Binary(value)
            for name, value in message.headers.items()
        },
        priority=message.priority,
        tenant=message.tenant,
        attempts=message.attempts,
        error=message.error,
    )


def read_items(sources: Iterable[Source], options: Mapping[str, Any]) -> Iterator[Item]:
    """`options` are `Item`'s, and go before a line's own."""
    for name, lines in sources:
        for number, line in numbered(name, lines):
            if not is_blank(line):
                try:
                    # Files that were joined by `cat` each bring their own mark.
                    yield _as_item(_parse(line.removeprefix(codecs.BOM_UTF8)), options)
                except (InvalidArgument, MessageNotFound, MessageTooLarge) as error:
                    raise type(error)(f"{name}, line {number}: {error}") from None


def is_blank(line: bytes) -> bool:
    return not line.removeprefix(codecs.BOM_UTF8).strip()


def _parse(line: bytes) -> _Line:
    if len(line) > LINE_BYTES_MAX:
        raise MessageTooLarge(f"it is over {LINE_BYTES_MAX >> 20} MiB; put one message on a line")
    try:
        parsed = _decode(line)
    except _UNREADABLE as error:
        raise _refusal(line, error) from None
    if parsed.v != VERSION:
        raise _other_version(parsed.v)
    return parsed


def _refusal(line: bytes, error: Exception) -> InvalidArgument:
    try:
        if (version := msgspec.json.decode(line.decode(), type=_Head).v) != VERSION:
            return _other_version(version)
    except UnicodeDecodeError:
        return InvalidArgument("it is not UTF-8 text; save it as UTF-8")
    except _UNREADABLE:
        pass
    return InvalidArgument(
        f'{error!s:.200}; write each message on one line, like {{"body": "text"}} or '
        '{"body": {"base64": "AP8="}}, or use --format lines to send the lines as they are'
    )


def _other_version(version: int) -> InvalidArgument:
    return InvalidArgument(
        f"it has version {version} of the format, and this Blizzard reads only version {VERSION}; "
        "use the release that wrote it"
    )


def _as_item(line: _Line, options: Mapping[str, Any]) -> Item:
    headers = {name: _plain(value) for name, value in (line.headers or {}).items()}
    own: dict[str, Any] = {
        "key": line.key,
        "priority": line.priority or 0,
        "tenant": line.tenant,
        "delay": line.delay,
        "ttl": line.ttl,
        "dedup_id": line.dedup_id,
    }
    merged = {
        "headers": headers | options.get("headers", {}) or None,
        "after": [*(line.after or ()), *options.get("after", ())] or None,
    }
    return Item(_plain(line.body), **{**own, **options, **merged})


def _plain(value: str | _Binary) -> str | bytes:
    return value if isinstance(value, str) else value.base64
