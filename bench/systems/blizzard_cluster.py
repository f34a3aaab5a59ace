"""Blizzard with a master and three nodes, each of which syncs a copy."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from bench.system import Connect, Connection, System
from blizzard import AsyncClient, Client, LocalCluster, Queue
from blizzard.actors.runtime.security.keyring import Keyring
from blizzard.supervisor import Supervisor


class BlizzardConnection:
    def __init__(self, address: str, queue: Queue, key: str) -> None:
        self._address = address
        self._queue = queue
        self._key = key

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
            async with AsyncClient(self._address, key_file=self._key) as client:
                await asyncio.gather(*(produce(client) for _ in range(width)))

        asyncio.run(share_a_client())

    def drain(self, batch_size: int) -> Iterator[list[bytes]]:
        # As with Redis, a batch's ack shares a round trip, and so a sync, with the next read.
        async def take_all() -> list[list[bytes]]:
            batches = []
            async with AsyncClient(self._address, key_file=self._key) as client:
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


def connector(address: str, copies: int = 3, key: str = "") -> Connect:
    @contextmanager
    def connect(queue: str) -> Iterator[Connection]:
        with Client(address, key_file=key) as client:
            yield BlizzardConnection(address, client.create_queue(queue, tolerate=copies - 1), key)

    return connect


@contextmanager
def start(directory: Path) -> Iterator[Connect]:
    with LocalCluster(directory, nodes=3) as cluster:
        yield connector(cluster.address)


@contextmanager
def start_with_keys(directory: Path) -> Iterator[Connect]:
    keyring = Keyring(directory / "keys")
    keyring.create()
    member, admin = str(keyring.path_of("member")), str(keyring.path_of("admin"))
    with closing(Supervisor(directory, "tcp://127.0.0.1:0", key_file=member)) as processes:
        processes.start_cluster(3)
        yield connector(processes.address, key=admin)


BLIZZARD = System("Blizzard", "3 synced copies", start)
BLIZZARD_WITH_KEYS = System("Blizzard with CURVE", "3 synced copies", start_with_keys)
