"""What an actor's logic sees of the world: events in, effects out.

The logic reads no clock and opens no socket, and its disk and randomness are handed to it. So it
runs unchanged in the shell and in the simulator.
"""

from collections.abc import Callable
from typing import Protocol

from msgspec import Struct

from blizzard.actors.runtime.quota import ClientId
from blizzard.wire.messages import Message
from blizzard.wire.permits import Permit

Peer = bytes | str
"""The routing id of someone who dialled this actor, or an address that this actor dials."""


class Event(Struct):
    pass


class Received(Event):
    peer: Peer
    message: Message
    payload: bytes = b""
    permit: Permit | None = None
    """None if the cluster has no keys, or if this actor dialled the sender, a server."""

    @property
    def client(self) -> ClientId:
        return self.peer if self.permit is None else self.permit.tag


class Rejected(Event):
    """A server that this actor dialled will not talk to it. The next send dials afresh."""

    address: str
    reason: str


class Undeliverable(Event):
    """A send found that the peer, who had dialled this actor, is not connected."""

    peer: Peer
    message: Message


class Tick(Event):
    """Time has passed. It is also the first event that an actor gets."""

    wall: float = 0.0
    """The time of day, in seconds since the epoch, which may jump. Only schedules follow it."""


class Drained(Event):
    """The turn has no more input, so whatever was being gathered should go out now."""


class Finished(Event):
    """The `Offload` with this name has run."""

    name: str
    error: OSError | None = None
    result: object = None


class Effect(Struct):
    pass


class Send(Effect):
    """May be lost. Unless `early`, it leaves only after the turn's sync."""

    peer: Peer
    message: Message
    payload: bytes = b""
    early: bool = False


class Publish(Effect):
    """May be lost, and leaves before the turn's sync."""

    topic: bytes
    message: Message
    payload: bytes = b""


class Subscribe(Effect):
    address: str
    topic: bytes


class Hangup(Effect):
    """Close the connection or subscription to an address. The next send to it dials afresh."""

    address: str


class Offload(Effect):
    """Run slow work off the loop. `work` must share no mutable state with the actor."""

    name: str
    work: Callable[[], object]


class Notify(Effect):
    """Hand something to the program that embeds the actor."""

    callback: Callable[[], None]


class Stop(Effect):
    """The actor's work is over for good."""


class Actor(Protocol):
    def handle(self, event: Event, now: float) -> list[Effect]:
        """`now` is in seconds on a monotonic clock."""

    def sync(self) -> None:
        """Make everything written so far durable."""

    def tick_interval(self) -> float:
        """How long the actor can go without a `Tick`, as things stand."""


class Outbox:
    """Where the parts of one actor put their effects while it handles an event."""

    def __init__(self) -> None:
        self._effects: list[Effect] = []

    def add(self, effect: Effect) -> None:
        self._effects.append(effect)

    def send(self, peer: Peer, message: Message, payload: bytes = b"") -> None:
        self._effects.append(Send(peer, message, payload))

    def take(self) -> list[Effect]:
        effects = self._effects
        self._effects = []
        return effects
