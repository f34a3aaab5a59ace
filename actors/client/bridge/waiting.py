"""Waiting for a call that the I/O thread will finish: from another thread, or from a task."""

import asyncio
import threading
import weakref
from collections import deque
from contextlib import suppress

from blizzard.actors.client.core.calls import Call


def block_until_done(call: Call, timeout: float = -1) -> bool:
    """Returns whether the call has ended."""
    if not call.done():
        ended = threading.Lock()
        ended.acquire()
        call.add_done_callback(lambda _: ended.release())
        ended.acquire(timeout=timeout)
    return call.done()


class _Doorbell:
    """Wakes an event loop once for all the calls that end together."""

    def __init__(self) -> None:
        self._ended: deque[asyncio.Future[None]] = deque()
        self._rung = False

    def ring(self, waiter: asyncio.Future[None]) -> None:
        self._ended.append(waiter)
        if not self._rung:
            self._rung = True
            # The waiter's loop may have closed, and then nobody is waiting.
            with suppress(RuntimeError):
                waiter.get_loop().call_soon_threadsafe(self._answer)

    def _answer(self) -> None:
        self._rung = False
        while self._ended:
            waiter = self._ended.popleft()
            if not waiter.done():
                waiter.set_result(None)


_doorbells: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Doorbell] = (
    weakref.WeakKeyDictionary()
)


def when_done(call: Call) -> asyncio.Future[None]:
    """A future on the running loop. Cancelling the future does not cancel the call."""
    loop = asyncio.get_running_loop()
    doorbell = _doorbells.get(loop) or _doorbells.setdefault(loop, _Doorbell())
    waiter = loop.create_future()
    call.add_done_callback(lambda _: doorbell.ring(waiter))
    return waiter
