"""The latest gathered batches, so that a worker that keeps up need not fetch from a node."""

from collections import OrderedDict

from blizzard.actors.master.state.catalog import Catalog
from blizzard.wire.batch import Batch, decode_batch
from blizzard.wire.limits import MIB

_BYTES_MAX = MIB
# About what Python's objects add to a batch and to each of its messages.
_BATCH_OVERHEAD_BYTES, _MESSAGE_OVERHEAD_BYTES = 500, 50


class RecentBatches:
    def __init__(self, catalog: Catalog) -> None:
        self._landing = catalog.landing
        self._batches: OrderedDict[int, tuple[Batch, int]] = OrderedDict()
        self._size = 0

    def __contains__(self, batch_id: int) -> bool:
        return batch_id in self._batches or batch_id in self._landing

    def add(self, batch_id: int, batch: Batch, size: int) -> None:
        size += _BATCH_OVERHEAD_BYTES + _MESSAGE_OVERHEAD_BYTES * len(batch.bodies)
        self._batches[batch_id] = batch, size
        self._size += size
        while self._size > _BYTES_MAX:
            self._size -= self._batches.popitem(last=False)[1][1]

    def get(self, batch_id: int) -> Batch | None:
        if (found := self._batches.get(batch_id)) is not None:
            return found[0]
        landing = self._landing.get(batch_id)
        return None if landing is None else decode_batch(batch_id, landing.block)

    def forget(self, deletes: list[tuple[int, tuple[str, ...]]]) -> None:
        for batch_id, _ in deletes:
            if (found := self._batches.pop(batch_id, None)) is not None:
                self._size -= found[1]
