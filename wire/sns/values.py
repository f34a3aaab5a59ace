"""The kinds of value that a topic's or subscription's attributes have. All travel as text."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from blizzard.wire.limits import TIME_MAX
from blizzard.wire.sns import limits
from blizzard.wire.sns.errors import SnsError, invalid

METADATA_PREFIX = "sns."
_WHOLE_NUMBER = re.compile(r"[0-9]{1,10}")
_EPOCH = datetime.fromtimestamp(0, UTC)


def stored_in(metadata: Mapping[str, str]) -> dict[str, str]:
    return {
        key.removeprefix(METADATA_PREFIX): text
        for key, text in metadata.items()
        if key.startswith(METADATA_PREFIX) and text
    }


def choice(name: str, text: str, *choices: str) -> str:
    for each in choices:
        if each.lower() == text.lower():
            return each
    raise bad_value(name, " or ".join(choices))


def whole_number(name: str, text: str, lowest: int, highest: int) -> int:
    if not _WHOLE_NUMBER.fullmatch(text) or not lowest <= int(text) <= highest:
        raise bad_value(name, f"a whole number from {lowest} to {highest}")
    return int(text)


def short_text(name: str, text: str) -> str:
    if len(text.encode()) > limits.ATTRIBUTE_BYTES_MAX:
        raise bad_value(name, f"up to {limits.ATTRIBUTE_BYTES_MAX} bytes")
    return text


def json_object(name: str, text: str) -> dict[str, Any]:
    """No text is the empty object."""
    try:
        return msgspec.json.decode(text or "{}", type=dict[str, Any])
    except (ValueError, RecursionError):
        raise bad_value(name, "a JSON object") from None


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def parse_time(name: str, text: Any) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        raise bad_value(name, "a time like 2025-01-31T23:59:59.000Z") from None
    seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH).total_seconds()
    return min(max(0.0, seconds), TIME_MAX)


def format_time(epoch_ms: int) -> str:
    moment = _EPOCH + timedelta(milliseconds=epoch_ms)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def bad_value(name: str, expected: str) -> SnsError:
    return invalid(f"{name} takes {expected}.")
