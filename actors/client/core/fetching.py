"""Reading batches from whichever node has a good copy."""

from collections.abc import Callable
from dataclasses import dataclass, field

from blizzard.actors.client.core.requests import Requests
from blizzard.actors.client.core.suspects import Suspects
from blizzard.actors.runtime.contract import Outbox, Peer
from blizzard.wire.batch import Batch, decode_batch
from blizzard.wire.errors import MalformedFrame
from blizzard.wire.limits import BATCH_BYTES_TARGET, MIB
from blizzard.wire.messages import Denied, Fetch, Fetched, Locate, Located, Reply

_TIMEOUT_SECONDS = 0.5
_TIMEOUT_SECONDS_MAX = 8.0
_RETRY_SECONDS = 0.1
_CACHED_BATCHES_MAX = 32

Reader = Callable[[int, Batch | None, float], None]
"""Gets a batch's id, the batch or None if it no longer exists, and the time."""


@dataclass(slots=True)
class _Fetch:
    untried: list[tuple[str, str]]
    readers: list[Reader] = field(default_factory=list)
    source: tuple[str, str] | None = None
    sent: float = 0.0
    timeout: float = _TIMEOUT_SECONDS
    request: int = 0


class Fetching:
    def __init__(self, requests: Requests, suspects: Suspects, outbox: Outbox) -> None:
        self._requests = requests
        self._suspects = suspects
        self._outbox = outbox
        self._fetches: dict[int, _Fetch] = {}
        # One-at-a-time consumers would otherwise fetch a batch once for each of its messages.
        self.cache: dict[int, Batch] = {}

    @property
    def busy(self) -> bool:
        return bool(self._fetches)

    def fetch(self, batch: int, addresses: dict[str, str], reader: Reader, now: float) -> None:
        self._begin(batch, addresses, now).readers.append(reader)

    def read_ahead(self, batch: int, addresses: dict[str, str], now: float) -> None:
        """Fetch into the cache, but give up if no listed node has it and nobody has asked."""
        if batch not in self.cache:
            self._begin(batch, addresses, now)

    def cancel(self, batch: int, reader: Reader) -> None:
        fetch = self._fetches.get(batch)
        if fetch is not None and reader in fetch.readers:
            fetch.readers.remove(reader)
            if not fetch.readers:
                self._requests.done(self._fetches.pop(batch).request)

    def on_fetched(self, peer: Peer, fetched: Fetched, block: bytes, now: float) -> None:
        fetch = self._fetches.get(fetched.batch)
        if fetch is None:
            return
        try:
            batch = decode_batch(fetched.batch, block)
        except MalformedFrame:
            if fetch.source is not None and fetch.source[1] == peer:
                self._try_next(fetched.batch, now)
            return
        if len(batch.bodies) > 1 and len(block) < BATCH_BYTES_TARGET + MIB:
            self.cache[fetched.batch] = batch
            if len(self.cache) > _CACHED_BATCHES_MAX:
                del self.cache[next(iter(self.cache))]
        self._finish(fetched.batch, batch, now)

    def on_denied(self, address: str, denied: Denied, now: float) -> list[int]:
        """Returns the batches that no other node is left to ask for."""
        hopeless = []
        for batch, fetch in self._fetches.items():
            if fetch.source and fetch.source[1] == address and denied.batch in (0, batch):
                if not fetch.untried:
                    hopeless.append(batch)
                self._try_next(batch, now)
        return hopeless

    def on_tick(self, now: float) -> None:
        for batch, fetch in list(self._fetches.items()):
            if fetch.source is not None:
                node, address = fetch.source
                if self._suspects.is_overdue(address, fetch.sent, fetch.timeout, now):
                    self._suspects.accuse((node,), now)
                    fetch.timeout = min(1.5 * fetch.timeout, _TIMEOUT_SECONDS_MAX)
                    self._try_next(batch, now)
            elif not fetch.readers:
                del self._fetches[batch]
            elif not fetch.request and now - fetch.sent >= _RETRY_SECONDS:
                self._locate(batch, fetch, now)

    def _begin(self, batch: int, addresses: dict[str, str], now: float) -> _Fetch:
        if batch not in self._fetches:
            self._fetches[batch] = _Fetch(self._rank(batch, addresses, now))
            self._try_next(batch, now)
        return self._fetches[batch]

    def _rank(self, batch: int, addresses: dict[str, str], now: float) -> list[tuple[str, str]]:
        """Reads are spread over the copies, with suspects last."""
        sources = list(addresses.items())
        first = batch % max(1, len(sources))
        suspects = self._suspects.current(now)
        return sorted(sources[first:] + sources[:first], key=lambda each: each[0] in suspects)

    def _try_next(self, batch: int, now: float) -> None:
        fetch = self._fetches[batch]
        fetch.source, fetch.sent = fetch.untried.pop(0) if fetch.untried else None, now
        if fetch.source is not None:
            self._outbox.send(fetch.source[1], Fetch(batch, fetch.source[0]))

    def _locate(self, batch: int, fetch: _Fetch, now: float) -> None:
        def on_reply(reply: Reply, now: float) -> None:
            self._requests.done(fetch.request)
            fetch.request = 0
            if isinstance(reply, Located) and reply.addresses is None:
                self._finish(batch, None, now)
            elif isinstance(reply, Located) and reply.addresses is not None:
                fetch.untried = self._rank(batch, reply.addresses, now)
                self._try_next(batch, now)

        fetch.request = self._requests.ask(lambda id, _: Locate(id, batch), on_reply, now)

    def _finish(self, batch_id: int, batch: Batch | None, now: float) -> None:
        fetch = self._fetches.pop(batch_id)
        self._requests.done(fetch.request)
        for reader in fetch.readers:
            reader(batch_id, batch, now)
