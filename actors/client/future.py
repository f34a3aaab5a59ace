"""A call's result, on its way from the I/O thread to a thread or a task that waits for it."""

import asyncio
import threading
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from blizzard.wire.errors import OutcomeUnknown


class Future:
    """The standard one costs a tenth of a small enqueue, for cancellation that calls never need."""

    __slots__ = ("_callbacks", "_done", "_error", "_pending", "_result", "finisher")

    def __init__(self) -> None:
        self._pending = threading.Lock()
        self._pending.acquire()
        self._done = False
        self._result: Any = None
        self._error: BaseException | None = None
        self._callbacks: deque[Callable[[Future], None]] = deque()
        self.finisher = 0
        """The id of the thread that will set the result."""

    def done(self) -> bool:
        return self._done

    def wait(self, timeout: float = -1) -> bool:
        if self._done:
            return True
        if self.finisher == threading.get_ident():
            raise OutcomeUnknown(
                "the call was made, but by a finaliser on the client's I/O thread, "
                "which cannot wait for the answer"
            )
        if self._pending.acquire(timeout=timeout):
            self._pending.release()
        return self._done

    def exception(self) -> BaseException | None:
        self.wait()
        return self._error

    def result(self) -> Any:
        if (error := self.exception()) is not None:
            raise error
        return self._result

    def add_done_callback(self, callback: Callable[["Future"], None]) -> None:
        self._callbacks.append(callback)
        if self._done:
            self._run_callbacks()

    def set_result(self, result: object) -> None:
        self._result, self._done = result, True
        self._pending.release()
        self._run_callbacks()

    def set_exception(self, error: BaseException) -> None:
        self._error = error
        self.set_result(None)

    def _run_callbacks(self) -> None:
        # Both threads may get here. Each callback is popped, and so run, by one of them.
        while self._callbacks:
            try:
                callback = self._callbacks.popleft()
            except IndexError:
                return
            callback(self)


class _Doorbell:
    """Wakes an event loop once for all the calls that end together."""

    def __init__(self) -> None:
        self._ended: deque[asyncio.Future[None]] = deque()
        self._rung = False

    def ring(self, waiter: asyncio.Future[None]) -> None:
        self._ended.append(waiter)
        if not self._rung:
            self._rung = True
            # Its loop may have closed, and then nobody is waiting.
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


def when_done(future: Future) -> asyncio.Future[None]:
    """For the running loop to await. Cancelling it leaves the call alone."""
    loop = asyncio.get_running_loop()
    doorbell = _doorbells.get(loop) or _doorbells.setdefault(loop, _Doorbell())
    waiter = loop.create_future()
    future.add_done_callback(lambda _: doorbell.ring(waiter))
    return waiter
