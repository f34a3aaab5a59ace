"""The dashboard's requests, and the answers about the cluster as a whole."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from blizzard.actors.client.api.aio import AsyncClient
from blizzard.actors.client.api.listing import add_releases
from blizzard.actors.gateway.console.actions import ACTIONS, Actions
from blizzard.actors.gateway.console.lists import Lists
from blizzard.actors.gateway.console.messages import Messages
from blizzard.actors.gateway.console.queues import Queues
from blizzard.actors.gateway.console.visit import Visit
from blizzard.actors.gateway.watch import Watch
from blizzard.wire.errors import Unreachable


class Console:
    def __init__(self, client: AsyncClient, with_queues: Watch, without_queues: Watch) -> None:
        self._queues, self._lists = queues, lists = Queues(client), Lists(client)
        messages, actions = Messages(client), Actions(client, self._forget)
        reads: dict[str, Callable[[Visit], Awaitable[object]]] = {
            "status": partial(_status, with_queues),
            "cluster": partial(_status, without_queues),
            "queues": queues.listing,
            "queue": queues.one,
            "peek": messages.listing,
            "message": messages.tracking,
            "content": messages.content,
            "body": messages.body,
            "outcome": messages.outcome,
            "result": messages.result,
            "topics": lists.topics,
            "topic": lists.topic,
            "schedules": lists.schedules,
            "workers": lists.workers,
        }
        self.routes = {("GET", name): read for name, read in reads.items()}
        for name in ACTIONS:
            self.routes["POST", name] = partial(actions.perform, name)

    def _forget(self) -> None:
        self._queues.survey.forget()
        self._lists.forget()


async def _status(watch: Watch, visit: Visit) -> dict[str, Any]:
    status = await watch.status()
    if status is None:
        raise Unreachable("the master cannot be reached")
    add_releases(status)
    visitor = {"key": visit.visitor.access_key, "read_only": visit.visitor.grants.is_read_only}
    return {**status, "time": time.time(), "visitor": visitor}
