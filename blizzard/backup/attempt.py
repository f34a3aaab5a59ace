"""Copying one cut: the master's state, then the sheets and the batches that it lists."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Any

import msgspec

from blizzard.actors.master.state.archive import Sheet, SheetKey
from blizzard.actors.master.state.catalog import LANDING, BatchRow
from blizzard.actors.master.state.tables import Root
from blizzard.actors.runtime.contract import Outbox
from blizzard.actors.runtime.storage.disk import Disk
from blizzard.actors.runtime.storage.pages import PagedMap, PagePool
from blizzard.backup import files
from blizzard.backup.downloads import Downloads
from blizzard.backup.pace import Pace
from blizzard.wire import messages
from blizzard.wire.limits import BACKUP_KEYS_MAX, KIB

_SHEET_BYTES_A_REQUEST = 256 * KIB

Question = Callable[[int], messages.Request]
"""Makes a request from its id."""


class Attempt:
    """It has one question with the master at a time."""

    def __init__(
        self, begun: messages.BackupBegun, disk: Disk, pace: Pace, outbox: Outbox, timeout: float
    ) -> None:
        self.id = begun.backup
        self._cluster = begun.cluster
        self._disk = disk
        self._pace = pace
        self._state = files.RowWriter(disk, files.STATE)
        self._batches = files.RowWriter(disk, files.BATCHES)
        self._summary = bytearray()
        self._root = Root()
        self._rows_read = self._state_bytes = self._batch_bytes = 0
        self._sheets: Iterator[tuple[SheetKey, Sheet]] | None = None
        """None until the pages have been read."""
        self._has_state = False
        self.downloads = Downloads(self._stored_batches(), self._batches, pace, outbox, timeout)

    @property
    def is_done(self) -> bool:
        return self._has_state and self.downloads.is_done

    @property
    def progress(self) -> tuple[str, int, int]:
        if not self._has_state:
            return "copying the state", self._state_bytes, 0
        return "copying messages", self.downloads.bytes_copied, self._batch_bytes

    def next_question(self, now: float) -> Question | None:
        if not self._has_state and self._pace.wait(now):
            return None
        if self._sheets is None:
            return partial(messages.ReadBackup, backup=self.id, start=self._rows_read)
        if not self._has_state:
            if sheets := _some_sheets(self._sheets):
                return partial(messages.ReadSheets, backup=self.id, sheets=sheets)
            self._has_state = True
        if batches := self.downloads.next_to_locate(now):
            return partial(messages.LocateHeld, backup=self.id, batches=batches)
        return None

    def on_rows(self, rows: tuple[tuple[str, bytes], ...], now: float) -> None:
        for name, content in rows:
            self._state.add(name, content)
            self._state_bytes += len(content)
            self._pace.spend(len(content), now)
            if name == files.SUMMARY:
                self._summary += content
        if self._sheets is None:
            self._rows_read += len(rows)
        if self._state.unsynced >= self._pace.bytes_a_sync:
            self._state.sync()
        if not rows and self._sheets is None:
            self._state.sync()
            self._root = msgspec.msgpack.decode(self._summary, type=Root)
            self._batch_bytes = sum(each.size for each in self._root.placement_groups.values())
            self._sheets = self._items("sheets", SheetKey, Sheet)

    def finish(self) -> files.Manifest:
        root = self._root
        queue_rows = [row for row in root.queue_rows.values() if row.is_queue and not row.deleted]
        manifest = files.Manifest(
            files.FORMAT,
            root.version,
            self._cluster,
            datetime.fromtimestamp(root.time_ms / 1000, UTC).isoformat(timespec="seconds"),
            sum(not row.source for row in queue_rows),
            sum(row.unfinished for row in queue_rows),
            self._state.sync(),
            self._batches.sync(),
        )
        files.write_manifest(self._disk, manifest)
        return manifest

    def _stored_batches(self) -> Iterator[tuple[int, int]]:
        for batch, row in self._items("batches", int, BatchRow):
            # The summary has the bodies of those that were landing.
            if row.placement_group != LANDING:
                yield batch, row.size

    def _items(self, map_name: str, key: Any, row: type) -> Iterator[tuple[Any, Any]]:
        """One of the master's maps, read back from the file so that it is never all in memory."""
        lowest = 0 if key is int else (0, 0)
        for name, page in islice(files.read_rows(self._disk, files.STATE), self._rows_read):
            if name.startswith(f"{map_name}#"):
                paged: PagedMap[Any, Any] = PagedMap(PagePool({name: page}, 0), map_name, key, row)
                yield from paged.items(lowest)


def _some_sheets(sheets: Iterator[tuple[SheetKey, Sheet]]) -> tuple[SheetKey, ...]:
    keys, size = [], 0
    for key, sheet in islice(sheets, BACKUP_KEYS_MAX):
        keys.append(key)
        if (size := size + sheet.size) >= _SHEET_BYTES_A_REQUEST:
            break
    return tuple(keys)
