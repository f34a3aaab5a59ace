"""A queue's messages by pages, and one message in full."""

import asyncio
from dataclasses import asdict, replace
from typing import Any, Literal

import msgspec

from blizzard.actors.client.api.aio import AsyncClient, AsyncMessage
from blizzard.actors.client.api.handles import operations_of
from blizzard.actors.client.api.message import messages_in
from blizzard.actors.client.api.values.tracking import Tracking
from blizzard.actors.gateway.console.bodies import readable
from blizzard.actors.gateway.console.visit import Visit
from blizzard.actors.gateway.watch import with_timeout
from blizzard.wire.errors import MessageNotFound
from blizzard.wire.ids import parse_message_id
from blizzard.wire.settings import DEAD_SUFFIX

MESSAGES_A_PAGE = 20
_PREVIEW_CHARACTERS = 2000
_WHOLE_CHARACTERS = 100_000
_PREVIEW_HEADER_CHARACTERS = 100
_AWAITED_NAMED = 50


class _OfTask(msgspec.Struct):
    """What a task's call and its result both have."""

    v: int
    task: str


class Messages:
    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._operations = operations_of(client)

    async def listing(self, visit: Visit) -> dict[str, Any]:
        queue, only = visit.required("queue"), visit.choice("only", ("all", "leased", "dead"))
        after = visit.query.get("after")
        found, has_more = await with_timeout(self._page(queue, only, after))
        rows = await with_timeout(asyncio.gather(*map(self._row, found)))
        return {"messages": list(filter(None, rows)), "next": found[-1].id if has_more else None}

    async def tracking(self, visit: Visit) -> dict[str, Any]:
        return _tracked(await with_timeout(self._client.track(visit.required("id"))))

    async def content(self, visit: Visit) -> dict[str, Any]:
        message = await with_timeout(self._client.read(visit.required("id")))
        body = readable(message.body, _WHOLE_CHARACTERS, indent=True)
        return _described(message, body, _WHOLE_CHARACTERS)

    async def body(self, visit: Visit) -> bytes:
        return bytes((await with_timeout(self._client.read(visit.required("id")))).body)

    async def outcome(self, visit: Visit) -> dict[str, Any]:
        result = await self.result(visit)
        return readable(result, _WHOLE_CHARACTERS, indent=True) | {"task": _task_of(result)}

    async def result(self, visit: Visit) -> bytes:
        id = visit.required("id")
        if (result := await with_timeout(self._client.result(id))) is None:
            raise MessageNotFound(f"{id} has no result, since it is not done")
        return bytes(result)

    async def _page(
        self, name: str, part: str, after: str | None
    ) -> tuple[list[AsyncMessage], bool]:
        """The messages, and whether more follow."""
        stats = await self._client.queue(name).stats()
        only: Literal["", "leased", "dead"]
        if part == "all":
            only, total = "", stats["ready"] + stats["leased"] + stats["delayed"]
        elif part == "leased":
            only, total = "leased", stats["leased"]
        elif stats["dead_queue"]:
            only, total = "dead", stats["dead"]
        else:
            # This way a cluster that has yet to be upgraded can show its first page too.
            name, only, total = name.removesuffix(DEAD_SUFFIX) + DEAD_SUFFIX, "", stats["dead"]

        async def peek(count: int, after: str | None) -> list[AsyncMessage]:
            place = None if after is None else parse_message_id(after)
            look = self._operations.peek(name, count, place, only)
            found = await self._operations.delivered(look)
            return messages_in(found, AsyncMessage, self._operations)

        found = await peek(MESSAGES_A_PAGE + 1, after)
        if len(found) > MESSAGES_A_PAGE:
            return found[:MESSAGES_A_PAGE], True
        # A page of large messages is short though more follow.
        return found, 0 < len(found) < total and bool(await peek(1, found[-1].id))

    async def _row(self, message: AsyncMessage) -> dict[str, Any] | None:
        try:
            tracking = await self._client.track(message.id)
        except MessageNotFound:
            return None
        body = readable(message.body, _PREVIEW_CHARACTERS)
        return _tracked(tracking) | _described(message, body, _PREVIEW_HEADER_CHARACTERS)


def _tracked(tracking: Tracking) -> dict[str, Any]:
    awaited = tracking.waiting_for
    named = replace(tracking, waiting_for=awaited[:_AWAITED_NAMED])
    return asdict(named) | {"waiting_for_count": len(awaited)}


def _described(message: AsyncMessage, body: dict[str, Any], header_max: int) -> dict[str, Any]:
    headers = {
        name: readable(value.encode() if isinstance(value, str) else value, header_max)
        for name, value in message.headers.items()
    }
    return {
        "id": message.id,
        "key": message.key,
        "priority": message.priority,
        "tenant": message.tenant,
        "topic": message.topic,
        "task": _task_of(message.body),
        "headers": list(headers.items()),
        "body": body.pop("text"),
        **body,
    }


def _task_of(body: bytes) -> str | None:
    try:
        return msgspec.json.decode(body, type=_OfTask).task[:200]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
