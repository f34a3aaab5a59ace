"""Waiting for a call that some other thread may finish: from a thread, or from a task."""

import asyncio
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable

from blizzard.actors.client.core.calls import Call
from blizzard.actors.runtime.system import IS_UNIX

# On Windows, Ctrl-C does not interrupt the wait for a lock.
_WAIT_SECONDS_MAX = threading.TIMEOUT_MAX if IS_UNIX else 0.25


def block_until_done(
    call: Call,
    until: float = float("inf"),
    stop: Callable[[], bool] | None = None,
    check_seconds: float = threading.TIMEOUT_MAX,
) -> bool:
    """Returns whether the call ended, before the time came or `stop` was true."""
    ended = threading.Lock()
    ended.acquire()
    call.add_done_callback(lambda _: ended.release())
    while not call.done() and (left := until - time.monotonic()) > 0:
        ended.acquire(timeout=min(left, _WAIT_SECONDS_MAX if stop is None else check_seconds))
        if stop is not None and stop():
            break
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
            try:
                waiter.get_loop().call_soon_threadsafe(self._answer)
            except RuntimeError:
                # The loop has closed. Nobody is waiting, and the futures would keep it alive.
                self._ended.clear()
                self._rung = False

    def _answer(self) -> None:
        self._rung = False
        while self._ended:
            waiter = self._ended.popleft()
            if not waiter.done():
                waiter.set_result(None)


# By the id of the loop, which alone keeps a bell that has rung. The bell's futures refer to the
# loop, so to hold it here would keep a loop that closed before it answered.
_doorbells = weakref.WeakValueDictionary[int, _Doorbell]()


def when_done(call: Call) -> asyncio.Future[None]:
    """A future on the running loop. Cancelling the future does not cancel the call."""
    loop = asyncio.get_running_loop()
    waiter, thread = loop.create_future(), threading.get_ident()

    def on_done(_call: Call) -> None:
        if waiter.done():
            return
        if threading.get_ident() == thread and loop.is_running():
            waiter.set_result(None)
        else:
            _doorbells.setdefault(id(loop), _Doorbell()).ring(waiter)

    call.add_done_callback(on_done)
    return waiter
