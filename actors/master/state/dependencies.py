"""The tables behind `after=`. A dependant is a message that names others, which are its inputs.

Keys are made of ids, each a queue and a position, so they stay true wherever a message moves.
"""

from collections.abc import Iterator
from enum import IntEnum
from itertools import takewhile
from typing import TypeVar

from blizzard.actors.runtime.storage.pages import PagedMap, PagePool
from blizzard.wire.values import Place, Result, Value

Key = tuple[int, ...]
V = TypeVar("V")


class Input(Value, frozen=True):
    """It has its own copy of the result, which so outlasts any history."""

    dependants: int
    """How many of those that name it are unfinished."""
    queue: str
    """Where it is or ended, for checking keys when that queue has gone."""
    state: str
    """Unfinished, done, dead, expired or cancelled. A redrive makes a dead one unfinished."""
    result: Result = b""


class Dependant(Value, frozen=True):
    waiting: int
    """For how many inputs."""
    due_ms: int
    """When its own delay ends, or 0."""


class Chore(IntEnum):
    ENDED = 0
    """An input has ended or died, and its dependants are to be told."""
    REVIVED = 1
    """A dependant was redriven, and is to wait again for the inputs that failed it."""
    FINISHED = 2
    """A dependant has ended, and is to let go of its inputs."""
    MOVED = 3
    """A dependant is in another queue, which is to share its inputs' stored results."""
    MENDED = 4
    """A redriven input has a stored result, which the queues of those it failed are to share."""


class Dependencies:
    def __init__(self, pool: PagePool) -> None:
        self.inputs = PagedMap(pool, "inputs", tuple[int, int], Input)
        self.dependants = PagedMap(pool, "dependants", tuple[int, int], Dependant)
        self.needs = PagedMap(pool, "needs", Key, int)
        """By dependant and input: the log index from which it has waited, or 0 if it does not."""
        self.waits = PagedMap(pool, "waits", Key, bool)
        """By input, that log index, and dependant."""
        self.failures = PagedMap(pool, "failures", Key, bool)
        """By dependant and input: the waits that failed, which a redrive takes up again."""
        self.failures_by_input = PagedMap(pool, "failures_by_input", Key, bool)
        """The same, by input and dependant."""
        self.chores = PagedMap(pool, "chores", Key, int)
        """By `Chore`, message and, if it shares results, the id to go on from. For an input that
        has ended, the log index at which it was last known dead."""
        self.is_used = bool(self.inputs or self.dependants)
        self.has_chores = bool(self.chores)
        """Both are attributes since every ack, or every turn, reads them."""

    def waiting_for(self, dependant: Place) -> list[Place]:
        inputs = [(key[2], key[3]) for key, _ in under(self.needs, dependant)]
        return [id for id in inputs if self.inputs[id].state != "done"]


def under(table: PagedMap[Key, V], prefix: Key) -> Iterator[tuple[Key, V]]:
    return takewhile(lambda item: item[0][: len(prefix)] == prefix, table.items(prefix))


def first_under(table: PagedMap[Key, V], prefix: Key) -> Key | None:
    found = table.ceiling(prefix)
    return found[0] if found is not None and found[0][: len(prefix)] == prefix else None
