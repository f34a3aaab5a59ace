"""Blizzard with a master and three nodes, each of which syncs a copy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bench.system import Connection, System
from blizzard import Client, LocalCluster

QUEUE = "bench"


class BlizzardConnection:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._queue = client.create_queue(QUEUE, tolerate=2)

    def enqueue(self, bodies: Sequence[bytes]) -> None:
        self._queue.enqueue_many(bodies)

    def drain(self, batch_size: int) -> Iterator[list[bytes]]:
        while messages := self._queue.dequeue_many(batch_size):
            yield [message.body for message in messages]
            self._queue.ack_many(messages)

    def unfinished(self) -> int:
        queues = self._client.status()["queues"]
        return sum(queue["ready"] + queue["leased"] for queue in queues)


@contextmanager
def start(directory: Path) -> Iterator[Connection]:
    with LocalCluster(directory, nodes=3) as cluster, Client(cluster.address) as client:
        yield BlizzardConnection(client)


BLIZZARD = System("Blizzard", "3 synced copies", start)
