"""A sharded stream as a source: parents before children, each shard from its saved position."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from threading import Event
from typing import NamedTuple, Protocol

import structlog

from blizzard.actors.decoder.retry import Unavailable, keep_trying
from blizzard.actors.decoder.sources.positions import BEGUN, Positions
from blizzard.actors.decoder.sources.rejects import RejectsFile
from blizzard.actors.decoder.sources.source import Reject
from blizzard.actors.decoder.sources.start import NEWEST, OLDEST

# A shard's position is one of these words, and for the last two a space and a value.
BEGINNING, LATEST, ENDED, SINCE, AFTER = "beginning", "latest", "ended", "since", "after"

log = structlog.get_logger()


class Shard(NamedTuple):
    id: str
    parents: Sequence[str]
    is_closed: bool


class ShardListing(NamedTuple):
    shards: Sequence[Shard]
    time: float
    """By the service's clock, which also stamps the records."""


class ShardRecord(NamedTuple):
    shard: str
    sequence: str
    time: float
    body: bytes

    @property
    def id(self) -> str:
        return f"{self.shard} sequence {self.sequence}"


class RecordPage(NamedTuple):
    records: Sequence[ShardRecord]
    next_iterator: str | None
    seconds_behind: float | None


class IteratorExpired(Unavailable): ...


class Trimmed(Unavailable): ...


class Throttled(Unavailable): ...


class NotFound(Unavailable): ...


@dataclass(frozen=True)
class Pace:
    """Seconds between calls."""

    busy: float
    idle: float = 0.5
    throttled: float = 1.0
    relist: float = 10.0
    empty_pages_when_idle: int = 20
    """So many empty pages in a row count as caught up, if the service does not report lag."""


class ShardedStream(Protocol):
    name: str
    pace: Pace

    def list_shards(self) -> ShardListing: ...

    def iterator(self, shard: str, position: str) -> str:
        """An iterator at `position`. For a `SINCE` position, it may start earlier than asked."""

    def page(self, shard: str, iterator: str) -> RecordPage: ...


@dataclass
class _Cursor:
    shard: str
    position: str
    iterator: str | None = None
    due: float = 0.0
    empty_pages: int = 0
    is_caught_up: bool = False
    seconds_behind: float = 0.0


