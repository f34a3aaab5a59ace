"""Finds messages among the oldest of their queue, which are all that `peek` reaches."""

from blizzard.actors.client.api.aio import AsyncClient, AsyncMessage
from blizzard.wire.errors import MessageNotFound, QueueNotFound
from blizzard.wire.limits import LEASE_MESSAGES_MAX
from blizzard.wire.settings import DEAD_SUFFIX

_LOOKED_AT_FOR_HELD = 500


class Finder:
    def __init__(self, client: AsyncClient) -> None:
        self._client = client

    async def page(
        self, name: str, only: str, after: str | None, count: int
    ) -> tuple[list[AsyncMessage], bool]:
        """The messages, and whether more follow."""
        if only == "dead":
            found = await self._letters(name)
        elif only == "leased":
            found = await self._held(name)
        else:
            found = await self._client.queue(name).peek(LEASE_MESSAGES_MAX if after else count + 1)
        start = next((at + 1 for at, each in enumerate(found) if each.id == after), 0)
        return found[start : start + count], len(found) > start + count

    async def read(self, id: str) -> AsyncMessage:
        tracking = await self._client.track(id)
        for message in await self._client.queue(tracking.queue).peek(LEASE_MESSAGES_MAX):
            if message.id == tracking.id:
                return message
        raise MessageNotFound(f"{tracking.id} has ended, or is too far back in its queue to read")

    async def _letters(self, name: str) -> list[AsyncMessage]:
        shared = (await self._client.queue(name).stats())["dead_queue"]
        try:
            found = await self._client.queue(shared).peek(LEASE_MESSAGES_MAX) if shared else []
        except QueueNotFound:
            found = []
        own = [each for each in found if each._delivery.span.dead_from == name]
        return own + await self._client.queue(name + DEAD_SUFFIX).peek(LEASE_MESSAGES_MAX)

    async def _held(self, name: str) -> list[AsyncMessage]:
        tried = await self._client.queue(name).peek(_LOOKED_AT_FOR_HELD)
        return [
            each
            for each in tried
            if each.attempts and (await self._client.track(each.id)).state == "leased"
        ]
