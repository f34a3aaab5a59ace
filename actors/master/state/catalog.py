"""Which nodes hold each live batch."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from blizzard.actors.runtime.storage.pages import PagedMap, PagePool
from blizzard.wire.values import Entry, IdRange, Value

LANDING = 0
"""In place of a placement group, for a batch that is still on its way to its nodes."""


class PlacementGroup(Struct):
    """The batches of one queue that lie on one set of nodes. Their health is judged together."""

    queue: int
    nodes: tuple[str, ...]
    copies_wanted: int
    messages: int = 0
    size: int = 0
    sharers: tuple[int, ...] = ()
    """Other queues that messages of these batches have moved to. Those can outlast `queue`."""

    @property
    def key(self) -> tuple[int, tuple[int, ...], tuple[str, ...]]:
        return self.queue, self.sharers, self.nodes


class Tally(Struct):
    """The placement groups of all queues that lie on one set of nodes and want as many copies."""

    nodes: tuple[str, ...]
    copies_wanted: int
    groups: dict[int, PlacementGroup]
    messages: int = 0
    size: int = 0


class BatchRow(Value, frozen=True):
    """`live` counts the batch's unfinished messages, in whichever queues, and the pins on it."""

    placement_group: int
    size: int
    payload: int
    count: int
    live: int
    placed_at: int
    """The log index at which its nodes last changed."""

    def share(self, offset: int, count: int) -> int:
        """The bytes that some messages count for. Shares always add up to the payload."""
        return self.payload * (offset + count) // self.count - self.payload * offset // self.count


class LandingBatch(Struct):
    """A batch that the master gathered, and keeps until enough nodes have synced it."""

    block: bytes
    queues: list[int]
    """The one that it was written for, then any that its messages have moved to."""
    start: int
    end: int
    """The positions that its messages got."""
    pins: list[int]
    """Batches that are kept until it lands: itself, and those whose acks enqueued its messages."""

    def has_any(self, ids: tuple[IdRange, ...]) -> bool:
        for queue, start, count in ids:
            if start < self.end and start + count > self.start and queue == self.queues[0]:
                return True
        return False


