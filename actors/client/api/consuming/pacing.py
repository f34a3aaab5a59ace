"""When `consume` and `join` wait, and when they end."""

import time
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from blizzard.actors.client.api.values.arguments import as_count, as_seconds
from blizzard.actors.client.bridge.engine import STOP_CHECK_SECONDS

_POLL_SECONDS = 20.0


class Flag(Protocol):
    """An `Event` from threading, multiprocessing or asyncio."""

    def is_set(self) -> bool: ...


class Pacing:
    def __init__(self, stop: Flag | None, idle: float | None, prefetch: int) -> None:
        self.is_stopped = None if stop is None else stop.is_set
        self._idle = float("inf") if idle is None else as_seconds("idle", idle)
        self.count = 1 + as_count("prefetch", prefetch, lowest=0)
        self._idle_at = 0.0

    @property
    def stopped(self) -> bool:
        return self.is_stopped is not None and self.is_stopped()

    @property
    def wait(self) -> float:
        """Each poll is finite, so that a master that has gone is noticed."""
        return max(0.0, min(_POLL_SECONDS, self._idle_at - time.monotonic()))

    def begin(self) -> None:
        """A step that was cancelled and is taken up again has already been idle for a while."""
        if not self._idle_at:
            self.restart()

    def restart(self) -> None:
        self._idle_at = time.monotonic() + self._idle


def join_pauses(timeout: float | None) -> Iterator[float]:
    """How long to pause before each look at a queue, until the time is up."""
    until = time.monotonic() + (float("inf") if timeout is None else as_seconds("timeout", timeout))
    pause = 0.005
    yield 0.0
    while (left := until - time.monotonic()) > 0:
        yield min(pause, left)
        pause = min(2 * pause, STOP_CHECK_SECONDS)


def is_drained(stats: Mapping[str, Any]) -> bool:
    return not (stats["ready"] or stats["leased"] or stats["delayed"])
