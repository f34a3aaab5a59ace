"""Reading batches from whichever node has a good copy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from blizzard.actors.client.core.reading.cache import BatchCache
from blizzard.actors.client.core.reading.thrift import Thrift
from blizzard.actors.client.core.requests import Requests
from blizzard.actors.client.core.suspects import Suspects
from blizzard.actors.runtime.contract import Outbox, Peer
from blizzard.wire.batch import Batch, decode_batch
from blizzard.wire.errors import MalformedFrame
from blizzard.wire.messages import Denied, Fetch, FetchMany, Locate, Located, Reply
from blizzard.wire.versions import SMALL_MESSAGES

TIMEOUT_SECONDS = 0.5
_TIMEOUT_SECONDS_MAX = 8.0
_RETRY_SECONDS = 0.1

Reader = Callable[[int, Batch | None, float], None]
"""Gets a batch's id, the batch or None if it no longer exists, and the time."""


@dataclass(slots=True, eq=False)
class _Fetch:
    """Batches that lie on the same nodes. One that goes wrong is split off into its own."""

    batches: dict[int, None]
    untried: list[tuple[str, str]]
    source: tuple[str, str] | None = None
    sent: float = 0.0
    timeout: float = TIMEOUT_SECONDS
    request: int = 0


class Fetching:
    def __init__(self, requests: Requests, suspects: Suspects, outbox: Outbox) -> None:
        self._requests = requests
        self._suspects = suspects
        self._outbox = outbox
        self._fetches: dict[int, _Fetch] = {}
        self._readers: dict[int, list[Reader]] = {}
        self.cache = BatchCache()
        self.thrift = Thrift()

    @property
    def busy(self) -> bool:
        return bool(self._fetches)

    def is_under_way(self, batch: int) -> bool:
        return batch in self._fetches

    def fetch(
        self, batches: Sequence[int], addresses: dict[str, str], reader: Reader, now: float
    ) -> None:
        for batch in batches:
            self._readers.setdefault(batch, []).append(reader)
        self._begin([batch for batch in batches if batch not in self._fetches], addresses, now)

    def read_ahead(self, batches: Sequence[int], addresses: dict[str, str], now: float) -> None:
        """Fetch into the cache, but give up if no listed node has them and nobody has asked."""
        new = [each for each in batches if each not in self._fetches and each not in self.cache]
        self._begin(new, addresses, now)

    def rank(self, batch: int, addresses: dict[str, str], now: float) -> list[tuple[str, str]]:
        """Reads are spread over the copies, with suspects last."""
        sources = list(addresses.items())
        first = batch % max(1, len(sources))
        sources = sources[first:] + sources[:first]
        if suspects := self._suspects.current(now):
            sources.sort(key=lambda each: each[0] in suspects)
        return sources

    def cancel(self, batch: int, reader: Reader) -> None:
        readers = self._readers.get(batch)
        if readers is not None and reader in readers:
            readers.remove(reader)
            if not readers:
                self._end(batch)

    def on_fetched(self, peer: Peer, batch_id: int, block: bytes, now: float) -> None:
        fetch = self._fetches.get(batch_id)
        if fetch is None:
            return
        try:
            batch = decode_batch(batch_id, block)
        except MalformedFrame:
            if fetch.source is not None and fetch.source[1] == peer:
                self._try_next(self._split_off(batch_id), now)
            return
        readers = self._end(batch_id, len(block), len(batch.bodies))
        if not readers or len(batch.bodies) > 1:
            self.cache.add(batch_id, batch, len(block))
        for reader in readers:
            reader(batch_id, batch, now)

    def on_denied(self, address: str, denied: Denied, now: float) -> list[int]:
        """Returns the batches that no other node is left to ask for."""
        hopeless = []
        for batch, fetch in list(self._fetches.items()):
            if fetch.source and fetch.source[1] == address and denied.batch in (0, batch):
                if not fetch.untried:
                    hopeless.append(batch)
                self._try_next(self._split_off(batch), now)
        return hopeless

    def on_tick(self, now: float) -> None:
        self.cache.on_tick(now)
        for fetch in dict.fromkeys(self._fetches.values()):
            if fetch.source is not None:
                node, address = fetch.source
                if self._suspects.is_overdue(address, fetch.sent, fetch.timeout, now):
                    self._suspects.accuse((node,), now)
                    fetch.timeout = min(1.5 * fetch.timeout, _TIMEOUT_SECONDS_MAX)
                    self._try_next(fetch, now)
                continue
            for batch in list(fetch.batches):
                if batch not in self._readers:
                    self._end(batch)
                elif not fetch.request and now - fetch.sent >= _RETRY_SECONDS:
                    self._locate(batch, self._split_off(batch), now)

    def _begin(self, batches: list[int], addresses: dict[str, str], now: float) -> None:
        if batches:
            fetch = _Fetch(dict.fromkeys(batches), self.rank(batches[0], addresses, now))
            self._fetches |= dict.fromkeys(batches, fetch)
            self._try_next(fetch, now)

    def _split_off(self, batch: int) -> _Fetch:
        shared = self._fetches[batch]
        if len(shared.batches) > 1:
            del shared.batches[batch]
            progress = shared.source, shared.sent, shared.timeout
            self._fetches[batch] = _Fetch({batch: None}, shared.untried.copy(), *progress)
        return self._fetches[batch]

    def _try_next(self, fetch: _Fetch, now: float) -> None:
        fetch.source, fetch.sent = fetch.untried.pop(0) if fetch.untried else None, now
        if fetch.source is None:
            return
        node, address = fetch.source
        if len(fetch.batches) > 1 and self._requests.supports(SMALL_MESSAGES):
            self._outbox.send(address, FetchMany(tuple(fetch.batches), node))
        else:
            for batch in fetch.batches:
                self._outbox.send(address, Fetch(batch, node))

    def _locate(self, batch: int, fetch: _Fetch, now: float) -> None:
        def on_reply(reply: Reply, now: float) -> None:
            self._requests.done(fetch.request)
            fetch.request = 0
            if isinstance(reply, Located) and reply.addresses is None:
                for reader in self._end(batch):
                    reader(batch, None, now)
            elif isinstance(reply, Located) and reply.addresses is not None:
                fetch.untried = self.rank(batch, reply.addresses, now)
                self._try_next(fetch, now)

        fetch.request = self._requests.ask(lambda id, _: Locate(id, batch), on_reply, now)

    def _end(self, batch: int, size: int = 0, messages: int = 0) -> Sequence[Reader]:
        """Returns those that were waiting for it."""
        fetch = self._fetches.pop(batch)
        del fetch.batches[batch]
        self.thrift.on_ended(batch, size, messages)
        if fetch.request:
            self._requests.done(fetch.request)
        return self._readers.pop(batch, ())
