"""Checks on what a program passes in, made on its own thread before anything is sent."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from blizzard.actors.runtime.security.keys import Key, read_key
from blizzard.wire import limits
from blizzard.wire.errors import InvalidArgument, MessageTooLarge

Body = bytes | bytearray | memoryview | str


def as_bytes(body: Body) -> bytes:
    if isinstance(body, str):
        try:
            body = body.encode()
        except UnicodeEncodeError as error:
            raise InvalidArgument(f"the body is not valid text ({error}); pass bytes") from None
    elif isinstance(body, bytes | bytearray | memoryview):
        body = body if type(body) is bytes else bytes(memoryview(body))
    else:
        raise InvalidArgument(
            f"a body is bytes or str, not {type(body).__name__}; serialise it first, as with json"
        )
    if len(body) > limits.MESSAGE_BYTES_MAX:
        raise MessageTooLarge(
            f"the message is {len(body)} bytes but the limit is {limits.MESSAGE_BYTES_MAX} "
            "(16 MiB); store the data elsewhere and enqueue a reference to it"
        )
    return body


def as_seconds(name: str, value: object, positive: bool = False) -> float:
    if not isinstance(value, int | float) or not (value > 0 if positive else value >= 0):
        lowest = "above 0" if positive else "0 or more"
        raise InvalidArgument(f"{name} is a number of seconds, {lowest}, not {value!r}")
    return float(min(value, limits.SECONDS_MAX))


def as_time(name: str, value: object) -> float:
    if isinstance(value, int | float) and type(value) is not bool and 0 <= value <= limits.TIME_MAX:
        return float(value)
    raise InvalidArgument(
        f"{name} is a time in seconds since the epoch, as time.time() gives, not {value!r:.80}"
    )


def as_label(name: str, value: object) -> str:
    if isinstance(value, str) and 1 <= len(value) <= limits.LABEL_LENGTH_MAX:
        with suppress(UnicodeEncodeError):
            return value.encode().decode()
    raise InvalidArgument(
        f"{name} is a str of 1 to {limits.LABEL_LENGTH_MAX} characters, not {value!r:.80}"
    )


def as_count(name: str, value: object, lowest: int = 1) -> int:
    if not isinstance(value, int) or value < lowest:
        raise InvalidArgument(f"{name} is a whole number, {lowest} or more, not {value!r}")
    return min(int(value), limits.LEASE_MESSAGES_MAX)


def as_whole(name: str, value: object, lowest: int, highest: int) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or not lowest <= value <= highest:
        raise InvalidArgument(
            f"{name} is a whole number from {lowest} to {highest}, not {value!r:.80}"
        )
    return int(value)


def as_ids(name: str, ids: object, count_max: int | None = limits.IDS_MAX) -> list[str]:
    """Each is still to be parsed."""
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise InvalidArgument(f"{name} is a list of message ids, not {ids!r:.80}")
    listed = list(islice(ids, None if count_max is None else count_max + 1))
    if count_max is not None and len(listed) > count_max:
        raise InvalidArgument(f"{name} takes at most {count_max} ids; split them into groups")
    return listed


def as_key(path: object) -> Key | None:
    """An empty path means no key, whatever the environment says."""
    # Not $BLIZZARD_KEY: `blizzard work` sets that to a message's key, which its producer chose.
    path = os.environ.get("BLIZZARD_KEY_FILE", "") if path is None else path
    if not isinstance(path, str | os.PathLike):
        raise InvalidArgument(f"key_file is the path of a key file, not {type(path).__name__}")
    return read_key(Path(path)) if path else None
