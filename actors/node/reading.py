"""Answering fetches, within a bound on what one turn reads."""

from blizzard.actors.node.access import Access
from blizzard.actors.node.batch_store import BatchStore
from blizzard.actors.node.deferred import Deferred
from blizzard.actors.node.topic_readers import Ruling
from blizzard.actors.runtime.contract import Outbox, Received
from blizzard.wire.batch import queue_of
from blizzard.wire.limits import KIB, MIB
from blizzard.wire.messages import Fetch, Fetched, FetchedMany, FetchedParts, FetchMany, FetchParts
from blizzard.wire.pieces import WHOLE_BYTES_MAX

_BYTES_A_TURN = 16 * MIB
# What reading costs apart from the bytes, so that small batches are bounded in number.
_OVERHEAD_BYTES = 4 * KIB
# A larger batch goes in a frame of its own, which saves copying it.
_SMALL_BYTES_MAX = 16 * KIB
_PARTS_BYTES_MAX = 8 * MIB
# With room for all that a record holds besides the messages.
_UNCUT_RECORD_BYTES_MAX = WHOLE_BYTES_MAX + 4 * KIB


class Reading:
    def __init__(self, node: str, batch_store: BatchStore, access: Access, outbox: Outbox) -> None:
        self._node = node
        self._batch_store = batch_store
        self._access = access
        self._outbox = outbox
        self._bytes_read = 0
        self.deferred = Deferred()
        self.unchecked = Deferred()
        """Fetches that wait for the master to say whether their key may read a topic."""

    def end_turn(self) -> None:
        self._bytes_read = 0

    def on_fetch(self, event: Received, fetch: Fetch | FetchMany, since: float) -> None:
        batches = fetch.batches if isinstance(fetch, FetchMany) else (fetch.batch,)
        small = []
        for done, batch in enumerate(batches):
            if self._bytes_read >= _BYTES_A_TURN:
                self.deferred.add(_rest(event, fetch, done), since)
                break
            block = (self._batch_store.get(batch) if fetch.node == self._node else None) or b""
            self._bytes_read += len(block) + _OVERHEAD_BYTES
            if block and (ruling := self._access.ruling(event, batch, block)) is not Ruling.ALLOWED:
                if ruling is Ruling.ASKED:
                    self.unchecked.add(_rest(event, fetch, done), since)
                    break
                if ruling is Ruling.REFUSED:
                    continue
                block = b""
            if isinstance(fetch, FetchMany) and len(block) <= _SMALL_BYTES_MAX:
                small.append((batch, block))
            else:
                self._outbox.send(event.peer, Fetched(batch), block)
        if small:
            self._outbox.send(event.peer, FetchedMany(tuple(small)))

    def on_fetch_parts(self, event: Received, fetch: FetchParts, since: float) -> None:
        """Whatever is amiss with a batch, it is left out: the client's `Fetch` then finds why."""
        if self._bytes_read >= _BYTES_A_TURN:
            self.deferred.add(event, since)
            return
        wanted: dict[int, list[tuple[int, int]]] = {}
        for batch, offset, count in fetch.ranges if fetch.node == self._node else ():
            wanted.setdefault(batch, []).append((offset, count))
        cut, small, limit = [], [], self._bytes_read + _PARTS_BYTES_MAX
        for batch, ranges in wanted.items():
            copy = self._batch_store.index.get(batch)
            self._bytes_read += _OVERHEAD_BYTES
            if copy is None or self._bytes_read >= limit:
                continue
            if copy.length <= _UNCUT_RECORD_BYTES_MAX:
                self._bytes_read += copy.length
                block = self._batch_store.get(batch)
                if block and self._access.may_read(event, queue_of(block)):
                    small.append((batch, block))
            elif found := self._batch_store.pieces(batch, copy, ranges):
                queue, pieces = found
                self._bytes_read += sum(len(each.bodies) + len(each.options) for each in pieces)
                if self._access.may_read(event, queue):
                    cut.append((batch, queue, pieces))
        self._outbox.send(event.peer, FetchedParts(fetch.number, tuple(cut), tuple(small)))


def _rest(event: Received, fetch: Fetch | FetchMany, done: int) -> Received:
    rest = FetchMany(fetch.batches[done:], fetch.node) if isinstance(fetch, FetchMany) else fetch
    return Received(event.peer, rest, b"", event.permit)