class ShardSource:
    def __init__(
        self,
        stream: ShardedStream,
        start: float,
        positions: Positions,
        rejects: RejectsFile,
        stop: Event,
    ) -> None:
        self.name = stream.name
        self._stream = stream
        self._start = start
        self._positions = positions
        self._rejects = rejects
        self._stop = stop
        self._shards: dict[str, Shard] = {}
        self._cursors: dict[str, _Cursor] = {}
        self._reached: dict[str, str] = {}
        self._unsaved: dict[str, str] = {}
        self._from_latest: set[str] = set()
        self._relist_at: float | None = None

    def read(self, wait: float) -> Sequence[ShardRecord]:
        if self._unsaved:
            # Each page is committed before the next call, which may wait long.
            return []
        if self._relist_at is None:
            self._reached = self._positions.load()
        self._retire_ended()
        if self._relist_at is None or time.monotonic() >= self._relist_at:
            self._relist()
        cursor = min(self._cursors.values(), key=lambda cursor: cursor.due, default=None)
        pause = float("inf") if cursor is None else cursor.due - time.monotonic()
        self._stop.wait(max(0.0, min(pause, wait)))
        if cursor is None or pause > wait:
            return []
        return keep_trying(lambda: self._advance(cursor), self._stop, "the stream")

    def finish(self, message: ShardRecord, rejects: Sequence[Reject]) -> None:
        if rejects:
            self._rejects.add(self.name, message.id, rejects)
        self._unsaved[message.shard] = f"{AFTER} {message.sequence}"

    def commit(self) -> None:
        self._rejects.flush()
        self._positions.save(self._unsaved)
        self._reached |= self._unsaved
        self._unsaved = {}

    def is_drained(self) -> bool:
        if not self._is_caught_up():
            return False
        self._relist()
        return self._is_caught_up()

    def lag(self) -> dict[str, float]:
        behind = max((cursor.seconds_behind for cursor in self._cursors.values()), default=0.0)
        return {"lag_seconds": round(behind, 1)}

    def close(self) -> None:
        self._positions.close()

    def _is_caught_up(self) -> bool:
        # A closed shard is followed to its end, however many empty pages lie on the way.
        return all(
            cursor.is_caught_up and not self._shards[shard].is_closed
            for shard, cursor in self._cursors.items()
        )

    def _retire_ended(self) -> None:
        """Save the end of each shard whose last rows are committed, so its children can begin."""
        for shard, cursor in list(self._cursors.items()):
            if cursor.position == ENDED:
                self._positions.save({shard: ENDED})
                self._reached[shard] = ENDED
                del self._cursors[shard]
                self._relist_at = 0.0

    def _relist(self) -> None:
        listing = keep_trying(self._list_shards, self._stop, "the stream")
        self._shards = {shard.id: shard for shard in listing.shards}
        if BEGUN not in self._reached:
            self._begin(listing)
        for gone in (self._reached.keys() | self._cursors.keys()) - self._shards.keys() - {BEGUN}:
            self._cursors.pop(gone, None)
            if self._reached.pop(gone, None) != ENDED:
                log.error("changes may be lost: a shard aged out before its end", shard=gone)
            self._positions.forget(gone)
        unread = {shard for shard in self._shards if self._reached.get(shard) != ENDED}
        for shard in sorted(unread - self._cursors.keys()):
            if unread.isdisjoint(self._shards[shard].parents):
                self._cursors[shard] = _Cursor(shard, self._reached.get(shard, BEGINNING))
        if not unread:
            log.warning("the stream has no open shard; if it was replaced, restart the decoder")
        self._relist_at = time.monotonic() + self._stream.pace.relist

    def _list_shards(self) -> ShardListing:
        try:
            return self._stream.list_shards()
        except NotFound:
            if self._start == NEWEST:
                # Whatever it holds once it exists is newer than this decoder.
                self._start = OLDEST
            raise

    def _begin(self, listing: ShardListing) -> None:
        """Save the first positions. "Latest" is saved as a time, so a restart skips nothing."""
        first = {BEGUN: ""}
        for shard in listing.shards:
            if self._start == NEWEST:
                first[shard.id] = ENDED if shard.is_closed else f"{SINCE} {listing.time}"
                self._from_latest.add(shard.id)
            elif self._start != OLDEST:
                first[shard.id] = f"{SINCE} {self._start}"
        self._positions.save(first)
        self._reached = first

    def _advance(self, cursor: _Cursor) -> Sequence[ShardRecord]:
        pause = self._stream.pace.busy
        try:
            return self._read_page(cursor)
        except IteratorExpired:
            cursor.iterator = None
        except Trimmed:
            log.error(
                "changes are lost: the position has aged out of the stream; going on from its "
                "oldest record",
                shard=cursor.shard,
                position=cursor.position,
            )
            cursor.iterator, cursor.position = None, BEGINNING
        except NotFound:
            cursor.iterator, self._relist_at = None, 0.0
            pause = self._stream.pace.throttled
        except Throttled:
            pause = self._stream.pace.throttled
        cursor.is_caught_up, cursor.due = False, time.monotonic() + pause
        return []

    def _read_page(self, cursor: _Cursor) -> Sequence[ShardRecord]:
        if cursor.iterator is None:
            position = LATEST if cursor.shard in self._from_latest else cursor.position
            cursor.iterator = self._stream.iterator(cursor.shard, position)
            self._from_latest.discard(cursor.shard)
            log.info("reading shard", shard=cursor.shard, position=position)
        page = self._stream.page(cursor.shard, cursor.iterator)
        records = page.records
        kind, _, value = cursor.position.partition(" ")
        if kind == SINCE:
            in_time = (n for n, record in enumerate(records) if record.time >= float(value))
            records = records[next(in_time, len(records)) :]
        if records:
            cursor.position = f"{AFTER} {records[-1].sequence}"
        if page.next_iterator is None:
            cursor.position = ENDED
        cursor.iterator = page.next_iterator
        self._note_progress(cursor, page)
        return records

    def _note_progress(self, cursor: _Cursor, page: RecordPage) -> None:
        pace = self._stream.pace
        cursor.empty_pages = 0 if page.records else cursor.empty_pages + 1
        if page.seconds_behind is not None:
            is_idle = not page.records and page.seconds_behind == 0
            cursor.seconds_behind = page.seconds_behind
        else:
            is_idle = cursor.empty_pages >= pace.empty_pages_when_idle
            age = time.time() - page.records[-1].time if page.records else 0.0
            cursor.seconds_behind = max(0.0, age)
        cursor.is_caught_up = is_idle and cursor.position != ENDED
        is_resting = is_idle and not self._shards[cursor.shard].is_closed
        cursor.due = time.monotonic() + (pace.idle if is_resting else pace.busy)
