"""A table's present items joined to its stream, as one source.

The stream is read from a time before the scan began, and every scanned item is given that time.
So a change that the scan may have missed counts as later than the item, and one that counts as
earlier is in the item already. The two take turns, so that a long scan does not outlast the
stream's day. No scan is under way in the stream's turn: an item never follows a newer change,
and outputs that know only the order of arrival end up right too.
"""

import time
from collections.abc import Callable, Sequence
from threading import Event
from typing import NamedTuple

import structlog

from blizzard.actors.decoder.errors import SourceFailed
from blizzard.actors.decoder.progress import ScanProgress
from blizzard.actors.decoder.retry import Unavailable, keep_trying
from blizzard.actors.decoder.sources.positions import BEGUN, PositionStore
from blizzard.actors.decoder.sources.rejects import RejectsFile
from blizzard.actors.decoder.sources.scan import Scan, first_positions
from blizzard.actors.decoder.sources.shards import NotFound, ShardedStream, ShardRecord, ShardSource
from blizzard.actors.decoder.sources.source import Reject
from blizzard.actors.decoder.sources.table import (
    CLOCK_MARGIN_SECONDS,
    Description,
    Table,
    as_record,
    key_of,
)

_RETENTION_SECONDS = 24 * 3600
# A table that is made with a stream is stamped just before it.
_SAME_MOMENT_SECONDS = 0.05
# The stream's turn, as a share of the scan's. One that falls behind gets more.
_STREAM_SHARE, _LAGGING_STREAM_SHARE, _LAGGING_SECONDS = 0.25, 2.0, 600

log = structlog.get_logger()


class SnapshotOptions(NamedTuple):
    is_wanted: bool
    rate: int | None
    stream_arn: str | None
    """The stream that the config names, if it does not name the table."""


class ScannedItem(NamedTuple):
    id: str
    body: bytes
    position: dict[str, str]
    """Empty but for the last item of a page."""


