"""One thread that waits for many calls, in few requests, for `await call` and the executor."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from blizzard import AsyncClient, BlizzardError, NotDone

_IDS_A_REQUEST = 1000
# Those that are left go back in the pool, so that small requests merge and cancelled waits go.
_WAIT_SECONDS = 2.0
# The more that is awaited, the less often it is asked for, so the master's load stays level.
_PAUSE_SECONDS_AN_ID = 20e-6
_PAUSE_SECONDS_A_REQUEST = 500e-6
_PAUSE_SECONDS_MAX = 0.25


class Watch(NamedTuple):
    id: str
    future: Future[Any]
    convert: Callable[[Any], Any]
    """From what the cluster says of the call to the future's result, or to its exception."""


class Watcher:
    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._starting = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._unasked: list[Watch] = []
        self._asked: dict[asyncio.Task[None], list[Watch]] = {}
        self._others: set[asyncio.Task[None]] = set()
        self._is_scheduled = False

    def watch(self, watches: list[Watch]) -> None:
        self._soon(self._add, watches)

    def cancel(self, ids: list[str]) -> None:
        """Withdraw the calls that have not started, without waiting to hear which those are."""
        self._soon(self._begin, self._cancel, ids)

    def close(self) -> None:
        if self._loop is not None:
            self._soon(self._begin, self._close)

    def _soon(self, step: Callable[..., object], *arguments: object) -> None:
        with self._starting:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(None, self._run, "blizzard-calls", daemon=True).start()
        self._loop.call_soon_threadsafe(step, *arguments)

    def _run(self) -> None:
        assert self._loop is not None
        self._loop.run_forever()
        self._loop.close()

    def _begin(self, work: Callable[..., Coroutine[Any, Any, None]], *arguments: object) -> None:
        self._others.add(task := asyncio.create_task(work(*arguments)))
        task.add_done_callback(self._others.discard)

    def _add(self, watches: list[Watch]) -> None:
        self._unasked += watches
        if self._unasked and not self._is_scheduled:
            self._is_scheduled = True
            pause = (len(self._unasked) - 1) * _PAUSE_SECONDS_AN_ID
            pause += len(self._asked) * _PAUSE_SECONDS_A_REQUEST
            asyncio.get_running_loop().call_later(min(pause, _PAUSE_SECONDS_MAX), self._ask_all)

    def _ask_all(self) -> None:
        waiting = (each for each in self._unasked if not each.future.done())
        self._is_scheduled, self._unasked = False, []
        while watches := list(islice(waiting, _IDS_A_REQUEST)):
            self._asked[asyncio.create_task(self._ask(watches))] = watches

    async def _ask(self, watches: list[Watch]) -> None:
        ids = [each.id for each in watches]
        ended: dict[str, Any]
        try:
            ended = await self._client.results(ids, _WAIT_SECONDS)
        except BlizzardError as error:
            ended = dict.fromkeys(ids, error)
        del self._asked[asyncio.current_task()]  # type: ignore[arg-type]
        for each in watches:
            if each.id in ended:
                _resolve(each, ended[each.id])
        self._add([each for each in watches if each.id not in ended])

    async def _cancel(self, ids: list[str]) -> None:
        for start in range(0, len(ids), _IDS_A_REQUEST):
            some = ids[start : start + _IDS_A_REQUEST]
            await asyncio.gather(*map(self._client.cancel, some), return_exceptions=True)

    async def _close(self) -> None:
        error = NotDone("the app was closed; the call goes on, and `app.call(id)` finds it")
        left, self._unasked = self._unasked, []
        for task, watches in self._asked.items():
            task.cancel()
            left += watches
        for each in left:
            _resolve(each, error)
        await asyncio.gather(*self._others - {asyncio.current_task()})
        with suppress(BlizzardError):
            await self._client.close()
        asyncio.get_running_loop().stop()


def _resolve(watch: Watch, ending: object) -> None:
    # Its owner may cancel the future at any moment.
    with suppress(InvalidStateError):
        try:
            value = watch.convert(ending)
        except Exception as error:
            watch.future.set_exception(error)
        else:
            watch.future.set_result(value)
