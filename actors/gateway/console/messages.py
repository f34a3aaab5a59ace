"""A queue's messages by pages, and one message in full."""

import asyncio
from dataclasses import asdict
from typing import Any

import msgspec

from blizzard.actors.client.api.aio import AsyncClient, AsyncMessage
from blizzard.actors.gateway.console.bodies import readable
from blizzard.actors.gateway.console.finding import Finder
from blizzard.actors.gateway.console.visit import Visit
from blizzard.actors.gateway.watch import with_timeout
from blizzard.wire.errors import MessageNotFound

MESSAGES_A_PAGE = 20
_PREVIEW_CHARACTERS = 2000
_WHOLE_CHARACTERS = 100_000
_PREVIEW_HEADER_CHARACTERS = 100


class _TaskCall(msgspec.Struct):
    v: int
    task: str


class Messages:
    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._finder = Finder(client)

    async def listing(self, visit: Visit) -> dict[str, Any]:
        queue, only = visit.required("queue"), visit.choice("only", ("all", "leased", "dead"))
        after = visit.query.get("after")
        found, has_more = await with_timeout(self._finder.page(queue, only, after, MESSAGES_A_PAGE))
        rows = await with_timeout(asyncio.gather(*map(self._row, found)))
        return {"messages": list(filter(None, rows)), "next": found[-1].id if has_more else None}

    async def tracking(self, visit: Visit) -> dict[str, Any]:
        return asdict(await with_timeout(self._client.track(visit.required("id"))))

    async def content(self, visit: Visit) -> dict[str, Any]:
        message = await with_timeout(self._finder.read(visit.required("id")))
        body = readable(message.body, _WHOLE_CHARACTERS, indent=True)
        return _described(message, body, _WHOLE_CHARACTERS)

    async def body(self, visit: Visit) -> bytes:
        return bytes((await with_timeout(self._finder.read(visit.required("id")))).body)

    async def _row(self, message: AsyncMessage) -> dict[str, Any] | None:
        try:
            tracking = await self._client.track(message.id)
        except MessageNotFound:
            return None
        body = readable(message.body, _PREVIEW_CHARACTERS)
        return asdict(tracking) | _described(message, body, _PREVIEW_HEADER_CHARACTERS)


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
        return msgspec.json.decode(body, type=_TaskCall).task[:200]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
