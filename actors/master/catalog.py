"""Which nodes hold each live batch."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from blizzard.actors.runtime.pages import PagedMap, PagePool
from blizzard.wire.values import Entry, Value


class Shard(Struct):
    """The batches of one queue that lie on one set of nodes. Health is judged a shard at a time."""

    queue: int
    nodes: tuple[str, ...]
    copies_wanted: int
    messages: int = 0
    size: int = 0
    sharers: tuple[int, ...] = ()
    """Other queues that some of their messages have moved to. They can outlast `queue`."""

    @property
    def key(self) -> tuple[int, tuple[int, ...], tuple[str, ...]]:
        return self.queue, self.sharers, self.nodes


class Listing(Value, frozen=True):
    """`live` counts the batch's unfinished messages, in whichever queues they now are."""

    shard: int
    size: int
    payload: int
    count: int
    live: int
    placed_at: int
    """The log index at which its nodes last changed."""

    def share(self, offset: int, count: int) -> int:
        """The bytes that some messages count for. Shares always add up to the payload."""
        return self.payload * (offset + count) // self.count - self.payload * offset // self.count


class Catalog:
    def __init__(self, pool: PagePool, shards: dict[int, Shard]) -> None:
        self.batches = PagedMap(pool, "batches", int, Listing)
        self.shards = shards
        self._numbers = {shard.key: number for number, shard in shards.items()}
        self._last_number = max(shards, default=0)
        self.unwanted: dict[str, list[int]] = {}
        """For each node, the batches that it should now be told to delete."""

    def nodes(self, listing: Listing) -> tuple[str, ...]:
        return self.shards[listing.shard].nodes

    def bytes_by_node(self) -> Counter[str]:
        held: Counter[str] = Counter()
        for shard in self.shards.values():
            for node in shard.nodes:
                held[node] += shard.size
        return held

    def add(self, entry: Entry, queue: int, copies_wanted: int, index: int) -> None:
        number = self._enter(queue, (), entry.nodes, copies_wanted, entry.count, entry.size)
        self.batches.put(
            entry.batch, Listing(number, entry.size, entry.payload, entry.count, entry.count, index)
        )

    def move(self, batch: int, nodes: tuple[str, ...], index: int) -> None:
        listing = self.batches[batch]
        old = self.shards[listing.shard]
        number = self._enter(
            old.queue, old.sharers, nodes, old.copies_wanted, listing.live, listing.size
        )
        self._leave(listing.shard, listing.live, listing.size)
        self.batches.put(batch, replace(listing, shard=number, placed_at=index))
        for node in old.nodes:
            if node not in nodes:
                self.unwanted.setdefault(node, []).append(batch)

    def share(self, batch: int, queue: int, copies_wanted: int) -> None:
        """From now on the batch is kept well enough for that queue too."""
        listing = self.batches[batch]
        old = self.shards[listing.shard]
        if queue != old.queue and queue not in old.sharers:
            sharers = tuple(sorted((*old.sharers, queue)))
            copies = max(old.copies_wanted, copies_wanted)
            number = self._enter(old.queue, sharers, old.nodes, copies, listing.live, listing.size)
            self._leave(listing.shard, listing.live, listing.size)
            self.batches.put(batch, replace(listing, shard=number))

    def finish(self, batch: int, offset: int, count: int) -> int:
        """Count messages as finished, and return their share of bytes."""
        listing = self.batches[batch]
        if count < listing.live:
            self.batches.put(batch, replace(listing, live=listing.live - count))
            self._leave(listing.shard, count, 0)
        else:
            self.batches.pop(batch)
            for node in self.nodes(listing):
                self.unwanted.setdefault(node, []).append(batch)
            self._leave(listing.shard, count, listing.size)
        return listing.share(offset, count)

    def _enter(
        self,
        queue: int,
        sharers: tuple[int, ...],
        nodes: tuple[str, ...],
        copies_wanted: int,
        messages: int,
        size: int,
    ) -> int:
        nodes = tuple(sorted(nodes))
        key = queue, sharers, nodes
        if key not in self._numbers:
            self._last_number += 1
            self._numbers[key] = self._last_number
            self.shards[self._last_number] = Shard(queue, nodes, copies_wanted, sharers=sharers)
        number = self._numbers[key]
        self.shards[number].messages += messages
        self.shards[number].size += size
        return number

    def _leave(self, number: int, messages: int, size: int) -> None:
        shard = self.shards[number]
        shard.messages -= messages
        shard.size -= size
        if not shard.messages:
            del self.shards[number], self._numbers[shard.key]
