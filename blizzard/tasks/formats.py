"""A call and its result as they are stored: JSON, with a version."""

import msgspec
from msgspec import Raw, Struct

VERSION = 1
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class FormatError(ValueError):
    """Bytes that are not a call, or not a result."""


class Input(Struct):
    """Another call, whose result takes the place of the null at `path` in the arguments."""

    call: str
    path: list[str | int]


class Head(Struct, gc=False):
    """What calls and results of every version have."""

    v: int
    task: str


class Request(Head, omit_defaults=True):
    args: Raw
    inputs: tuple[Input, ...] = ()
    app: str = ""
    """In a periodic call, the app that set the schedule."""


class Result(Head):
    value: Raw


encode = msgspec.json.Encoder().encode
_decode_head = msgspec.json.Decoder(Head).decode
_decode_request = msgspec.json.Decoder(Request).decode
_decode_result = msgspec.json.Decoder(Result).decode


def task_of(body: bytes) -> str:
    """The name of the task that a message calls, or "" if it is not a call."""
    try:
        return _decode_head(body).task
    except UNREADABLE:
        return ""


def read_request(body: bytes) -> Request:
    try:
        if (request := _decode_request(body)).v == VERSION:
            return request
    except UNREADABLE:
        pass
    raise _refusal("call", body)


def read_result(body: bytes) -> Result:
    """An empty result stands for None, which so costs the cluster nothing to keep."""
    if not body:
        return Result(VERSION, "", Raw(b"null"))
    try:
        if (result := _decode_result(body)).v == VERSION:
            return result
    except UNREADABLE:
        pass
    raise _refusal("result", body)


def _refusal(kind: str, body: bytes) -> FormatError:
    if task_of(body) and (version := _decode_head(body).v) > VERSION:
        return FormatError(
            f"the {kind} has version {version} of the format, and this Blizzard reads only "
            f"version {VERSION}; upgrade it"
        )
    return FormatError(
        f"{body[:60]!r} is not a task's {kind}; keep other messages out of the tasks' queues"
    )
