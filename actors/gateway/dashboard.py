"""The dashboard's API: the status, a message's tracking, dead letters, and redrive."""

import time
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from blizzard.actors.client.api.aio import AsyncClient, AsyncMessage
from blizzard.actors.gateway.watch import Watch, with_timeout
from blizzard.wire.errors import InvalidArgument, Unreachable

MESSAGES_SHOWN = 20
PREVIEW_BYTES = 2000


class Dashboard:
    def __init__(self, client: AsyncClient, watch: Watch) -> None:
        self._client = client
        self._watch = watch

    async def status(self, _: Mapping[str, str]) -> dict[str, Any]:
        status = await self._watch.status()
        if status is None:
            raise Unreachable("the master cannot be reached")
        # Rates need the time of the counts, which a busy browser would misjudge.
        return {**status, "time": time.time()}

    async def message(self, query: Mapping[str, str]) -> dict[str, Any]:
        return asdict(await with_timeout(self._client.track(_required(query, "id"))))

    async def peek(self, query: Mapping[str, str]) -> dict[str, Any]:
        queue = self._client.queue(_required(query, "queue"))
        return {"messages": list(map(_preview, await with_timeout(queue.peek(MESSAGES_SHOWN))))}

    async def redrive(self, query: Mapping[str, str]) -> dict[str, Any]:
        return {"moved": await self._client.queue(_required(query, "queue")).redrive()}


def _required(query: Mapping[str, str], name: str) -> str:
    if name not in query:
        raise InvalidArgument(f"the {name} is missing; add ?{name}=... to the address")
    return query[name]


def _preview(message: AsyncMessage) -> dict[str, Any]:
    return {
        "id": message.id,
        "key": message.key,
        "attempts": message.attempts,
        "error": message.error,
        "body": message.body[:PREVIEW_BYTES].decode(errors="backslashreplace"),
        "bytes": len(message.body),
        "cut": len(message.body) > PREVIEW_BYTES,
    }
