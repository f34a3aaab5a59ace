"""The node's logic: routes each event to the part whose job it is."""

from random import Random

import structlog

from blizzard.actors.node.membership import Membership
from blizzard.actors.node.replication import Replication
from blizzard.actors.node.shelf import Shelf
from blizzard.actors.runtime.contract import Effect, Event, Finished, Outbox, Received, Tick
from blizzard.actors.runtime.storage import Volume
from blizzard.wire.messages import (
    Contact,
    Delete,
    Fetch,
    Fetched,
    Order,
    Replicate,
    Replicated,
    Store,
    Welcome,
)

_BUSY_TICK_SECONDS = 0.05

logger = structlog.get_logger()


class Node:
    def __init__(
        self, volume: Volume, masters: list[str], contact: Contact, zone: str, random: Random
    ) -> None:
        self._outbox = outbox = Outbox()
        self.shelf = Shelf(volume)
        self._membership = Membership(volume, self.shelf, outbox, masters, contact, zone, random)
        self._replication = Replication(self.shelf, self._membership, outbox)

    def handle(self, event: Event, now: float) -> list[Effect]:
        match event:
            case Received():
                self._route(event, now)
            case Tick():
                self._membership.on_tick(now)
                self._replication.on_tick(now)
                self.shelf.tend(now, self._outbox)
            case Finished():
                self.shelf.storage.on_finished(event, now)
        return self._outbox.take()

    def sync(self) -> None:
        self.shelf.storage.log.sync()

    def tick_interval(self) -> float:
        interval = self._membership.interval
        return min(interval, _BUSY_TICK_SECONDS) if self._replication.busy else interval

    def _route(self, event: Received, now: float) -> None:
        match message := event.message:
            case Store():
                self._replication.on_store(event.peer, message, event.payload, now)
            case Replicate():
                self._replication.on_replicate(message, event.payload)
            case Replicated():
                self._replication.on_replicated(message, now)
            case Fetch():
                block = (
                    self.shelf.get(message.batch) if message.node == self._membership.id else b""
                )
                self._outbox.send(event.peer, Fetched(message.batch), block or b"")
            # Only a master that this node dialled may speak as one.
            case Welcome() if isinstance(event.peer, str):
                self._membership.on_welcome(message)
            case Order() if isinstance(event.peer, str):
                if self._membership.obeys(message):
                    self._obey(message)
            case _:
                logger.warning("unexpected message dropped", kind=type(message).__name__)

    def _obey(self, order: Order) -> None:
        match order:
            case Delete():
                self.shelf.drop(order.batches)
