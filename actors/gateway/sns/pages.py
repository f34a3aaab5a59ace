"""The master's lists of topics and of subscriptions, fetched a page at a time as they are read."""

from collections.abc import AsyncIterator
from typing import Any

from blizzard.actors.client.api.operations import Operations
from blizzard.wire.sns.subscription_attributes import Report


async def each_topic(
    operations: Operations, after: str = "", names_only: bool = False
) -> AsyncIterator[Any]:
    while True:
        page = await operations.awaited(operations.topics(after=after, names_only=names_only))
        for topic in page["topics"]:
            yield topic
        if (after := page["next"]) is None:
            return


async def each_subscription(
    operations: Operations, topic: str, after: tuple[str, str] = ("", ""), in_full: bool = False
) -> AsyncIterator[Report]:
    """In order of topic and queue. With no topic, those of all."""
    while True:
        page = await operations.awaited(operations.subscriptions(topic, after, in_full))
        for report in page["subscriptions"]:
            yield report
        if page["next"] is None:
            return
        after = tuple(page["next"])
