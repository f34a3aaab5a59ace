"""A topic's name, settings and filters, and the masks that say which messages a filter took."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from blizzard.wire import limits
from blizzard.wire.errors import InvalidArgument
from blizzard.wire.filters import Filter
from blizzard.wire.settings import Settings

TOPIC_PREFIX = "topic:"
"""Begins a topic's name wherever a queue's could stand, as in a batch. No queue's has a colon."""
TOPIC_SETTINGS = ("tolerate", "retention", "dedup_window")
DEFAULT_SETTINGS = Settings(history=0.0)

_TOPIC_NAME = re.compile(rf"[A-Za-z0-9_.-]{{1,{limits.QUEUE_NAME_LENGTH_MAX}}}")
_ONES = re.compile("1+")


def destination_of(topic: str) -> str:
    return TOPIC_PREFIX + topic


def topic_in(destination: str) -> str | None:
    """None if it is a queue."""
    return destination[len(TOPIC_PREFIX) :] if destination.startswith(TOPIC_PREFIX) else None


def check_topic_name(name: object) -> str:
    if not isinstance(name, str) or not _TOPIC_NAME.fullmatch(name):
        raise InvalidArgument(
            f"{name!r:.80} is not a topic name; use 1 to {limits.QUEUE_NAME_LENGTH_MAX} "
            "letters, digits, '_', '-' and '.'"
        )
    return str.__str__(name)


def changed_settings(settings: Settings, changes: Mapping[str, object]) -> Settings:
    for name in changes:
        if name not in TOPIC_SETTINGS:
            raise InvalidArgument(
                f"{name!r:.80} is not a topic setting; there are {', '.join(TOPIC_SETTINGS)}, "
                "and each subscribed queue has its own"
            )
    return settings.changed(changes)


def as_policy(where: Mapping[str, Any] | None, scope: str) -> str:
    """The filter's checked text, or "" if it takes everything."""
    checked = Filter({} if where is None else where, scope)
    return checked.text if where else ""


def read_policy(text: str) -> Any:
    try:
        return json.loads(text) if text else None
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(f"the filter policy is not JSON: {error}") from None


def mask_of(flags: Iterable[bool]) -> bytes:
    return as_mask(int("0" + "".join(["1" if flag else "0" for flag in flags])[::-1], 2))


def as_mask(bits: int) -> bytes:
    return bits.to_bytes((bits.bit_length() + 7) // 8, "little")


def bits_of(mask: bytes) -> int:
    return int.from_bytes(mask, "little")


def stretches(mask: bytes) -> list[tuple[int, int]]:
    """The start and end of each stretch of neighbours that the mask takes."""
    return [found.span() for found in _ONES.finditer(f"{bits_of(mask):b}"[::-1])]
