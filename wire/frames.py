"""A message as one ZeroMQ frame: a version byte, then MessagePack."""

import functools
import operator
from collections.abc import Callable

import msgspec

from blizzard.wire import group, messages
from blizzard.wire.errors import InvalidArgument, MalformedFrame
from blizzard.wire.messages import Message

PROTOCOL_VERSION = 1
_VERSION_BYTE = bytes([PROTOCOL_VERSION])

MESSAGE_TYPES: list[type[Message]] = [
    kind
    for module in (messages, group)
    for kind in vars(module).values()
    if isinstance(kind, type) and issubclass(kind, Message) and kind.__struct_config__.tag
]

_encode = msgspec.msgpack.Encoder().encode
_decode: Callable[[bytes], Message] = msgspec.msgpack.Decoder(
    functools.reduce(operator.or_, MESSAGE_TYPES)
).decode


def encode_message(message: Message) -> bytes:
    return _VERSION_BYTE + _encode(message)


def decode_message(frame: bytes) -> Message:
    if not frame.startswith(_VERSION_BYTE):
        raise MalformedFrame(
            f"the frame starts with {frame[:1]!r}, not protocol version {PROTOCOL_VERSION}"
        )
    try:
        return _decode(frame[1:])
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise MalformedFrame(str(error)[:200]) from None


def check_in_bounds(message: Message) -> None:
    """Its receiver would drop it without an answer, so the sender must be told here."""
    try:
        _decode(_encode(message))
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise InvalidArgument(
            f"an argument is outside what the protocol allows ({error!s:.200}), in {message!r:.200}"
        ) from None


def topic_for(node: str) -> bytes:
    # Subscriptions match by prefix, so the topic is terminated.
    return node.encode() + b"\0"
