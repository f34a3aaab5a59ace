"""A queue's latest dedup ids: stored in the order they came, and found by hash.

Sorted by id, random ones would each open a page of their own, and could only expire one by one.
"""

from itertools import islice

from xxhash import xxh3_64_digest

from blizzard.actors.runtime.storage.pages import PagedMap, PagePool
from blizzard.wire.values import Value

_BUCKETS = 4096
_HASH_BYTES, _ENTRY_BYTES = 6, 14


class DedupRow(Value, frozen=True):
    """The message that a dedup id was last given to."""

    position: int
    time_ms: int


class DedupIds:
    def __init__(self, pool: PagePool, queue: int) -> None:
        self.in_order = PagedMap(pool, f"dedup/{queue}", int, tuple[str, int])
        """By its message's position, each id with the time at which it was given."""
        self.by_name = PagedMap(pool, f"claims/{queue}", str, DedupRow)
        """Those that were given while the cluster was on version 1."""
        # Each has hashes and positions, oldest first. A dict would take ten times the memory.
        self._index: dict[int, bytearray] = {}
        for position, (dedup_id, _) in self.in_order.items(0):
            self._enter(dedup_id, position)

    def get(self, dedup_id: str) -> DedupRow | None:
        number, mark = _hashed(dedup_id)
        entries = self._index.get(number, b"")
        start = entries.rfind(mark)
        while start >= 0:
            if not start % _ENTRY_BYTES:
                position = int.from_bytes(entries[start + _HASH_BYTES : start + _ENTRY_BYTES])
                found, time_ms = self.in_order[position]
                if found == dedup_id:
                    return DedupRow(position, time_ms)
            start = entries.rfind(mark, 0, start + _HASH_BYTES - 1)
        return self.by_name.get(dedup_id)

    def add(self, dedup_id: str, position: int, time_ms: int) -> None:
        self.in_order.put(position, (dedup_id, time_ms))
        self._enter(dedup_id, position)

    def take_oldest(self, count: int) -> list[tuple[str, int]]:
        """Returns the ids, each with its position."""
        taken = [(row[0], position) for position, row in islice(self.in_order.items(0), count)]
        for dedup_id, position in taken:
            self.in_order.pop(position)
            number = _hashed(dedup_id)[0]
            del self._index[number][:_ENTRY_BYTES]
            if not self._index[number]:
                del self._index[number]
        return taken

    def clear(self) -> None:
        self.in_order.clear()
        self.by_name.clear()
        self._index.clear()

    def _enter(self, dedup_id: str, position: int) -> None:
        number, mark = _hashed(dedup_id)
        entry = mark + position.to_bytes(_ENTRY_BYTES - _HASH_BYTES)
        self._index.setdefault(number, bytearray()).extend(entry)


def _hashed(dedup_id: str) -> tuple[int, bytes]:
    digest = xxh3_64_digest(dedup_id.encode())
    return int.from_bytes(digest[_HASH_BYTES:]) % _BUCKETS, digest[:_HASH_BYTES]
