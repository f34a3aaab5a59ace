"""The client for asyncio programs: the calls of the blocking one, awaited."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from contextlib import suppress
from types import TracebackType
from typing import Any, Self

from blizzard.actors.client.arguments import Body
from blizzard.actors.client.calls import Call, Take, Write
from blizzard.actors.client.handles import BaseClient, BaseMessage, BaseQueue, mark_settled
from blizzard.actors.client.pacing import STOP_CHECK_SECONDS, Flag, Pacing
from blizzard.actors.client.stream import Stream
from blizzard.wire.errors import BlizzardError
from blizzard.wire.values import Verdict


class AsyncClient(BaseClient):
    """Like `Client`. Tasks that share one share its batches and syncs."""

    async def create_queue(self, name: str, **settings: Any) -> "AsyncQueue":
        await _result(self._create_queue(name, settings))
        return AsyncQueue(self, name)

    def queue(self, name: str) -> "AsyncQueue":
        return AsyncQueue(self, name)

    async def status(self) -> dict[str, Any]:
        status: dict[str, Any] = await _result(self._status())
        return status

    async def close(self) -> None:
        call = self._thread.close()
        if call is not None:
            await _result(call)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncQueue(BaseQueue):
    async def enqueue(self, body: Body) -> str:
        ids: list[str] = await _result(self._enqueue(body))
        return ids[0]

    async def enqueue_many(self, bodies: Iterable[Body] | AsyncIterable[Body]) -> list[str]:
        stream = Stream(self._client._thread, self.name)
        try:
            if isinstance(bodies, AsyncIterable):
                async for body in bodies:
                    if not stream.add(body):
                        await _wait_for(stream.make_room())
            else:
                await _wait_for(stream.extend(bodies))
        except Exception as error:
            if isinstance(error, BlizzardError):
                error.ids = stream.ids
            await _wait_for(stream.make_room(0))
            raise
        await _wait_for(stream.make_room(0))
        return stream.ids

    async def dequeue(self, wait: float = 0) -> "AsyncMessage | None":
        return next(iter(await self.dequeue_many(1, wait)), None)

    async def dequeue_many(self, n: int, wait: float = 0) -> list["AsyncMessage"]:
        return await _receive(self._client, self._client._take((self.name,), n, wait))

    def consume(
        self, stop: Flag | None = None, idle: float | None = None, prefetch: int = 0
    ) -> AsyncGenerator["AsyncMessage", None]:
        return self._consume(Pacing(stop, idle, prefetch))

    async def ack_many(self, messages: Iterable["AsyncMessage"]) -> None:
        await _settle(self._client, list(messages), Verdict.ACK)

    async def configure(self, **settings: Any) -> None:
        await _result(self._configure(settings))

    async def _consume(self, pacing: Pacing) -> AsyncGenerator["AsyncMessage", None]:
        held: deque[AsyncMessage] = deque()
        try:
            pacing.restart()
            while not pacing.stopped:
                if held:
                    yield held.popleft()
                    pacing.restart()
                    continue
                take = self._client._take((self.name,), pacing.count, pacing.wait)
                held.extend(await _receive(self._client, take, pacing))
                if not held and not pacing.wait:
                    return
        finally:
            if held:
                with suppress(BlizzardError):
                    await _settle(self._client, list(held), Verdict.RELEASE)


class AsyncMessage(BaseMessage):
    """Like `Message`, for `async with`."""

    __slots__ = ()

    async def ack(self) -> None:
        await _settle(self._client, [self], Verdict.ACK)

    async def nack(self) -> None:
        await _settle(self._client, [self], Verdict.NACK)

    async def release(self) -> None:
        await _settle(self._client, [self], Verdict.RELEASE)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._settled:
            return
        if error is None:
            await self.ack()
        else:
            with suppress(BlizzardError):
                await self.nack()


def _result(call: Call) -> asyncio.Future[Any]:
    return asyncio.wrap_future(call.future)


async def _wait_for(writes: Iterable[Write]) -> None:
    for write in writes:
        # The stream itself reads each write's result, and raises its error.
        with suppress(BlizzardError):
            await _result(write)


async def _settle(client: BaseClient, messages: list[AsyncMessage], verdict: Verdict) -> None:
    await _result(client._settle(messages, verdict))
    mark_settled(messages)


async def _receive(
    client: BaseClient, take: Take, pacing: Pacing | None = None
) -> list[AsyncMessage]:
    result = _result(take)
    try:
        while pacing is not None and not pacing.stopped and not result.done():
            await asyncio.wait([result], timeout=STOP_CHECK_SECONDS)
        if pacing is None or not pacing.stopped:
            return client._messages(AsyncMessage, await result)
    except BaseException:
        client._thread.abandon(take)
        raise
    finally:
        result.cancel()
    client._thread.abandon(take)
    return []
