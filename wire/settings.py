"""A queue's name and settings, checked the same way by client and master."""

import difflib
import re
from collections.abc import Mapping
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from blizzard.wire import limits
from blizzard.wire.errors import InvalidArgument
from blizzard.wire.values import Seconds

DEAD_SUFFIX = ".dead"
_QUEUE_NAME = re.compile(rf"[A-Za-z0-9_.-]{{1,{limits.QUEUE_NAME_LENGTH_MAX}}}(\.dead)?")
_MEANINGS = {
    "tolerate": f"a number of node losses, from 0 to {limits.TOLERATE_MAX}",
    "window": f"None, or a number of messages from 1 to {limits.WINDOW_MAX}",
    "max_attempts": "None, or a number of deliveries from 1 up",
    "backoff": "a pair of seconds: the first retry delay and the longest",
    "max_hold": "None, or a number of seconds above 0",
    "max_bytes": "None, or a number of bytes from 1 up",
    "history": "a number of seconds, 0 or more",
    "dedup_window": "a number of seconds, 0 or more",
    "dead_queue": "None, or the name of another queue",
    "retention": "None, or a number of seconds above 0",
    "concurrency": "None, or a number of messages from 1 up",
    "tenant_concurrency": "None, or a number of messages from 1 up",
    "rate": "None, or a pair: a number of deliveries from 1 up, and seconds above 0",
    "tenant_rate": "None, or a pair: a number of deliveries from 1 up, and seconds above 0",
    "jitter": "a share of the backoff, from 0 to 1",
}
LIMIT_NAMES = frozenset({"concurrency", "tenant_concurrency", "rate", "tenant_rate", "jitter"})
"""The settings that the first release lacks."""

_Positive = Annotated[int, Meta(ge=1, le=2**62)]
_Duration = Annotated[float, Meta(gt=0, le=limits.SECONDS_MAX)]


class Settings(Struct, frozen=True):
    tolerate: Annotated[int, Meta(ge=0, le=limits.TOLERATE_MAX)] = 1
    window: Annotated[int, Meta(ge=1, le=limits.WINDOW_MAX)] | None = None
    max_attempts: _Positive | None = 10
    backoff: tuple[Seconds, Seconds] = (1.0, 300.0)
    max_hold: _Duration | None = None
    max_bytes: _Positive | None = None
    history: Seconds = 24 * 3600.0
    dedup_window: Seconds = 300.0
    dead_queue: Annotated[str, Meta(pattern=rf"^{_QUEUE_NAME.pattern}\Z")] | None = None
    retention: _Duration | None = None
    concurrency: _Positive | None = None
    tenant_concurrency: _Positive | None = None
    rate: tuple[_Positive, _Duration] | None = None
    tenant_rate: tuple[_Positive, _Duration] | None = None
    jitter: Annotated[float, Meta(ge=0, le=1)] = 0.0

    @property
    def copies(self) -> int:
        return self.tolerate + 1

    def retry_delay(self, attempts: int) -> float:
        first, longest = self.backoff
        return min(longest, first * 2.0 ** min(attempts - 1, 64))

    def for_dead_letters(self) -> "Settings":
        return Settings(
            tolerate=self.tolerate,
            max_attempts=None,
            backoff=self.backoff,
            max_hold=self.max_hold,
            history=self.history,
            dedup_window=self.dedup_window,
        )

    def changed(self, changes: Mapping[str, object]) -> "Settings":
        """These settings with `changes` made, or an `InvalidArgument` that says what is wrong."""
        for name, value in changes.items():
            if name not in _MEANINGS:
                close = difflib.get_close_matches(name, _MEANINGS, n=1)
                hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(_MEANINGS)}"
                raise InvalidArgument(f"{name!r} is not a queue setting; {hint}")
            try:
                msgspec.convert({name: value}, Settings)
            except msgspec.ValidationError:
                raise InvalidArgument(f"{name} is {_MEANINGS[name]}, not {value!r:.80}") from None
        settings = msgspec.convert({**msgspec.structs.asdict(self), **changes}, Settings)
        if settings.backoff[0] > settings.backoff[1]:
            raise InvalidArgument(
                f"backoff is {settings.backoff}, but its first delay cannot exceed its longest"
            )
        return settings


def check_queue_name(name: object) -> str:
    if not isinstance(name, str) or not _QUEUE_NAME.fullmatch(name):
        raise InvalidArgument(
            f"{name!r:.80} is not a queue name; use 1 to {limits.QUEUE_NAME_LENGTH_MAX} "
            "letters, digits, '_', '-' and '.'"
        )
    # A subclass of str, such as an enum's member, cannot be encoded as it is.
    return str.__str__(name)
