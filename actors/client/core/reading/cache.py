"""Batches that a client has fetched and is likely to be given more messages of."""

from collections import OrderedDict

from blizzard.wire.batch import Batch
from blizzard.wire.limits import BATCH_BYTES_TARGET, KIB, MIB

_BYTES_MAX = 16 * MIB
_BATCH_BYTES_MAX = BATCH_BYTES_TARGET + MIB
# Added to each batch's size, so that tiny ones are bounded in number.
_OVERHEAD_BYTES = 4 * KIB
# A batch whose other messages went to other workers would stay until the cache was full.
_UNUSED_SECONDS = 20.0


class BatchCache:
    def __init__(self) -> None:
        self._batches: OrderedDict[int, tuple[Batch, int]] = OrderedDict()
        self._size = 0
        self._unused: set[int] = set()
        """Those that have not been read since the last sweep."""
        self._next_sweep = float("-inf")

    def __contains__(self, batch_id: int) -> bool:
        return batch_id in self._batches

    def add(self, batch_id: int, batch: Batch, size: int) -> None:
        if size < _BATCH_BYTES_MAX and batch_id not in self._batches:
            self._batches[batch_id] = batch, size + _OVERHEAD_BYTES
            self._size += size + _OVERHEAD_BYTES
            while self._size > _BYTES_MAX:
                self._size -= self._batches.popitem(last=False)[1][1]

    def read(self, batch_id: int, offset: int, count: int) -> Batch | None:
        """The batch, which is forgotten if these messages are its last."""
        found = self._batches.get(batch_id)
        if found is None:
            return None
        self._unused.discard(batch_id)
        if offset + count == len(found[0].bodies):
            del self._batches[batch_id]
            self._size -= found[1]
        return found[0]

    def on_tick(self, now: float) -> None:
        if now >= self._next_sweep:
            for batch_id in self._unused & self._batches.keys():
                self._size -= self._batches.pop(batch_id)[1]
            self._unused, self._next_sweep = set(self._batches), now + _UNUSED_SECONDS

    def clear(self) -> None:
        self._batches.clear()
        self._size = 0
