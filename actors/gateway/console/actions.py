"""What an operator can change from the dashboard. Each is checked and logged in one place."""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from blizzard.actors.client.api.aio import AsyncClient
from blizzard.actors.client.api.handles import operations_of
from blizzard.actors.gateway.action_log import Author, logged, note_outcome
from blizzard.actors.gateway.console.visit import Visit
from blizzard.wire.errors import InvalidArgument, QueueNotFound
from blizzard.wire.ids import parse_message_id
from blizzard.wire.settings import DEAD_SUFFIX

Outcome = dict[str, Any]

_LIMITS = {"concurrency", "tenant_concurrency", "rate", "tenant_rate"}
_LOGGED = ("queue", "id", "topic", "schedule", "limits")


async def _pause(client: AsyncClient, visit: Visit) -> Outcome:
    await client.queue(visit.required("queue")).pause()
    return {"done": True}


async def _resume(client: AsyncClient, visit: Visit) -> Outcome:
    await client.queue(visit.required("queue")).resume()
    return {"done": True}


async def _purge(client: AsyncClient, visit: Visit) -> Outcome:
    return {"cancelled": await client.queue(visit.required("queue")).purge()}


async def _redrive(client: AsyncClient, visit: Visit) -> Outcome:
    return {"moved": await client.queue(visit.required("queue")).redrive()}


async def _retry(client: AsyncClient, visit: Visit) -> Outcome:
    id, operations = visit.required("id"), operations_of(client)
    tracking = await client.track(id)
    if tracking.state != "dead":
        return {"moved": 0}
    source = tracking.queue.removesuffix(DEAD_SUFFIX)
    if source == tracking.queue:
        # It lies in a `dead_queue`, and only the letter says whose it is.
        (letter,) = await operations.delivered(operations.read(parse_message_id(id)))
        source = letter.span.dead_from
    if not source:
        raise QueueNotFound(f"the queue that {id} came from has been deleted")
    return {"moved": await client.queue(source).redrive(ids=[id]), "queue": source}


async def _limit(client: AsyncClient, visit: Visit) -> Outcome:
    try:
        limits: Any = msgspec.json.decode(visit.required("limits"), type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        limits = None
    if limits is None or not limits.keys() <= _LIMITS:
        raise InvalidArgument(f"limits is a JSON object with any of {', '.join(sorted(_LIMITS))}")
    await client.queue(visit.required("queue")).configure(**limits)
    return {"done": True}


async def _cancel(client: AsyncClient, visit: Visit) -> Outcome:
    return {"done": await client.cancel(visit.required("id"))}


async def _revoke(client: AsyncClient, visit: Visit) -> Outcome:
    return {"done": await client.revoke(visit.required("id"))}


async def _unsubscribe(client: AsyncClient, visit: Visit) -> Outcome:
    topic = client.topic(visit.required("topic"))
    return {"done": await topic.unsubscribe(visit.required("queue"))}


async def _unschedule(client: AsyncClient, visit: Visit) -> Outcome:
    return {"done": await client.unschedule(visit.required("schedule"))}


ACTIONS: dict[str, Callable[[AsyncClient, Visit], Awaitable[Outcome]]] = {
    "pause": _pause,
    "resume": _resume,
    "purge": _purge,
    "redrive": _redrive,
    "retry": _retry,
    "limit": _limit,
    "cancel": _cancel,
    "revoke": _revoke,
    "unsubscribe": _unsubscribe,
    "unschedule": _unschedule,
}


class Actions:
    def __init__(self, client: AsyncClient, after_change: Callable[[], None]) -> None:
        self._client = client
        self._after_change = after_change

    async def perform(self, action: str, visit: Visit) -> Outcome:
        visitor, query = visit
        author = Author(visitor.access_key, visitor.address)
        about = {name: query[name] for name in _LOGGED if name in query}
        return await logged(action, author, about, lambda: self._checked(action, visit))

    async def _checked(self, action: str, visit: Visit) -> Outcome:
        visit.visitor.grants.check_may_change(action)
        try:
            outcome = await ACTIONS[action](self._client, visit)
        finally:
            self._after_change()
        note_outcome(**outcome)
        return outcome
