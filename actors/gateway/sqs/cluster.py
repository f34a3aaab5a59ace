"""What the operations ask of the cluster, beyond the calls that the client offers to programs."""

from typing import Any

from blizzard.actors.client.api.aio import AsyncClient
from blizzard.actors.client.api.handles import operations_of
from blizzard.actors.client.api.listing import Listing
from blizzard.actors.client.core.calls import Delivery, DraftWithOptionalTenants, Take
from blizzard.actors.gateway.recent import Recent
from blizzard.actors.gateway.sqs.receipts import Receipts
from blizzard.wire import commands
from blizzard.wire.messages import StatusPart
from blizzard.wire.sqs.messages import Prepared
from blizzard.wire.sqs.queue_attributes import Description


class Cluster:
    def __init__(self, client: AsyncClient) -> None:
        self.client = client
        self._operations = operations = operations_of(client)
        self.receipts = Receipts(self._operations)
        self._recent = Recent(
            operations, lambda name: operations.stats(name, in_full=True), Description
        )
        self.describe = self._recent.fresh
        self.describe_cached = self._recent.cached

    async def change(
        self, command: commands.CreateQueue | commands.Configure | commands.DeleteQueue
    ) -> None:
        try:
            await self.command(command)
        finally:
            self._recent.forget(command.queue)

    async def command(self, command: commands.Command) -> Any:
        return await self._operations.awaited(self._operations.command(command))

    async def queues(self) -> list[dict[str, Any]]:
        """Every queue's counts and settings, in order of name."""
        return list((await Listing(self._operations, StatusPart.COUNTS).awaited())["queues"])

    async def names(self, prefix: str, after: str, limit: int | None) -> list[str]:
        listing = Listing(self._operations, StatusPart.NAMES, prefix, after, limit)
        return list((await listing.awaited())["queues"])

    async def enqueue(self, queue: str, sent: list[Prepared]) -> list[str]:
        """Enqueue all of `sent` or none, in a batch that concurrent calls share."""
        options = [each.options for each in sent]
        bodies, size = [each.body for each in sent], sum(each.stored_size for each in sent)
        draft = DraftWithOptionalTenants(queue, bodies, size, options if any(options) else None)
        ids: list[str] = await self._operations.awaited(self._operations.write((draft,)))
        return ids

    async def take(
        self, queue: str, count: int, wait: float, term: float, key_runs: bool, token: str
    ) -> list[Delivery]:
        """Lease messages. If the caller is cancelled, they go back with no receive counted."""
        call = Take((queue,), count, wait, term, key_runs, token)
        return await self._operations.delivered(call)

    async def replay(self, queue: str, token: str) -> list[Delivery]:
        return await self._operations.delivered(self._operations.replay(queue, token))
