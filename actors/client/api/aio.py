"""The client for asyncio programs: the calls of the blocking one, awaited."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from types import TracebackType
from typing import Any, Self, Unpack

from blizzard.actors.client.api.consuming.pacing import (
    Flag,
    Pacing,
    is_drained,
    join_pauses,
)
from blizzard.actors.client.api.consuming.prefetch import Prefetched
from blizzard.actors.client.api.consuming.resumable import Resumable
from blizzard.actors.client.api.handles import (
    BaseClient,
    BaseQueue,
    Then,
    ack_unconfirmed,
    as_tracking,
    count_swept,
    nack_for,
    name_of,
    report,
    settle,
    take,
)
from blizzard.actors.client.api.listing import Listing, pages_of_topics
from blizzard.actors.client.api.message import BaseMessage, mark_settled, messages_in
from blizzard.actors.client.api.operations import Operations
from blizzard.actors.client.api.results import Results, Waiting
from blizzard.actors.client.api.schedules import as_schedule, pages_of_schedules
from blizzard.actors.client.api.stream import Stream
from blizzard.actors.client.api.topics import AsyncTopic
from blizzard.actors.client.api.tracing import active_tracer
from blizzard.actors.client.api.unconfirmed import UnconfirmedAcks
from blizzard.actors.client.api.values.arguments import Body, as_seconds
from blizzard.actors.client.api.values.item import Headers, Sendable, with_options
from blizzard.actors.client.api.values.shapes import (
    IfExists,
    QueueSettings,
    QueueStats,
    ScheduleInfo,
    TopicSettings,
)
from blizzard.actors.client.api.values.tracking import Tracking
from blizzard.actors.client.bridge.engine import STOP_CHECK_SECONDS
from blizzard.actors.client.bridge.waiting import when_done
from blizzard.actors.client.core.calls import Take, Write
from blizzard.wire import commands
from blizzard.wire.errors import BlizzardError, MessageFailed, MessageNotFound
from blizzard.wire.ids import parse_message_id, parse_receipt
from blizzard.wire.messages import StatusPart
from blizzard.wire.values import Verdict


class AsyncClient(BaseClient):
    """Like `Client`. Tasks that use the same client share its batches and syncs."""

    _is_async = True

    async def create_queue(
        self, name: str, *, if_exists: IfExists = "check", **settings: Unpack[QueueSettings]
    ) -> "AsyncQueue":
        await _wait_for(self._create_queue(name, if_exists, settings))
        return AsyncQueue(self, name)

    def queue(self, name: str) -> "AsyncQueue":
        return AsyncQueue(self, name)

    async def dequeue(
        self, queues: Sequence["AsyncQueue | str"], wait: float = 0, lease: float | None = None
    ) -> "AsyncMessage | None":
        messages = await _receive(self._operations, take(queues, 1, wait, lease))
        return messages[0] if messages else None

    async def dequeue_many(
        self,
        queues: Sequence["AsyncQueue | str"],
        n: int,
        wait: float = 0,
        lease: float | None = None,
    ) -> list["AsyncMessage"]:
        return await _receive(self._operations, take(queues, n, wait, lease))

    async def read(self, id: str) -> "AsyncMessage":
        return (await _receive(self._operations, self._operations.read(parse_message_id(id))))[0]

    async def result(self, id: str, wait: float = 0) -> bytes | None:
        waiting = Waiting([id], wait)
        await self._operations.await_out(waiting.call)
        return waiting.result()

    async def results(
        self, ids: Iterable[str], wait: float = 0
    ) -> dict[str, bytes | MessageFailed | MessageNotFound]:
        waiting = Waiting(ids, wait)
        await self._operations.await_out(waiting.call)
        return waiting.results()

    async def finished(self, ids: Iterable[str], wait: float = 0) -> list[str]:
        waiting = Waiting(ids, wait, with_fates=False)
        await self._operations.await_out(waiting.call)
        return waiting.finished()

    async def message(self, receipt: str) -> "AsyncMessage":
        return (await _receive(self._operations, self._operations.reopen(*parse_receipt(receipt))))[
            0
        ]

    async def track(self, id: str) -> Tracking:
        return as_tracking(
            await self._operations.awaited(self._operations.track(parse_message_id(id)))
        )

    async def cancel(self, id: str) -> bool:
        return bool(
            await self._operations.awaited(
                self._operations.command(commands.Cancel(parse_message_id(id)))
            )
        )

    async def revoke(self, id: str) -> bool:
        return bool(
            await self._operations.awaited(
                self._operations.command(commands.Revoke(parse_message_id(id)))
            )
        )

    async def status(self) -> dict[str, Any]:
        return await Listing(self._operations, StatusPart.CLUSTER).awaited()

    async def queues(self, prefix: str = "") -> list[str]:
        report = await Listing(self._operations, StatusPart.NAMES, prefix).awaited()
        return list(report["queues"])

    async def create_topic(
        self, name: str, *, if_exists: IfExists = "check", **settings: Unpack[TopicSettings]
    ) -> AsyncTopic:
        await _wait_for(self._create_topic(name, if_exists, settings))
        return AsyncTopic(self, name)

    def topic(self, name: str) -> AsyncTopic:
        return AsyncTopic(self, name)

    async def topics(self, prefix: str = "") -> list[str]:
        found: list[str] = []
        for page in pages_of_topics(self._operations, found, prefix, names_only=True):
            await self._operations.awaited(page)
        return found

    async def schedule(
        self,
        name: str,
        queue: "AsyncQueue | str",
        body: Body,
        *,
        cron: str | None = None,
        every: float | None = None,
        timezone: str = "UTC",
        overlap: bool = False,
        catch_up: int = 1,
    ) -> None:
        schedule = as_schedule(name, name_of(queue), body, cron, every, timezone, overlap, catch_up)
        await self._operations.awaited(self._operations.command(commands.SetSchedule(schedule)))

    async def schedules(self) -> list[ScheduleInfo]:
        found: list[ScheduleInfo] = []
        for page in pages_of_schedules(self._operations, found):
            await self._operations.awaited(page)
        return found

    async def unschedule(self, name: str) -> bool:
        return bool(await self._operations.awaited(self._unschedule(name)))

    async def close(self) -> None:
        call = self._operations.connection.close()
        if call is not None:
            await self._operations.awaited(call)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncQueue(BaseQueue):
    """Like `Queue`, from an `AsyncClient`."""

    async def enqueue(
        self,
        body: Sendable,
        key: str | None = None,
        delay: float | None = None,
        ttl: float | None = None,
        dedup_id: str | None = None,
        headers: Headers | None = None,
        *,
        priority: int = 0,
        tenant: str | None = None,
        after: Iterable[str] | None = None,
    ) -> str:
        message = with_options(body, key, delay, ttl, dedup_id, headers, priority, tenant, after)
        if (tracer := active_tracer()) is not None:
            with tracer.sending(self.name) as span:
                write = self._enqueue(span.carry(message))
                return span.sent_one(await self._operations.awaited(write))
        ids: list[str] = await self._operations.awaited(self._enqueue(message))
        return ids[0]

    async def enqueue_many(self, bodies: Iterable[Sendable] | AsyncIterable[Sendable]) -> list[str]:
        return await Stream(self._operations.connection, self.name).send_async(bodies)

    async def dequeue(self, wait: float = 0, lease: float | None = None) -> "AsyncMessage | None":
        messages = await self.dequeue_many(1, wait, lease)
        return messages[0] if messages else None

    async def dequeue_many(
        self, n: int, wait: float = 0, lease: float | None = None
    ) -> list["AsyncMessage"]:
        return await _receive(self._operations, take([self], n, wait, lease))

    def consume(
        self,
        stop: Flag | None = None,
        idle: float | None = None,
        prefetch: int = 0,
        *,
        confirm: bool = True,
    ) -> AsyncGenerator["AsyncMessage", None]:
        acks = None if confirm else UnconfirmedAcks(self._operations.connection)
        return Resumable(partial(self._consume, Pacing(stop, idle, prefetch), acks))

    async def ack_many(
        self, messages: Iterable["AsyncMessage"], then: Then = (), *, results: Results | None = None
    ) -> list[str]:
        return await _settle(
            self._operations, list(messages), Verdict.ACK, then=then, results=results
        )

    async def peek(self, n: int = 10, *, after: str | None = None) -> list["AsyncMessage"]:
        return await _receive(self._operations, self._peek(n, after))

    async def track(self, dedup_id: str) -> Tracking:
        return as_tracking(await self._operations.awaited(self._track(dedup_id)))

    async def stats(self) -> QueueStats:
        stats: QueueStats = await self._operations.awaited(self._operations.stats(self.name))
        return stats

    async def join(self, timeout: float | None = None) -> bool:
        for pause in join_pauses(timeout):
            await asyncio.sleep(pause)
            if is_drained(await self.stats()):
                return True
        return False

    async def configure(self, **settings: Unpack[QueueSettings]) -> None:
        await self._operations.awaited(self._configure(settings))

    async def pause(self) -> None:
        await self._operations.awaited(
            self._operations.command(commands.Pause(self.name, paused=True))
        )

    async def resume(self) -> None:
        await self._operations.awaited(
            self._operations.command(commands.Pause(self.name, paused=False))
        )

    async def redrive(self, *, ids: Iterable[str] | None = None) -> int:
        if ids is None:
            return await self._sweep(commands.Redrive)
        return sum([await self._operations.awaited(step) for step in self._redrive_some(ids)])

    async def purge(self) -> int:
        return await self._sweep(commands.Purge)

    async def delete(self) -> None:
        await self._operations.awaited(self._operations.command(commands.DeleteQueue(self.name)))

    async def _sweep(self, kind: type[commands.Purge | commands.Redrive]) -> int:
        steps = self._operations.sweep(kind, self.name)
        return sum([count_swept(await self._operations.awaited(step)) for step in steps])

    async def _consume(
        self, pacing: Pacing, acks: UnconfirmedAcks | None
    ) -> AsyncGenerator["AsyncMessage", None]:
        operations, connection = self._operations, self._operations.connection
        held: Prefetched[AsyncMessage] = Prefetched()
        connection.begin_consuming(held)
        try:
            pacing.begin()
            is_last_look = False
            while not pacing.stopped:
                if held.messages and (message := held.pop()) is not None:
                    yield message
                    if not held.messages:
                        pacing.restart()
                        is_last_look = False
                    continue
                for ack in acks.to_wait_for(is_last_look) if acks else ():
                    await when_done(ack)
                call = Take((self.name,), pacing.count, pacing.wait)
                held.messages.extend(await _receive(operations, call, pacing, acks))
                if not held.messages and not pacing.wait:
                    # An ack that is still under way may free a message that waits behind its key.
                    if acks is None or is_last_look:
                        return
                    is_last_look = True
        finally:
            with suppress(BlizzardError):
                release = connection.end_consuming(held)
                for ack in acks.to_wait_for(all_of_them=True) if acks else ():
                    await when_done(ack)
                if release:
                    await operations.awaited(release)


class AsyncMessage(BaseMessage):
    """Like `Message`, for `async with`."""

    async def ack(self, then: Then = (), *, result: Body | None = None) -> list[str] | None:
        if ack_unconfirmed(self, then, result):
            return None
        results = None if result is None else [result]
        return await _settle(self._operations, [self], Verdict.ACK, None, None, then, results)

    async def report(self, progress: str) -> None:
        await self._operations.awaited(report(self, progress))

    async def nack(self, delay: float | None = None, error: object = None) -> None:
        seconds = None if delay is None else as_seconds("delay", delay)
        await _settle(self._operations, [self], Verdict.NACK, seconds, error)

    async def release(self, delay: float | None = None) -> None:
        seconds = None if delay is None else as_seconds("delay", delay)
        await _settle(self._operations, [self], Verdict.RELEASE, seconds)

    async def reject(self, reason: object) -> None:
        await _settle(self._operations, [self], Verdict.REJECT, text=reason)

    async def extend(self, seconds: float) -> None:
        await self._operations.awaited(
            settle(self._operations, [self], Verdict.EXTEND, as_seconds("seconds", seconds))
        )

    async def __aenter__(self) -> Self:
        self._enter()
        return self

    async def __aexit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._span is not None:
            self._end_span(error)
        if not self._is_left_to_block:
            return
        if error is None:
            await self.ack()
        else:
            with suppress(BlizzardError):
                await self._operations.awaited(nack_for(self._operations, self, error))
                self._settled = True


async def _wait_for(writes: Iterable[Write]) -> None:
    for write in writes:
        await when_done(write)


async def _settle(
    operations: Operations,
    messages: list[AsyncMessage],
    verdict: Verdict,
    seconds: float | None = None,
    text: object = None,
    then: Then = (),
    results: Results | None = None,
) -> list[str]:
    write = settle(operations, messages, verdict, seconds, text, then, results)
    ids: list[str] = await operations.awaited(write)
    mark_settled(messages)
    return ids


async def _receive(
    operations: Operations,
    call: Take,
    pacing: Pacing | None = None,
    acks: UnconfirmedAcks | None = None,
) -> list[AsyncMessage]:
    try:
        ended = when_done(operations.connection.submit(call))
        while pacing is not None and pacing.is_stopped and not pacing.stopped and not ended.done():
            await asyncio.wait([ended], timeout=STOP_CHECK_SECONDS)
        if pacing is None or not pacing.stopped:
            await ended
            return messages_in(call.result(), AsyncMessage, operations, acks)
    except BaseException:
        operations.connection.abandon(call)
        raise
    operations.connection.abandon(call)
    return []
