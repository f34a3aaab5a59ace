"""Copying batches from other nodes, as the master orders."""

from dataclasses import dataclass

from blizzard.actors.node.batch_store import BatchStore
from blizzard.actors.node.cluster_link import ClusterLink
from blizzard.actors.runtime.contract import Outbox, Peer
from blizzard.wire.batch import is_intact
from blizzard.wire.messages import Copied, Fetch, Fetched, MakeCopies

_TIMEOUT_SECONDS = 1.5


@dataclass(slots=True)
class _Wanted:
    generation: int
    untried: list[str]
    address: str = ""
    asked: float = 0.0


class Copier:
    def __init__(self, batch_store: BatchStore, link: ClusterLink, outbox: Outbox) -> None:
        self._batch_store = batch_store
        self._link = link
        self._outbox = outbox
        self._wanted: dict[int, _Wanted] = {}
        self._heard: dict[Peer, float] = {}
        self._results: list[tuple[int, int, bool]] = []

    def on_order(self, order: MakeCopies, now: float) -> None:
        # The generation is the master's log index, so no earlier delete can touch the new copy.
        generation = order.stamp.index
        for batch, sources in order.batches:
            earlier = self._wanted.get(batch)
            if earlier is not None and earlier.generation >= generation:
                continue
            wanted = self._wanted[batch] = _Wanted(generation, list(sources))
            held = self._batch_store.get(batch)
            if held is not None:
                self._finish(batch, self._batch_store.put(batch, held, generation))
            else:
                self._try_next(batch, wanted, now)

    def on_fetched(self, peer: Peer, fetched: Fetched, block: bytes, now: float) -> None:
        wanted = self._wanted.get(fetched.batch)
        if wanted is None:
            return
        self._heard[peer] = now
        # Checked here too, so that damage never spreads.
        if is_intact(fetched.batch, block):
            self._finish(
                fetched.batch, self._batch_store.put(fetched.batch, block, wanted.generation)
            )
        elif peer == wanted.address:
            self._try_next(fetched.batch, wanted, now)

    def on_tick(self, now: float) -> None:
        for batch, wanted in list(self._wanted.items()):
            quiet = now - max(wanted.asked, self._heard.get(wanted.address, wanted.asked))
            if quiet > _TIMEOUT_SECONDS or now - wanted.asked > 4 * _TIMEOUT_SECONDS:
                self._try_next(batch, wanted, now)
        if not self._wanted:
            self._heard.clear()

    def report(self) -> None:
        if self._results:
            self._link.tell_master(Copied(self._link.id, tuple(self._results)))
            self._results = []

    def _try_next(self, batch: int, wanted: _Wanted, now: float) -> None:
        while wanted.untried:
            source = wanted.untried.pop(0)
            contact = self._link.roster.get(source)
            if contact is not None:
                wanted.address, wanted.asked = contact.address, now
                self._outbox.send(contact.address, Fetch(batch, source))
                return
        self._finish(batch, False)

    def _finish(self, batch: int, stored: bool) -> None:
        self._results.append((batch, self._wanted.pop(batch).generation, stored))
