"""History that has left memory: sheets of finished messages' rows, and of old dedup ids.

The state lists the sheets. Their content goes to disk in the same transaction as the checkpoint
that no longer has those rows, so no crash loses or repeats one. No decision ever reads a sheet.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from itertools import takewhile

import msgspec

from blizzard.actors.master.state.queues.history import HistoryRow
from blizzard.actors.runtime.storage.checkpoints import ARCHIVE_PREFIX
from blizzard.actors.runtime.storage.pages import PagedMap, PagePool
from blizzard.actors.runtime.storage.volume import ArchiveReader
from blizzard.wire.values import Value

SheetKey = tuple[int, int]
"""A queue, and the log index of the record that made the sheet."""

# Even a tiny sheet costs memory for its line in the list.
_SHEET_BYTES_MIN = 4096

_encode = msgspec.msgpack.Encoder().encode
_decode_rows = msgspec.msgpack.Decoder(list[tuple[int, HistoryRow]]).decode
_decode_ids = msgspec.msgpack.Decoder(list[tuple[str, int]]).decode


class Sheet(Value, frozen=True):
    has_dedup_ids: bool
    start: int
    end: int
    """It tells of some of the messages between these positions."""
    latest_ms: int
    """By when all of them had ended or, while it `is_open`, had got their dedup ids."""
    is_open: bool
    kept_until_ms: int
    """Even beyond its queue's history, since its rows lead to another queue's."""
    size: int


_Listing = list[Callable[[], Iterator[tuple[SheetKey, Sheet]]]]


def sheet_name(key: SheetKey) -> str:
    return f"{ARCHIVE_PREFIX}{key[0]}/{key[1]}"


class Archive:
    def __init__(self, pool: PagePool, sizes: dict[int, int]) -> None:
        self._pool = pool
        self.sheets = PagedMap(pool, "sheets", tuple[int, int], Sheet)
        self.sizes = sizes
        """The bytes of each queue that has any sheets."""
        self.size = sum(sizes.values())

    def add_rows(self, key: SheetKey, rows: list[tuple[int, HistoryRow]], until_ms: int) -> None:
        end, ended_ms = rows[-1][0] + rows[-1][1].count, max(row.ended_ms for _, row in rows)
        self._add(
            key, _encode(rows), partial(Sheet, False, rows[0][0], end, ended_ms, False, until_ms)
        )

    def add_dedup_ids(self, key: SheetKey, ids: list[tuple[str, int]], now_ms: int) -> None:
        self._add(
            key, _encode(ids), partial(Sheet, True, ids[0][1], ids[-1][1] + 1, now_ms, True, 0)
        )

    def drop(self, key: SheetKey) -> Sheet:
        sheet, queue = self.sheets.pop(key), key[0]
        self._pool.changed[sheet_name(key)] = None
        self.size -= sheet.size
        self.sizes[queue] -= sheet.size
        if not self.sizes[queue]:
            del self.sizes[queue]
        return sheet

    def search_for_row(
        self, read: ArchiveReader, queue: int, position: int
    ) -> Callable[[], tuple[int, HistoryRow] | None]:
        """Work for another thread, which finds the row that covers a position, and its start."""
        listing = self.sheets.frozen((queue, 0), (queue + 1, 0))

        def search() -> tuple[int, HistoryRow] | None:
            names = (
                name
                for name, sheet in _latest_first(listing, queue)
                if not sheet.has_dedup_ids and sheet.start <= position < sheet.end
            )
            for _, content in read(names):
                for start, row in _decode_rows(content):
                    if start <= position < start + row.count:
                        return start, row
            return None

        return search

    def search_for_rows(
        self, read: ArchiveReader, queue: int, ranges: list[tuple[int, int]]
    ) -> Callable[[], list[tuple[int, HistoryRow]]]:
        """Like `search_for_row`, for many starts and ends. The rows come in order."""
        listing = self.sheets.frozen((queue, 0), (queue + 1, 0))

        def search() -> list[tuple[int, HistoryRow]]:
            wanted = sorted({each for start, end in ranges for each in range(start, end)})

            def among(start: int, end: int) -> slice:
                return slice(bisect_left(wanted, start), bisect_left(wanted, end))

            names = (
                name
                for name, sheet in takewhile(lambda _: wanted, _latest_first(listing, queue))
                if not sheet.has_dedup_ids and wanted[among(sheet.start, sheet.end)]
            )
            found = {}
            for _, content in read(names):
                for start, row in _decode_rows(content):
                    if wanted[covered := among(start, start + row.count)]:
                        del wanted[covered]
                        found[start] = row
            return sorted(found.items())

        return search

    def search_for_dedup_id(
        self, read: ArchiveReader, queue: int, dedup_id: str
    ) -> Callable[[], int | None]:
        """Work for another thread, which finds the position that the id was last given to."""
        listing, packed = self.sheets.frozen((queue, 0), (queue + 1, 0)), _encode(dedup_id)

        def search() -> int | None:
            names = (name for name, sheet in _latest_first(listing, queue) if sheet.has_dedup_ids)
            for _, content in read(names):
                if packed in content and dedup_id in (found := dict(_decode_ids(content))):
                    return found[dedup_id]
            return None

        return search

    def _add(self, key: SheetKey, content: bytes, sheet_of: Callable[[int], Sheet]) -> None:
        size = max(len(content), _SHEET_BYTES_MIN)
        self.sheets.put(key, sheet_of(size))
        # The encoder's buffer has slack, which a copy leaves behind.
        self._pool.changed[sheet_name(key)] = bytes(memoryview(content))
        self.size += size
        self.sizes[key[0]] = self.sizes.get(key[0], 0) + size


def _latest_first(listing: _Listing, queue: int) -> Iterator[tuple[str, Sheet]]:
    for page in reversed(listing):
        for key, sheet in reversed(list(page())):
            if key[0] == queue:
                yield sheet_name(key), sheet
