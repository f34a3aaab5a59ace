"""What each client asked for and was told. Nothing here knows how the cluster was run.

Times are readings of one clock that all clients share. A call's `start` is read before it is made
and its `end` after it returns; a call that never returned has no end and an unknown outcome.
"""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from blizzard.wire.values import Verdict

NEVER = float("inf")

PLAIN_SETTINGS = {"max_attempts": None, "backoff": (0.0, 0.0)}
"""Of a queue in which a message that is not acknowledged is always either held or ready."""


class Outcome(Enum):
    DONE = "done"
    NOT_DONE = "not done"
    UNKNOWN = "unknown"


class Sent(NamedTuple):
    """No two may be equal: the checker knows a message by its queue and its body."""

    queue: str
    body: bytes


@dataclass(eq=False)
class Receipt:
    """One delivery of one message. `position` is its place in its queue."""

    message: Sent
    id: str
    position: int


@dataclass(eq=False)
class Write:
    """One atomic change. It may take effect only if `follows` did."""

    client: str
    start: float
    messages: list[Sent] = field(default_factory=list)
    settlements: list[tuple[Receipt, Verdict]] = field(default_factory=list)
    follows: "Write | None" = None
    end: float = NEVER
    outcome: Outcome = Outcome.UNKNOWN
    ids: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.client}'s write at {self.start:.4f} ({self.outcome.value})"


@dataclass(eq=False)
class Take:
    client: str
    start: float
    end: float = NEVER
    receipts: list[Receipt] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.client}'s take at {self.start:.4f}"


@dataclass
class History:
    """A whole run, which ends with every queue drained. Calls are listed in the order made.

    At `calm_from` nothing is leased, and from then on every lease is seen and none is lost. Before
    it, a message that a take passed over may have been under a lease that nobody saw.
    """

    writes: list[Write] = field(default_factory=list)
    takes: list[Take] = field(default_factory=list)
    calm_from: float = NEVER
