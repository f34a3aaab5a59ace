"""Deletes that are put off, because a backup may have yet to copy their batches.

They are kept only in memory. After a restart, an inventory finds the copies that were left.
"""

from itertools import islice

from blizzard.actors.runtime.storage.pages import PagedMap, PagePool

Deletes = list[tuple[int, tuple[str, ...]]]
"""Each is a batch, and the nodes that are to drop it."""

_PAGE_ROWS = 128


class Hold:
    """Covers the batch ids that had been given out at one cut, so later batches go as usual."""

    def __init__(self, below: int) -> None:
        self.below = below
        self.deletes = PagedMap(PagePool({}, _PAGE_ROWS), "deletes", int, tuple[str, ...])

    def add(self, batch: int, nodes: tuple[str, ...]) -> None:
        self.deletes.put(batch, tuple(dict.fromkeys((*self.nodes(batch), *nodes))))

    def nodes(self, batch: int) -> tuple[str, ...]:
        return self.deletes.get(batch) or ()


class Holds:
    def __init__(self) -> None:
        self.active: list[Hold] = []
        self._ended: list[Hold] = []

    def begin(self, below: int) -> Hold:
        self.active.append(Hold(below))
        return self.active[-1]

    def end(self, hold: Hold) -> None:
        self.active.remove(hold)
        self._ended.append(hold)

    def put_off(self, deletes: Deletes) -> Deletes:
        """Returns those that no hold covers."""
        free = []
        for batch, nodes in deletes:
            if not (holds := [hold for hold in self.active if batch < hold.below]):
                free.append((batch, nodes))
            for hold in holds:
                hold.add(batch, nodes)
        return free

    def release(self, count: int) -> Deletes:
        """Up to that many of an ended hold's deletes."""
        if not self._ended:
            return []
        ended, free = self._ended[0], []
        for batch, nodes in list(islice(ended.deletes.items(0), count)):
            ended.deletes.pop(batch)
            # Not every hold that covers it, or backups that overlap would keep it for ever.
            if not (holds := [hold for hold in self.active if hold.nodes(batch)]):
                free.append((batch, nodes))
            for hold in holds:
                hold.add(batch, nodes)
        if not ended.deletes:
            self._ended.remove(ended)
        return free
