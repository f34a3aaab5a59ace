"""What the actions ask of the cluster."""

from collections.abc import AsyncIterator
from typing import Any

from blizzard.actors.client.api.aio import AsyncClient
from blizzard.actors.client.api.handles import operations_of
from blizzard.actors.client.core.calls import DraftWithOptionalTenants
from blizzard.actors.gateway.recent import Recent
from blizzard.actors.gateway.sns.pages import each_subscription, each_topic
from blizzard.actors.gateway.sns.replays import Replays
from blizzard.wire import commands
from blizzard.wire.sns.subscription_attributes import Report
from blizzard.wire.sns.topic_attributes import TopicDescription
from blizzard.wire.sqs.messages import Prepared
from blizzard.wire.topics import destination_of


class Topics:
    def __init__(self, client: AsyncClient) -> None:
        self._operations = operations = operations_of(client)
        self._recent = Recent(
            operations, lambda name: operations.topic_stats(name, in_full=True), TopicDescription
        )
        self.describe = self._recent.fresh
        self.describe_cached = self._recent.cached
        self.replays = Replays(operations)

    async def change(
        self, command: commands.CreateTopic | commands.ConfigureTopic | commands.DeleteTopic
    ) -> Any:
        try:
            return await self.command(command)
        finally:
            self._recent.forget(command.topic)

    async def command(self, command: commands.Command) -> Any:
        return await self._operations.awaited(self._operations.command(command))

    async def publish(self, topic: str, sent: list[Prepared]) -> list[str]:
        """Publish all of `sent` or none."""
        options = [each.options for each in sent]
        bodies, size = [each.body for each in sent], sum(each.stored_size for each in sent)
        draft = DraftWithOptionalTenants(
            destination_of(topic), bodies, size, options if any(options) else None
        )
        ids: list[str] = await self._operations.awaited(self._operations.publish((draft,)))
        return ids

    def names(self, after: str) -> AsyncIterator[str]:
        return each_topic(self._operations, after, names_only=True)

    async def subscription(self, topic: str, queue: str) -> Report:
        report: Report = await self._operations.awaited(self._operations.subscription(topic, queue))
        return report

    def subscriptions(self, topic: str, after: tuple[str, str] = ("", "")) -> AsyncIterator[Report]:
        return each_subscription(self._operations, topic, after)
