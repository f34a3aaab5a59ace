"""Values to JSON and back, by their annotations. One that would arrive changed is refused."""

import dataclasses
from collections.abc import Callable
from datetime import datetime
from numbers import Integral
from pathlib import PurePath
from typing import Any

import msgspec

from blizzard.wire.errors import InvalidArgument


class BadValue(InvalidArgument, TypeError):
    """An argument or result does not fit its task. Python's own word for that is `TypeError`."""


def _simplify(value: Any) -> Any:
    if isinstance(value, PurePath | str):
        return "".join([str(value)])  # A plain str, even from a subclass.
    if isinstance(value, float):
        return float(value)
    if isinstance(value, Integral):
        return int(value)
    if hasattr(type(value), "model_dump_json"):
        return msgspec.Raw(value.model_dump_json(by_alias=True, round_trip=True))
    raise TypeError(f"{type(value).__name__} has no form in JSON")


def _rebuild(kind: Any, value: Any) -> Any:
    if isinstance(kind, type) and issubclass(kind, PurePath):
        return kind(value)
    if hasattr(kind, "model_validate_json"):
        return kind.model_validate_json(encode(value))
    return value


encode = msgspec.json.Encoder(enc_hook=_simplify).encode


def decoder_for(annotation: Any) -> Callable[[bytes | msgspec.Raw], Any]:
    return msgspec.json.Decoder(annotation, dec_hook=_rebuild).decode


def checked(value: object, decode: Callable[[bytes], Any], what: str) -> bytes:
    """The value's JSON, once that has been read back as an equal value."""
    try:
        arrived = decode(data := encode(value))
        if _is_same(value, arrived):
            return data
        reason = f"it would arrive as {arrived!r:.80}"
    except Exception as error:
        reason = str(error)
    raise BadValue(
        f"{what} cannot be sent ({reason}); it must match its annotation, or without one be "
        "plain JSON, and a float must be finite"
    )


def _is_same(sent: Any, arrived: Any) -> bool:
    """Equal, but for tuples that became lists and for classes that do not define equality."""
    if sent == arrived:
        return True
    kind = type(sent)
    if kind in (list, tuple):
        is_alike = type(arrived) in (list, tuple) and len(sent) == len(arrived)
        return is_alike and all(map(_is_same, sent, arrived))
    if isinstance(sent, dict):
        is_alike = isinstance(arrived, dict) and sent.keys() == arrived.keys()
        return is_alike and all(_is_same(each, arrived[key]) for key, each in sent.items())
    if kind is not type(arrived):
        return False
    if isinstance(sent, datetime):
        # In the hour that daylight saving repeats, Python holds no two zones' times equal.
        return bool(sent.isoformat() == arrived.isoformat())
    if dataclasses.is_dataclass(sent):
        names = [field.name for field in dataclasses.fields(sent)]
    elif isinstance(sent, msgspec.Struct):
        names = list(sent.__struct_fields__)
    else:
        return False
    return all(_is_same(getattr(sent, name), getattr(arrived, name)) for name in names)
