"""The node's logic: routes each event to the part whose job it is."""

from itertools import islice, takewhile
from random import Random

import structlog

from blizzard.actors.node.access import Access
from blizzard.actors.node.batch_store import BatchStore
from blizzard.actors.node.cluster_link import ClusterLink
from blizzard.actors.node.copier import Copier
from blizzard.actors.node.deferred import Deferred
from blizzard.actors.node.reading import Reading
from blizzard.actors.node.replication import Replication
from blizzard.actors.node.topic_readers import TopicReaders
from blizzard.actors.node.upkeep import Compaction, Scrub
from blizzard.actors.runtime.contract import (
    Drained,
    Effect,
    Event,
    Finished,
    Outbox,
    Received,
    Rejected,
    Tick,
)
from blizzard.actors.runtime.storage.volume import Volume
from blizzard.wire.batch import is_intact
from blizzard.wire.limits import INVENTORY_BATCHES_MAX
from blizzard.wire.messages import (
    Contact,
    Delete,
    Denied,
    Dismiss,
    Echo,
    Echoed,
    Fetch,
    Fetched,
    FetchMany,
    FetchParts,
    Holdings,
    Keep,
    Kept,
    LeaderAt,
    ListHoldings,
    MakeCopies,
    Order,
    ReaderChecked,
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
        self.batch_store = BatchStore(volume)
        self._link = ClusterLink(volume, self.batch_store, outbox, masters, contact, zone, random)
        self._replication = Replication(self.batch_store, self._link, outbox)
        self._copier = Copier(self.batch_store, self._link, outbox)
        self._scrub = Scrub(self.batch_store, volume.tuning)
        self._compaction = Compaction(self.batch_store, volume.tuning)
        self._readers = TopicReaders(self._link)
        self._access = Access(outbox, self._readers)
        self._unvouched = Deferred()
        self._reading = Reading(volume.identity.id, self.batch_store, self._access, outbox)
        self._asked_master = False

    def handle(self, event: Event, now: float) -> list[Effect]:
        # In order of frequency, and not a `match`, whose class patterns cost more.
        if type(event) is Received:
            if type(keep := event.message) is Keep and type(event.peer) is str:
                self._on_order(keep, now)
            else:
                self._route(event, now, now)
        elif type(event) is Drained:
            self._copier.report()
            self._reading.end_turn()
            self._asked_master = False
        elif type(event) is Tick:
            self._resume(self._reading.deferred, now)
            self._readers.on_tick(now)
            self._link.on_tick(now)
            self._replication.on_tick(now)
            self._copier.on_tick(now)
            self._scrub.on_tick(now)
            self._compaction.on_tick(now)
            self.batch_store.tend(now, self._outbox)
        elif type(event) is Finished:
            self.batch_store.storage.on_finished(event, now)
        elif type(event) is Rejected:
            self._access.on_rejected(event.address, event.reason)
        return self._outbox.take()

    def sync(self) -> None:
        self.batch_store.storage.log.sync()

    def tick_interval(self) -> float:
        interval = 0.0 if self._reading.deferred else self._link.interval
        busy = self._replication.busy or self._compaction.busy
        return min(interval, _BUSY_TICK_SECONDS) if busy else interval

    def _route(self, event: Received, now: float, since: float) -> None:
        match message := event.message:
            # Only a master that this node dialled may speak as one.
            case Order() if isinstance(event.peer, str):
                self._on_order(message, now)
            # Store a batch only once a master has confirmed the stamp at which its id was reserved.
            # The node can then never obey a master that was restored from before that point.
            case Store() | Replicate() if not self._link.has_seen(message.stamp):
                self._unvouched.add(event, since)
                if since == now and not self._asked_master:
                    self._asked_master = True
                    self._link.beat()
            case Store():
                if self._access.allows_store(event, message, self._link.cluster):
                    self._replication.on_store(event, message, now)
            case Replicate():
                self._replication.on_replicate(message, event.payload)
            case Replicated():
                self._replication.on_replicated(message, now)
            case Fetch() | FetchMany():
                self._reading.on_fetch(event, message, since)
            case FetchParts():
                self._reading.on_fetch_parts(event, message, since)
            case Fetched():
                self._copier.on_fetched(event.peer, message, event.payload, now)
            case Welcome() if isinstance(event.peer, str):
                self._access.on_welcome()
                self._link.on_welcome(event.peer, message)
                self._resume(self._unvouched, now)
            case LeaderAt() if isinstance(event.peer, str):
                self._link.masters.learn(message.address)
            case Denied() if isinstance(event.peer, str):
                self._access.on_rejected(event.peer, message.text)
            case _:
                logger.warning("unexpected message dropped", kind=type(message).__name__)

    def _resume(self, deferred: Deferred, now: float) -> None:
        for since, event in deferred.take(now):
            self._route(event, now, since)

    def _on_order(self, order: Order, now: float) -> None:
        if not self._link.obeys(order):
            return
        match order:
            case Keep():
                self._link.tell_master(self._keep(order))
            case Delete():
                self.batch_store.drop(order.batches, order.stamp.index)
            case MakeCopies():
                self._copier.on_order(order, now)
            case ListHoldings():
                self._link.tell_master(self._holdings(order))
            case Echo():
                self._link.tell_master(Echoed(order.node, order.round))
            case ReaderChecked():
                self._readers.on_checked(order, now)
                self._resume(self._reading.unchecked, now)
            case Dismiss():
                self._link.leave()
        if self._unvouched:
            self._resume(self._unvouched, now)

    def _keep(self, order: Keep) -> Kept:
        kept, refused, is_full = [], [], False
        for batch, block in order.batches:
            if not is_intact(batch, block):
                refused.append(batch)
            elif self.batch_store.put(batch, block):
                kept.append(batch)
            elif self.batch_store.squeeze_in(batch, block):
                kept.append(batch)
                is_full = True
            else:
                refused.append(batch)
        if is_full:
            # At once, so that the master refuses the next writes before it logs them.
            self._link.beat()
        return Kept(order.node, tuple(kept), tuple(refused))

    def _holdings(self, order: ListHoldings) -> Holdings:
        held = (batch for batch, _ in self.batch_store.index.items(order.start))
        batches = tuple(islice(takewhile(order.end.__gt__, held), INVENTORY_BATCHES_MAX))
        end = batches[-1] + 1 if len(batches) == INVENTORY_BATCHES_MAX else order.end
        return Holdings(order.node, order.token, end, batches)