class Catalog:
    def __init__(
        self,
        pool: PagePool,
        placement_groups: dict[int, PlacementGroup],
        landing: dict[int, LandingBatch],
    ) -> None:
        self.landing = landing
        self.batches = PagedMap(pool, "batches", int, BatchRow)
        self.placement_groups = placement_groups
        self._numbers = {
            placement_group.key: number for number, placement_group in placement_groups.items()
        }
        self._last_number = max(placement_groups, default=0)
        self.tallies: dict[tuple[tuple[str, ...], int], Tally] = {}
        """Their number follows the nodes and not the queues, so a turn may walk them."""
        self._tally_of: dict[int, Tally] = {}
        for number in placement_groups:
            self._join_tally(number)

    def nodes(self, batch_row: BatchRow) -> tuple[str, ...]:
        if batch_row.placement_group == LANDING:
            return ()
        return self.placement_groups[batch_row.placement_group].nodes

    def bytes_by_node(self) -> Counter[str]:
        held: Counter[str] = Counter()
        for tally in self.tallies.values():
            for node in tally.nodes:
                held[node] += tally.size
        return held

    def want_copies(self, number: int, copies: int) -> None:
        self._quit_tally(number)
        self.placement_groups[number].copies_wanted = copies
        self._join_tally(number)

    def add(self, entry: Entry, queue: int, copies_wanted: int, index: int) -> None:
        number = self._enter(queue, (), entry.nodes, copies_wanted, entry.count, entry.size)
        self.batches.put(
            entry.batch,
            BatchRow(number, entry.size, entry.payload, entry.count, entry.count, index),
        )

    def add_landing(self, batch: int, landing: LandingBatch, count: int, payload: int) -> None:
        self.landing[batch] = landing
        # One more than its messages, for its pin on itself.
        self.batches.put(batch, BatchRow(LANDING, len(landing.block), payload, count, count + 1, 0))

    def land(self, batch: int, nodes: tuple[str, ...], copies_wanted: int, index: int) -> list[int]:
        """Returns the batches that it pinned, each of which must now be released."""
        landing, row = self.landing.pop(batch), self.batches[batch]
        queue, *sharers = landing.queues
        number = self._enter(
            queue, tuple(sorted(sharers)), nodes, copies_wanted, row.live, row.size
        )
        self.batches.put(batch, replace(row, placement_group=number, placed_at=index))
        return landing.pins

    def landing_with(self, ids: tuple[IdRange, ...]) -> list[int]:
        """The batches that hold any of these messages, and have not yet landed."""
        return [batch for batch, landing in self.landing.items() if landing.has_any(ids)]

    def retain(self, batch: int, count: int) -> None:
        """The batch stays until `finish` has been told of that many more messages."""
        batch_row = self.batches[batch]
        self.batches.put(batch, replace(batch_row, live=batch_row.live + count))
        if batch_row.placement_group != LANDING:
            self._count(batch_row.placement_group, count, 0)

    def move(self, batch: int, nodes: tuple[str, ...], index: int) -> tuple[str, ...]:
        """Returns the nodes that the batch has left."""
        batch_row = self.batches[batch]
        old = self.placement_groups[batch_row.placement_group]
        number = self._enter(
            old.queue, old.sharers, nodes, old.copies_wanted, batch_row.live, batch_row.size
        )
        self._leave(batch_row.placement_group, batch_row.live, batch_row.size)
        self.batches.put(batch, replace(batch_row, placement_group=number, placed_at=index))
        return tuple(node for node in old.nodes if node not in nodes)

    def share_with(self, batch: int, queue: int, copies_wanted: int) -> None:
        """From now on the batch is kept well enough for that queue too."""
        if (landing := self.landing.get(batch)) is not None:
            if queue not in landing.queues:
                landing.queues.append(queue)
            return
        batch_row = self.batches[batch]
        old = self.placement_groups[batch_row.placement_group]
        if queue != old.queue and queue not in old.sharers:
            sharers = tuple(sorted((*old.sharers, queue)))
            copies = max(old.copies_wanted, copies_wanted)
            number = self._enter(
                old.queue, sharers, old.nodes, copies, batch_row.live, batch_row.size
            )
            self._leave(batch_row.placement_group, batch_row.live, batch_row.size)
            self.batches.put(batch, replace(batch_row, placement_group=number))

    def finish(self, batch: int, offset: int, count: int) -> tuple[int, tuple[str, ...]]:
        """Count messages as finished.

        Returns their share of bytes and, if they were the batch's last, the nodes that hold it.
        """
        batch_row = self.batches[batch]
        emptied: tuple[str, ...] = ()
        if count < batch_row.live:
            self.batches.put(batch, replace(batch_row, live=batch_row.live - count))
            self._leave(batch_row.placement_group, count, 0)
        else:
            self.batches.pop(batch)
            emptied = self.nodes(batch_row)
            self._leave(batch_row.placement_group, count, batch_row.size)
        return batch_row.share(offset, count), emptied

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
            self.placement_groups[self._last_number] = PlacementGroup(
                queue, nodes, copies_wanted, sharers=sharers
            )
            self._join_tally(self._last_number)
        number = self._numbers[key]
        self._count(number, messages, size)
        return number

    def _leave(self, number: int, messages: int, size: int) -> None:
        if number == LANDING:
            return
        placement_group = self._count(number, -messages, -size)
        if not placement_group.messages:
            self._quit_tally(number)
            del self.placement_groups[number], self._numbers[placement_group.key]

    def _count(self, number: int, messages: int, size: int) -> PlacementGroup:
        placement_group, tally = self.placement_groups[number], self._tally_of[number]
        placement_group.messages += messages
        placement_group.size += size
        tally.messages += messages
        tally.size += size
        return placement_group

    def _join_tally(self, number: int) -> None:
        placement_group = self.placement_groups[number]
        key = placement_group.nodes, placement_group.copies_wanted
        if key not in self.tallies:
            self.tallies[key] = Tally(*key, {})
        tally = self._tally_of[number] = self.tallies[key]
        tally.groups[number] = placement_group
        tally.messages += placement_group.messages
        tally.size += placement_group.size

    def _quit_tally(self, number: int) -> None:
        tally = self._tally_of.pop(number)
        placement_group = tally.groups.pop(number)
        tally.messages -= placement_group.messages
        tally.size -= placement_group.size
        if not tally.groups:
            del self.tallies[tally.nodes, tally.copies_wanted]
