"""Drives replays that have a filter, since the master reads no bodies.

The master knows how far each has got, so any gateway can carry on with another's.
"""

import asyncio
from contextlib import suppress

from blizzard.actors.client.api.operations import Operations
from blizzard.actors.client.api.replay import replay_steps
from blizzard.actors.gateway.sns.pages import each_subscription, each_topic
from blizzard.wire.errors import BlizzardError
from blizzard.wire.sns.subscription_attributes import Report
from blizzard.wire.sns.values import stored_in

SEARCH_SECONDS = 30


class Replays:
    def __init__(self, operations: Operations) -> None:
        self._operations = operations
        self._driving: dict[tuple[str, str], asyncio.Task[None]] = {}

    def attend_to(self, subscription: Report) -> None:
        key = subscription["topic"], subscription["queue"]
        if subscription["needs_filtering"] and key not in self._driving:
            self._driving[key] = asyncio.create_task(self._drive(*key))

    async def adopt_for_ever(self) -> None:
        """Take up those that a stopped gateway, or an outage, has left. Cancel it to stop all."""
        try:
            while True:
                with suppress(BlizzardError):
                    await self._adopt()
                await asyncio.sleep(SEARCH_SECONDS)
        finally:
            for task in self._driving.values():
                task.cancel()

    async def _adopt(self) -> None:
        async for topic in each_topic(self._operations):
            if topic["replaying"]:
                async for each in each_subscription(self._operations, topic["name"], in_full=True):
                    if "ReplayPolicy" in stored_in(each["metadata"]):
                        self.attend_to(each)

    async def _drive(self, topic: str, queue: str) -> None:
        try:
            with suppress(BlizzardError):
                for step in replay_steps(self._operations, topic, queue):
                    await self._operations.awaited(step)
        finally:
            del self._driving[topic, queue]
