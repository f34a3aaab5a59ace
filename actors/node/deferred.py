"""Requests that a node cannot take up in the turn in which they came."""

from collections import deque

from blizzard.actors.runtime.contract import Received
from blizzard.actors.runtime.quota import Quota
from blizzard.wire.limits import CLIENT_DEFERRED_BYTES_MAX, KIB

_BYTES_MAX = 3 * CLIENT_DEFERRED_BYTES_MAX
# Added to each request's size, so that those with no batch are bounded in number.
_OVERHEAD_BYTES = 16 * KIB
_SECONDS_MAX = 2.0


class Deferred:
    """Bounded in age and bytes, also for each client. A dropped request is sent again."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[float, Received]] = deque()
        self._size = 0
        self._quota = Quota(CLIENT_DEFERRED_BYTES_MAX)

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, event: Received, since: float) -> None:
        size = len(event.payload) + _OVERHEAD_BYTES
        if self._size < _BYTES_MAX and self._quota.take(event.client, size):
            self._waiting.append((since, event))
            self._size += size

    def take(self, now: float) -> list[tuple[float, Received]]:
        """Each request, with the time at which it first came."""
        fresh = [each for each in self._waiting if now - each[0] < _SECONDS_MAX]
        self._waiting.clear()
        self._size, self._quota = 0, Quota(CLIENT_DEFERRED_BYTES_MAX)
        return fresh
