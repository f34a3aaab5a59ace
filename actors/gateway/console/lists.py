"""Topics, their subscriptions, schedules and workers."""

import time
from typing import Any

from blizzard.actors.client.api.aio import AsyncClient
from blizzard.actors.client.api.handles import operations_of
from blizzard.actors.client.api.listing import pages_of_topics
from blizzard.actors.gateway.console.bodies import readable
from blizzard.actors.gateway.console.survey import Survey
from blizzard.actors.gateway.console.visit import Row, Visit
from blizzard.actors.gateway.console.workers import read_workers
from blizzard.actors.gateway.watch import with_timeout

_SCHEDULE_BODY_CHARACTERS = 200


class Lists:
    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._operations = operations_of(client)
        self._topics = Survey(self._read_topics)
        self._schedules = Survey(client.schedules)
        self._workers = Survey(lambda: read_workers(self._operations))

    def forget(self) -> None:
        self._topics.forget()
        self._schedules.forget()
        self._workers.forget()

    async def topics(self, visit: Visit) -> dict[str, Any]:
        counts = ("subscriptions", "published", "missed", "retained", "bytes")
        return visit.page_of(await self._topics.latest(), counts)

    async def topic(self, visit: Visit) -> dict[str, Any]:
        topic = self._client.topic(visit.required("topic"))
        stats, found = await with_timeout(topic.stats()), await with_timeout(topic.subscriptions())
        rows = [{**each, "name": each["queue"]} for each in found]
        return visit.page_of(rows, ("missed",)) | {"topic": stats}

    async def schedules(self, visit: Visit) -> dict[str, Any]:
        page = visit.page_of(await self._schedules.latest(), ("next_due",))
        rows = [
            {**each, "body": readable(each["body"], _SCHEDULE_BODY_CHARACTERS)}
            for each in page["rows"]
        ]
        return page | {"rows": rows, "time": time.time()}

    async def workers(self, visit: Visit) -> dict[str, Any]:
        return visit.page_of(await self._workers.latest(), ("leased",))

    async def _read_topics(self) -> list[Row]:
        found: list[Row] = []
        for page in pages_of_topics(self._operations, found):
            await self._operations.awaited(page)
        return found
