"""A topic's handle, for blocking programs and for asyncio."""

from collections.abc import AsyncIterable, Iterable, Mapping
from typing import Any, Unpack

from blizzard.actors.client.api.handles import BaseQueue, BaseTopic
from blizzard.actors.client.api.stream import Stream
from blizzard.actors.client.api.tracing import active_tracer
from blizzard.actors.client.api.values.item import Headers, Sendable, with_options
from blizzard.actors.client.api.values.shapes import (
    Scope,
    SubscriptionInfo,
    TopicSettings,
    TopicStats,
)
from blizzard.actors.client.bridge.waiting import when_done
from blizzard.wire.commands import DeleteTopic


class Topic(BaseTopic):
    """A handle on one topic, from `Client.create_topic` or `Client.topic`."""

    def publish(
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
    ) -> str:
        """Add a message to every subscribed queue that takes it, or to none. Returns its id."""
        message = with_options(body, key, delay, ttl, dedup_id, headers, priority, tenant)
        if (tracer := active_tracer()) is not None:
            with tracer.sending(self.name) as span:
                write = self._publish(span.carry(message))
                return span.sent_one(self._operations.result(write))
        ids: list[str] = self._operations.result(self._publish(message))
        return ids[0]

    def publish_many(self, bodies: Iterable[Sendable]) -> list[str]:
        """Publish in order. A failure commits only a prefix, whose ids are in `error.ids`."""
        return Stream(self._operations.connection, self._destination).send(bodies)

    def subscribe(
        self,
        queue: BaseQueue | str,
        where: Mapping[str, Any] | None = None,
        scope: Scope = "headers",
        since: float | None = None,
        *,
        fallback: BaseQueue | str | None = None,
    ) -> None:
        """Have the queue get each message whose headers, or JSON body, match the policy `where`.

        With `since`, in seconds since the epoch, a new subscription first gets what is retained
        from then on. While the queue is deleted, its messages go to `fallback`.
        """
        for step in self._subscribe(queue, where, scope, since, fallback):
            self._operations.connection.wait(step)

    def unsubscribe(self, queue: BaseQueue | str) -> bool:
        """Returns False if it was not subscribed. The messages that it has stay."""
        return bool(self._operations.result(self._unsubscribe(queue)))

    def subscriptions(self) -> list[SubscriptionInfo]:
        """In order of their queues' names."""
        found: list[SubscriptionInfo] = []
        for page in self._subscriptions(found):
            self._operations.result(page)
        return found

    def stats(self) -> TopicStats:
        """The topic's counts and settings: its entry in `Client.status`."""
        stats: TopicStats = self._operations.result(self._operations.topic_stats(self.name))
        return stats

    def configure(self, **settings: Unpack[TopicSettings]) -> None:
        """Change settings. They apply to the retained messages too."""
        self._operations.result(self._configure(settings))

    def delete(self) -> None:
        """Delete the topic, its subscriptions and what it retains. Queues keep their messages."""
        self._operations.result(self._operations.command(DeleteTopic(self.name)))


class AsyncTopic(BaseTopic):
    """Like `Topic`, from an `AsyncClient`."""

    async def publish(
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
    ) -> str:
        message = with_options(body, key, delay, ttl, dedup_id, headers, priority, tenant)
        if (tracer := active_tracer()) is not None:
            with tracer.sending(self.name) as span:
                write = self._publish(span.carry(message))
                return span.sent_one(await self._operations.awaited(write))
        ids: list[str] = await self._operations.awaited(self._publish(message))
        return ids[0]

    async def publish_many(self, bodies: Iterable[Sendable] | AsyncIterable[Sendable]) -> list[str]:
        return await Stream(self._operations.connection, self._destination).send_async(bodies)

    async def subscribe(
        self,
        queue: BaseQueue | str,
        where: Mapping[str, Any] | None = None,
        scope: Scope = "headers",
        since: float | None = None,
        *,
        fallback: BaseQueue | str | None = None,
    ) -> None:
        for step in self._subscribe(queue, where, scope, since, fallback):
            await when_done(step)

    async def unsubscribe(self, queue: BaseQueue | str) -> bool:
        return bool(await self._operations.awaited(self._unsubscribe(queue)))

    async def subscriptions(self) -> list[SubscriptionInfo]:
        found: list[SubscriptionInfo] = []
        for page in self._subscriptions(found):
            await self._operations.awaited(page)
        return found

    async def stats(self) -> TopicStats:
        stats: TopicStats = await self._operations.awaited(self._operations.topic_stats(self.name))
        return stats

    async def configure(self, **settings: Unpack[TopicSettings]) -> None:
        await self._operations.awaited(self._configure(settings))

    async def delete(self) -> None:
        await self._operations.awaited(self._operations.command(DeleteTopic(self.name)))
