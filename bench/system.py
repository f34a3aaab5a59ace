"""What a workload needs from a queue system."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

PRELOAD_DEPTH = 100
WORKER_PATIENCE_SECONDS = 30
Handler = Callable[[bytes], bool]
"""Is given a message's body, and returns whether the worker should go on."""


class BenchError(Exception):
    """A system would not start, or did not deliver what it was given."""


class Connection(Protocol):
    """One client of one queue."""

    def enqueue(self, bodies: Sequence[bytes]) -> None:
        """Return once all the bodies are synced."""

    def enqueue_pipelined(self, batches: Iterable[Sequence[bytes]], depth: int) -> None:
        """Enqueue the batches in order, with up to `depth` of them unconfirmed at a time."""

    def enqueue_one(self, body: bytes) -> None:
        """Return once the body is synced."""

    def enqueue_overlapped(self, bodies: Iterable[bytes], width: int) -> None:
        """Enqueue each body by itself, with up to `width` unconfirmed at a time."""

    def preload(self, batches: Iterable[Sequence[bytes]]) -> None:
        """Leave the backlog that a call for each batch would, made one after another."""

    def drain(self, batch_size: int, depth: int = 1) -> Iterator[list[bytes]]:
        """Dequeue and acknowledge until the queue is empty, asking for `depth` batches ahead."""

    def work(self, prefetch: int, ready: Callable[[], object], handle: Handler) -> None:
        """Handle and acknowledge one message at a time, not waiting for the acks until the end.

        Calls `ready` once connected, before it asks for a message.
        """

    def unfinished(self) -> int:
        """After `drain` or `work`, how many messages the server does not count as acknowledged."""

    def delete(self) -> None:
        """Delete the queue."""


class FanningConnection(Connection, Protocol):
    """Of a system that has topics."""

    def subscribe(self, topic: str) -> None:
        """Have the queue get all that is published to the topic, which is created if need be."""

    def publish_pipelined(self, topic: str, batches: Iterable[Sequence[bytes]], depth: int) -> None:
        """Like `enqueue_pipelined`."""


Connect = Callable[[str], AbstractContextManager[Connection]]
"""Connects to the queue of that name, and creates it if need be."""


@dataclass(frozen=True)
class System:
    name: str
    durability: str
    start: Callable[[Path], AbstractContextManager[Connect]]
