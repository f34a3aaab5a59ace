"""A long list from the master, shared by every open page and read at a pace that it can bear."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

from blizzard.actors.gateway.watch import with_timeout

T = TypeVar("T")

# An answer is good for this many times what it took to read, which bounds the master's share.
_REST_FACTOR = 9
_REST_SECONDS_MAX = 10
# For so much longer it is shown while the next is read, so that no page waits for a long list.
_GRACE_SECONDS = 5
_QUICK_SECONDS = 0.1


class Survey(Generic[T]):
    def __init__(self, read: Callable[[], Coroutine[Any, Any, T]]) -> None:
        self._read = read
        self._reading: asyncio.Task[T] | None = None
        self._last: T | None = None
        self._fresh_until = self._usable_until = 0.0

    async def latest(self) -> T:
        now = time.monotonic()
        if self._last is not None and now < self._fresh_until:
            return self._last
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._renew())
            # Nobody may be waiting, and asyncio would log an error that nobody read.
            self._reading.add_done_callback(lambda task: task.cancelled() or task.exception())
        if self._last is not None and now < self._usable_until:
            return self._last
        return await with_timeout(asyncio.shield(self._reading))

    def forget(self) -> None:
        """After a change, which the next page must show."""
        self._last = self._reading = None

    async def _renew(self) -> T:
        started = time.monotonic()
        answer = await self._read()
        if self._reading is asyncio.current_task():
            took = time.monotonic() - started
            self._last = answer
            self._fresh_until = started + took + min(_REST_FACTOR * took, _REST_SECONDS_MAX)
            self._usable_until = self._fresh_until + (
                _GRACE_SECONDS if took > _QUICK_SECONDS else 0
            )
        return answer
