"""What a workload needs from a queue system."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


class BenchError(Exception):
    """A system would not start, or did not deliver what it was given."""


class Connection(Protocol):
    """One client of one new, empty queue."""

    def enqueue(self, bodies: Sequence[bytes]) -> None:
        """Return once all the bodies are synced."""

    def drain(self, batch_size: int) -> Iterator[list[bytes]]:
        """Dequeue and acknowledge batches until the queue is empty."""

    def unfinished(self) -> int:
        """After `drain`, how many messages the server does not count as acknowledged."""


@dataclass(frozen=True)
class System:
    name: str
    durability: str
    start: Callable[[Path], AbstractContextManager[Connection]]
