"""Blizzard with a master and three nodes, each of which syncs a copy."""

import asyncio
from asyncio import create_task
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

from bench.system import WORKER_PATIENCE_SECONDS, BenchError, Connect, Connection, Handler, System
from blizzard import AsyncClient, Client, LocalCluster, Queue

T = TypeVar("T")


class BlizzardConnection:
    def __init__(self, address: str, queue: Queue, key: str) -> None:
        self._address = address
        self._queue = queue
        self._key = key

    def enqueue(self, bodies: Sequence[bytes]) -> None:
        self._queue.enqueue_many(bodies)

    def enqueue_pipelined(self, batches: Iterable[Sequence[bytes]], depth: int) -> None:
        self._share_a_client(
            lambda client: client.queue(self._queue.name).enqueue_many, batches, depth
        )

    def enqueue_one(self, body: bytes) -> None:
        self._queue.enqueue(body)

    def enqueue_overlapped(self, bodies: Iterable[bytes], width: int) -> None:
        self._share_a_client(lambda client: client.queue(self._queue.name).enqueue, bodies, width)

    def subscribe(self, topic: str) -> None:
        with Client(self._address, key_file=self._key) as client:
            client.create_topic(topic).subscribe(self._queue.name)

    def publish_pipelined(self, topic: str, batches: Iterable[Sequence[bytes]], depth: int) -> None:
        self._share_a_client(lambda client: client.topic(topic).publish_many, batches, depth)

    def preload(self, batches: Iterable[Sequence[bytes]]) -> None:
        # Calls that overlap, even from several clients, may be merged into one stored batch.
        for bodies in batches:
            self.enqueue(bodies)

    def drain(self, batch_size: int, depth: int = 1) -> Iterator[list[bytes]]:
        # As with Redis, a batch's ack shares a round trip, and so a sync, with the next read.
        async def take_all() -> list[list[bytes]]:
            async with AsyncClient(self._address, key_file=self._key) as client:
                queue = client.queue(self._queue.name)
                batches, acks = [], []
                reads = deque(create_task(queue.dequeue_many(batch_size)) for _ in range(depth))
                while reads:
                    if messages := await reads.popleft():
                        batches.append([message.body for message in messages])
                        acks.append(create_task(queue.ack_many(messages)))
                        reads.append(create_task(queue.dequeue_many(batch_size)))
                await asyncio.gather(*acks)
            return batches

        return iter(asyncio.run(take_all()))

    def work(self, prefetch: int, ready: Callable[[], object], handle: Handler) -> None:
        ready()
        messages = self._queue.consume(
            prefetch=prefetch, confirm=False, idle=WORKER_PATIENCE_SECONDS
        )
        with closing(messages):  # Closing waits for the acks.
            for message in messages:
                with message:
                    if not handle(message.body):
                        return
        raise BenchError("a Blizzard worker waited in vain")

    def unfinished(self) -> int:
        stats = self._queue.stats()
        return int(stats["ready"] + stats["leased"])

    def delete(self) -> None:
        self._queue.delete()

    def _share_a_client(
        self,
        method_of: Callable[[AsyncClient], Callable[[T], Awaitable[object]]],
        arguments: Iterable[T],
        tasks: int,
    ) -> None:
        remaining = iter(arguments)

        async def produce(call: Callable[[T], Awaitable[object]]) -> None:
            for argument in remaining:
                await call(argument)

        async def run_all() -> None:
            async with AsyncClient(self._address, key_file=self._key) as client:
                await asyncio.gather(*(produce(method_of(client)) for _ in range(tasks)))

        asyncio.run(run_all())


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


BLIZZARD = System("Blizzard", "3 synced copies", start)