class TableSource:
    """Without a snapshot it is the stream alone, and warns if that leaves items out."""

    def __init__(
        self,
        table: Table,
        stream: ShardedStream,
        start: float,
        options: SnapshotOptions,
        open_positions: Callable[[str], PositionStore],
        rejects: RejectsFile,
        stop: Event,
    ) -> None:
        self.name = stream.name
        self._table = table
        self._stream = stream
        self._start = start
        self._options = options
        self._stream_positions = open_positions("")
        self._scan_positions = open_positions(" snapshot")
        self._rejects = rejects
        self._stop = stop
        self._shards: ShardSource | None = None
        self._copy: _Copy | None = None
        self._unsaved: dict[str, str] | None = None
        """The scan's positions, or None if it has no finished items."""
        self._has_finished_records = False
        self._stream_seconds = 0.0
        self._stream_until: float | None = None

    def read(self, wait: float) -> Sequence[ShardRecord | ScannedItem]:
        shards = self._shards = self._shards or self._begin()
        if self._copy is None:
            return shards.read(wait)
        if self._unsaved is not None or self._has_finished_records:
            return []
        if self._copy.scan.is_ended:
            self._copy.progress.close()
            log.info("snapshot finished", items=self._copy.scan.count)
            # A shard that was found caught up before the last page may be so no longer.
            self._copy, self._shards = None, self._follow(self._start)
            return self._shards.read(wait)
        now = time.monotonic()
        if self._stream_until is None:
            # Its turn comes first, so that its start is saved before any item depends on that.
            self._stream_until = max(now + self._stream_seconds, self._copy.scan.due)
        elif now >= self._stream_until:
            self._stream_until = None
            return self._read_round(self._copy, shards)
        return shards.read(min(wait, self._stream_until - now))

    def finish(self, message: ShardRecord | ScannedItem, rejects: Sequence[Reject]) -> None:
        if isinstance(message, ScannedItem):
            if rejects:
                self._rejects.add(f"DynamoDB table {self._table.name}", message.id, rejects)
            if self._unsaved is None:
                self._unsaved = {}
            self._unsaved |= message.position
        else:
            assert self._shards
            self._shards.finish(message, rejects)
            self._has_finished_records = True

    def commit(self) -> None:
        if self._unsaved is not None:
            self._rejects.flush()
            self._scan_positions.save(self._unsaved)
        elif self._shards:
            self._shards.commit()
        self._unsaved, self._has_finished_records = None, False

    def is_drained(self) -> bool:
        return self._copy is None and self._shards is not None and self._shards.is_drained()

    def lag(self) -> dict[str, float]:
        return self._shards.lag() if self._shards else {}

    def close(self) -> None:
        if self._copy:
            self._copy.progress.close()
        self._scan_positions.close()
        self._stream_positions.close()

    def _begin(self) -> ShardSource:
        is_new = BEGUN not in self._stream_positions.load()
        saved = self._scan_positions.load()
        if is_new and saved:  # It was stopped before it could begin.
            saved = {}
            self._scan_positions.replace(saved)
        start = self._start
        if self._options.is_wanted and not saved:
            saved = self._start_scan()
            start = min(start, float(saved[BEGUN]))
        if saved:
            self._resume_scan(saved)
        elif is_new and self._leaves_items_out():
            log.warning(
                "this mirror starts part way into the table's life, and will lack every item "
                "that does not change from now on; add --snapshot to copy those"
            )
        return self._follow(start)

    def _follow(self, start: float) -> ShardSource:
        return ShardSource(self._stream, start, self._stream_positions, self._rejects, self._stop)

    def _start_scan(self) -> dict[str, str]:
        table = self._describe()
        if not (table.stream_arn and table.has_new_images):
            raise SourceFailed(
                f"--snapshot needs a stream that keeps the copy of {self._table.name} up to date; "
                "enable one with the view type NEW_IMAGE or NEW_AND_OLD_IMAGES"
            )
        if self._options.stream_arn not in (None, table.stream_arn):
            raise SourceFailed(
                "--snapshot needs the table's present stream, and the config names an earlier "
                f"one; name the table {self._table.name} instead"
            )
        # A stream that is still being enabled would miss what changes during the scan.
        keep_trying(self._stream.list_shards, self._stop, "the stream")
        positions = first_positions() | {BEGUN: str(table.time - CLOCK_MARGIN_SECONDS)}
        self._scan_positions.replace(positions)
        return positions

    def _resume_scan(self, saved: dict[str, str]) -> None:
        as_of = float(saved.pop(BEGUN))
        scan = Scan(self._table, saved, self._options.rate)
        if scan.is_ended:
            return
        if not self._options.is_wanted:
            log.warning("the snapshot is unfinished, so items are missing; add --snapshot again")
            return
        table = self._describe()
        log.info("snapshot resumed" if scan.count else "snapshot started", items=scan.count)
        progress = ScanProgress("snapshot", scan.count, table.item_count)
        self._copy = _Copy(scan, table, as_of, progress)

    def _read_round(self, copy: "_Copy", shards: ShardSource) -> list[ScannedItem]:
        began = time.monotonic()
        items = []
        for page in copy.scan.read_round():
            if not page.items:
                self._scan_positions.save(page.position)
            for item in page.items:
                key = key_of(item, copy.table)
                body = as_record(key, item, copy.table, copy.as_of)
                items.append(ScannedItem("snapshot", body, {}))
            if page.items:
                items[-1].position.update(page.position)
        copy.progress.show(copy.scan.count)
        is_lagging = shards.lag()["lag_seconds"] > _LAGGING_SECONDS
        share = _LAGGING_STREAM_SHARE if is_lagging else _STREAM_SHARE
        self._stream_seconds = share * (time.monotonic() - began)
        return items

    def _describe(self) -> Description:
        return keep_trying(self._table.describe, self._stop, "the table")

    def _leaves_items_out(self) -> bool:
        try:
            table = self._table.describe()
            has_whole_life = (
                table.stream_created_at - table.created_at < _SAME_MOMENT_SECONDS
                and table.created_at > max(self._start, table.time - _RETENTION_SECONDS)
                and self._options.stream_arn in (None, table.stream_arn)
            )
            return bool(table.stream_arn) and not (has_whole_life or self._table.is_empty())
        except NotFound:
            return False
        except (Unavailable, SourceFailed):
            return True  # Reading the stream needs no right to the table.


class _Copy(NamedTuple):
    """A snapshot that is under way."""

    scan: Scan
    table: Description
    as_of: float
    progress: ScanProgress
