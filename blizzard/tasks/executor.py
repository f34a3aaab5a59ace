"""An app's tasks behind `concurrent.futures`."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from concurrent.futures import Executor, Future
from typing import Any

from blizzard import BlizzardError
from blizzard.tasks.call import Call
from blizzard.tasks.link import Link
from blizzard.tasks.task import Submitter
from blizzard.tasks.values import BadValue
from blizzard.tasks.watcher import Watch


class CallFuture(Future[Any]):
    def __init__(self, call: Call[Any], link: Link) -> None:
        super().__init__()
        self.call = call
        self._link = link
        self._deciding = threading.RLock()

    def cancel(self) -> bool:
        """False if a worker has the call. An event loop cannot wait to learn that, so on one the
        future is cancelled in any case."""
        with self._deciding:
            if self.done():
                return self.cancelled()
            if _is_on_event_loop():
                self._link.watcher.cancel([self.call.id])
            elif not self.call.cancel():
                return False
            return self.abandon()

    def abandon(self) -> bool:
        with self._deciding:
            if not self.done() and super().cancel():
                # Or `wait` and `as_completed` would never hear of it.
                self.set_running_or_notify_cancel()
        return self.cancelled()

    def convert(self, ending: bytes | BlizzardError) -> Any:
        # The news of a cancelled call may get here before `cancel` has its answer.
        if getattr(ending, "state", None) == "cancelled":
            self.abandon()
        return self.call._value(ending)


class TaskExecutor(Executor):
    def __init__(self, link: Link) -> None:
        self._link = link
        self._unfinished: set[CallFuture] = set()
        self._is_shut_down = False

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._futures_for([self._as_task(fn)._submit(*args, **kwargs)])[0]

    def map(
        self,
        fn: Callable[..., Any],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[Any]:
        if buffersize is not None:
            # Python has it from 3.14, and submits one at a time as the results are taken.
            newer: dict[str, Any] = {"buffersize": buffersize}
            return super().map(fn, *iterables, timeout=timeout, **newer)
        until = None if timeout is None else time.monotonic() + timeout
        return self._in_order(self._futures_for(self._as_task(fn)._map(*iterables))[::-1], until)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._is_shut_down = True
        unfinished = self._unfinished.copy()
        if cancel_futures and unfinished:
            self._link.watcher.cancel([future.call.id for future in unfinished])
        if wait:
            futures.wait(unfinished)

    def _as_task(self, function: object) -> Submitter[..., Any]:
        if self._is_shut_down:
            raise RuntimeError("cannot schedule new futures after shutdown")
        if not isinstance(function, Submitter) or function._link is not self._link:
            raise BadValue(
                f"{function!r:.80} is not a task of this app, and workers run nothing else; "
                "put @app.task on it"
            )
        return function

    def _futures_for(self, calls: list[Call[Any]]) -> list[CallFuture]:
        made = [CallFuture(call, self._link) for call in calls]
        for future in made:
            self._unfinished.add(future)
            future.add_done_callback(self._unfinished.discard)
        self._link.watcher.watch([Watch(each.call.id, each, each.convert) for each in made])
        return made

    def _in_order(self, last_first: list[CallFuture], until: float | None) -> Iterator[Any]:
        try:
            while last_first:
                result = last_first[-1].result(None if until is None else until - time.monotonic())
                last_first.pop()
                yield result
        finally:
            if left := [future.call.id for future in last_first if not future.done()]:
                self._link.watcher.cancel(left)


def _is_on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
