"""Amazon's Query protocol: a request is a form, and its reply is XML."""

import re
from collections.abc import Mapping
from typing import Any
from xml.sax.saxutils import escape

from blizzard.wire.sns import limits
from blizzard.wire.sns.errors import SnsError, invalid

# XML cannot carry these, even as references.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_INDEX = re.compile(r"[0-9]{1,9}")

Result = dict[str, Any]


class Entries(dict[str, str]):
    """A map in a result. A plain dict is a structure."""


class Form(dict[str, str]):
    """A request's fields, or those of one item in its lists."""

    def required(self, name: str) -> str:
        if not self.get(name):
            raise invalid(f"the request must have {name}.")
        return self[name]

    def listed(self, prefix: str) -> list["Form"]:
        """The items `prefix.N`, in order. One that is plain text is under the name ""."""
        items: dict[int, Form] = {}
        prefix += "."
        for name, value in self.items():
            if name.startswith(prefix):
                index, _, rest = name.removeprefix(prefix).partition(".")
                if not _INDEX.fullmatch(index):
                    raise invalid(f"{name!r:.80} must have a number after {prefix}")
                items.setdefault(int(index), Form())[rest] = value
        return [items[index] for index in sorted(items)]

    def pairs(self, prefix: str, key: str, value: str) -> dict[str, str]:
        """A map whose text a later reply will have to carry."""
        items = self.listed(prefix)
        found = {item.required(key): item.get(value, "") for item in items}
        if len(found) < len(items):
            raise invalid(f"{prefix.partition('.')[0]} has the same key twice.")
        for name, text in found.items():
            check_returnable(name, name + text)
        return found


def parse_form(body: bytes) -> Form:
    fields = body.split(b"&", limits.REQUEST_FIELDS_MAX)
    if len(fields) > limits.REQUEST_FIELDS_MAX:
        raise invalid(f"a request has at most {limits.REQUEST_FIELDS_MAX} fields; send fewer.")
    try:
        parts = (field.partition(b"=") for field in fields if field)
        return Form((_unquote(name), _unquote(value)) for name, _, value in parts)
    except UnicodeError:
        raise SnsError(
            "MalformedQueryString", "The request is not a form of percent-encoded UTF-8."
        ) from None


def check_returnable(name: str, text: str) -> None:
    if found := _NOT_XML.search(text):
        raise invalid(
            f"{name!r:.80} has the character U+{ord(found[0]):04X}, which XML cannot carry; "
            "remove it."
        )


def result_xml(namespace: str, action: str, result: Result, request_id: str) -> bytes:
    content = {f"{action}Result": result, "ResponseMetadata": {"RequestId": request_id}}
    return f'<{action}Response xmlns="{namespace}">{_xml(content)}</{action}Response>'.encode()


def error_xml(namespace: str, status: int, code: str, text: str, request_id: str) -> bytes:
    error = {"Type": "Sender" if status < 500 else "Receiver", "Code": code, "Message": text}
    content = _xml({"Error": error, "RequestId": request_id})
    return f'<ErrorResponse xmlns="{namespace}">{content}</ErrorResponse>'.encode()


def _unquote(text: bytes) -> str:
    """By a codec, since `urllib` takes a step of Python for each escape, and bodies have many."""
    text = text.replace(b"+", b" ")
    if b"%" in text:
        escaped = text.replace(b"\\", b"\\\\").replace(b"%", b"\\x")
        text = escaped.decode("unicode_escape").encode("latin-1")
    return text.decode()


def _xml(value: Any) -> str:
    if isinstance(value, Entries):
        return "".join(_xml({"entry": {"key": key, "value": value[key]}}) for key in value)
    if isinstance(value, Mapping):
        return "".join(f"<{name}>{_xml(inner)}</{name}>" for name, inner in value.items())
    if isinstance(value, list):
        return "".join(_xml({"member": each}) for each in value)
    # A parser would turn a bare CR into LF. The rest occur only in errors, and in JSON, where this
    # spelling means the same.
    text = escape(value, {"\r": "&#13;"})
    return _NOT_XML.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
