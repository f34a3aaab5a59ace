"""Blizzard with a master and three nodes, each of which syncs a copy."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bench.system import Connect, Connection, System
from blizzard import AsyncClient, Client, LocalCluster, Queue


class BlizzardConnection:
    def __init__(self, address: str, queue: Queue) -> None:
        self._address = address
        self._queue = queue

    def enqueue(self, bodies: Sequence[bytes]) -> None:
        self._queue.enqueue_many(bodies)

    def enqueue_one(self, body: bytes) -> None:
        self._queue.enqueue(body)

    def enqueue_overlapped(self, bodies: Iterable[bytes], width: int) -> None:
        remaining = iter(bodies)

        async def produce(client: AsyncClient) -> None:
            queue = client.queue(self._queue.name)
            for body in remaining:
                await queue.enqueue(body)

        async def share_a_client() -> None:
            async with AsyncClient(self._address) as client:
                await asyncio.gather(*(produce(client) for _ in range(width)))

        asyncio.run(share_a_client())

    def drain(self, batch_size: int) -> Iterator[list[bytes]]:
        # As with Redis, a batch's ack shares a round trip, and so a sync, with the next read.
        async def take_all() -> list[list[bytes]]:
            batches = []
            async with AsyncClient(self._address) as client:
                queue = client.queue(self._queue.name)
                messages = await queue.dequeue_many(batch_size)
                while messages:
                    batches.append([message.body for message in messages])
                    both = queue.ack_many(messages), queue.dequeue_many(batch_size)
                    _, messages = await asyncio.gather(*both)
            return batches

        return iter(asyncio.run(take_all()))

    def unfinished(self) -> int:
        stats = self._queue.stats()
        return int(stats["ready"] + stats["leased"])

    def delete(self) -> None:
        self._queue.delete()


def connector(address: str, copies: int = 3) -> Connect:
    @contextmanager
    def connect(queue: str) -> Iterator[Connection]:
        with Client(address) as client:
            yield BlizzardConnection(address, client.create_queue(queue, tolerate=copies - 1))

    return connect


@contextmanager
def start(directory: Path) -> Iterator[Connect]:
    with LocalCluster(directory, nodes=3) as cluster:
        yield connector(cluster.address)


BLIZZARD = System("Blizzard", "3 synced copies", start)
