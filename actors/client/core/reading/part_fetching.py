"""Reading only some messages of a batch, from one node. What that fails to get is fetched whole."""

from collections.abc import Callable
from dataclasses import dataclass

from blizzard.actors.client.core.reading.fetching import TIMEOUT_SECONDS, Fetching
from blizzard.actors.client.core.suspects import Suspects
from blizzard.actors.runtime.contract import Outbox
from blizzard.wire.batch import Batch, decode_batch, decode_part
from blizzard.wire.errors import MalformedFrame
from blizzard.wire.messages import FetchedParts, FetchParts

Ranges = list[tuple[int, int]]
"""Messages of one batch, each range an offset and a count."""
Parts = dict[tuple[int, int, int], Batch]
"""Just the messages of each range, by batch id, offset and count."""
PartReader = Callable[[Parts, list[int], float], None]
"""Gets the parts that were read, the batches that were not, and the time."""


@dataclass(slots=True)
class _PartFetch:
    wanted: dict[int, Ranges]
    node: str
    address: str
    sent: float
    reader: PartReader


class PartFetching:
    def __init__(self, fetching: Fetching, suspects: Suspects, outbox: Outbox) -> None:
        self._fetching = fetching
        self._suspects = suspects
        self._outbox = outbox
        self._fetches: dict[int, _PartFetch] = {}
        self._number = 0

    @property
    def busy(self) -> bool:
        return bool(self._fetches)

    def fetch(
        self, wanted: dict[int, Ranges], addresses: dict[str, str], reader: PartReader, now: float
    ) -> None:
        self._number += 1
        node, address = self._fetching.rank(self._number, addresses, now)[0]
        self._fetches[self._number] = _PartFetch(wanted, node, address, now, reader)
        ranges = tuple((batch, *each) for batch in wanted for each in wanted[batch])
        self._outbox.send(address, FetchParts(self._number, node, ranges))

    def on_fetched(self, fetched: FetchedParts, now: float) -> None:
        fetch = self._fetches.pop(fetched.number, None)
        if fetch is None:
            return
        parts: Parts = {}
        try:
            for batch_id, queue, pieces in fetched.pieces:
                for offset, count in fetch.wanted.get(batch_id, ()):
                    part = decode_part(batch_id, queue, pieces, offset, count)
                    parts[batch_id, offset, count] = part
            for batch_id, block in fetched.small:
                batch = decode_batch(batch_id, block)
                if len(batch.bodies) > 1:
                    self._fetching.cache.add(batch_id, batch, len(block))
                for offset, count in fetch.wanted.get(batch_id, ()):
                    parts[batch_id, offset, count] = batch.part(offset, count)
        except MalformedFrame:
            self._suspects.accuse((fetch.node,), now)
            parts = {}
        read = {batch_id for batch_id, _, _ in parts}
        fetch.reader(parts, [each for each in fetch.wanted if each not in read], now)

    def on_denied(self, address: str, now: float) -> None:
        for number in [each for each, fetch in self._fetches.items() if fetch.address == address]:
            self._give_up(number, now)

    def on_tick(self, now: float) -> None:
        for number, fetch in list(self._fetches.items()):
            if self._suspects.is_overdue(fetch.address, fetch.sent, TIMEOUT_SECONDS, now):
                self._suspects.accuse((fetch.node,), now)
                self._give_up(number, now)

    def _give_up(self, number: int, now: float) -> None:
        fetch = self._fetches.pop(number)
        fetch.reader({}, list(fetch.wanted), now)
