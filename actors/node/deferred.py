"""Requests that a node cannot take up in the turn in which they came."""

from collections import deque

from blizzard.actors.runtime.contract import Received
from blizzard.wire.limits import MIB

_REQUESTS_MAX = 4096
_BYTES_MAX = 64 * MIB
_SECONDS_MAX = 2.0


class Deferred:
    """Bounded in number, bytes and age. Whoever is dropped from it asks again."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[float, Received]] = deque()
        self._size = 0

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, event: Received, since: float) -> None:
        if len(self._waiting) < _REQUESTS_MAX and self._size < _BYTES_MAX:
            self._waiting.append((since, event))
            self._size += len(event.payload)

    def take(self, now: float) -> list[tuple[float, Received]]:
        """Each request, with the time at which it first came."""
        fresh = [each for each in self._waiting if now - each[0] < _SECONDS_MAX]
        self._waiting.clear()
        self._size = 0
        return fresh
