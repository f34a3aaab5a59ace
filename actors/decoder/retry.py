"""Retrying calls to a cluster, a broker or a stream until it is available again."""

from collections.abc import Callable
from threading import Event
from typing import TypeVar

import structlog

from blizzard.wire.errors import (
    NotEnoughNodes,
    OutcomeUnknown,
    QueueFull,
    QueueNotFound,
    TopicNotFound,
    Unreachable,
)

_T = TypeVar("_T")

POLL_SECONDS = 0.25
CALL_TIMEOUT_SECONDS = 3.0
_LONGEST_PAUSE_SECONDS = 2.0

log = structlog.get_logger()


class Unavailable(Exception):
    """A failure that may pass by itself."""


class Stopped(Exception):
    """The decoder was asked to stop while it waited. What it had not committed is read again."""


_TRANSIENT = (
    Unavailable,
    Unreachable,
    NotEnoughNodes,
    OutcomeUnknown,
    QueueNotFound,
    TopicNotFound,
    QueueFull,
)


def keep_trying(call: Callable[[], _T], stop: Event, awaited: str) -> _T:
    """Return what `call` returns once it succeeds. Each new kind of failure is logged once."""
    reported: type[Exception] | None = None
    pause = POLL_SECONDS
    while True:
        try:
            result = call()
        except _TRANSIENT as error:
            if type(error) is not reported:
                log.warning(f"waiting for {awaited}", reason=str(error))
                reported = type(error)
            if stop.wait(pause):
                raise Stopped from None
            pause = min(1.5 * pause, _LONGEST_PAUSE_SECONDS)
        else:
            if reported:
                log.info(f"{awaited} is available")
            return result
