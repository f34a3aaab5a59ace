"""A sharded stream as a source: parents before children, each shard from its saved position."""

import heapq
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from threading import Event
from typing import NamedTuple, Protocol

import structlog

from blizzard.actors.decoder.errors import SourceFailed
from blizzard.actors.decoder.retry import Unavailable, keep_trying
from blizzard.actors.decoder.sources.gaps import Gap, encode_gap, gap_part, saved_gap, shard_of
from blizzard.actors.decoder.sources.positions import BEGUN, PositionStore
from blizzard.actors.decoder.sources.rejects import RejectsFile
from blizzard.actors.decoder.sources.source import Reject
from blizzard.actors.decoder.sources.start import NEWEST, OLDEST

# A shard's position is one of these words, and for the last two a space and a value.
BEGINNING, LATEST, ENDED, SINCE, AFTER = "beginning", "latest", "ended", "since", "after"
# After a listing, reading gets so many times as long before the next one.
_READING_PER_LISTING = 10

log = structlog.get_logger()


class Shard(NamedTuple):
    id: str
    parents: Sequence[str]
    is_closed: bool


class ShardListing(NamedTuple):
    shards: Sequence[Shard]
    time: float
    """By the service's clock, which also stamps the records."""
    stream_id: str = ""
    """Tells this stream from others that have had its name. Empty if that is not known."""
    successor_id: str = ""
    """The stream that has replaced this one, if any."""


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
    empty_pages_in_gap: int = 100
    """The same, for a shard that this run has yet to catch up with. They are read unpaused."""


class ShardedStream(Protocol):
    name: str
    pace: Pace
    remedy: str
    """What to do about lost changes."""

    def list_shards(self, stream_id: str = "", known: Collection[str] = ()) -> ShardListing:
        """List that stream, or the next if it is gone. Later calls are about the one listed.

        With no id, it is the stream that has some of the `known` shards, or else the newest.
        """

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
    gap_pages: int = 0
    """How many empty pages in a row may still hide a record, until it has first caught up."""
    gap: Gap | None = None
    """What an earlier run left, while its iterator is in use."""
    crossed_pages: int = 0

    def __lt__(self, other: "_Cursor") -> bool:
        return (self.due, self.shard) < (other.due, other.shard)


class ShardSource:
    def __init__(
        self,
        stream: ShardedStream,
        start: float,
        positions: PositionStore,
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
        self._children: dict[str, list[str]] = {}
        self._successor_id = ""
        self._cursors: dict[str, _Cursor] = {}
        self._turns: list[_Cursor] = []
        """A heap of the cursors, but for one that has just ended."""
        self._ended: _Cursor | None = None
        self._reached: dict[str, str] = {}
        self._unsaved: dict[str, str] = {}
        self._from_latest: set[str] = set()
        self._relist_at: float | None = None
        self._may_relist_at = 0.0
        self._is_end_reported = False

    def read(self, wait: float) -> Sequence[ShardRecord]:
        if self._unsaved:
            # Each page is committed before the next call, which may wait long.
            return []
        if self._relist_at is None:
            self._reached = self._positions.load()
        self._retire_ended()
        if self._relist_at is None or time.monotonic() >= self._relist_at:
            self._relist()
        pause = self._turns[0].due - time.monotonic() if self._turns else float("inf")
        self._stop.wait(max(0.0, min(pause, wait)))
        if pause > wait:
            return []
        cursor = self._turns[0]
        records = keep_trying(lambda: self._advance(cursor), self._stop, "the stream")
        if cursor.position == ENDED:
            self._ended = heapq.heappop(self._turns)
        else:
            heapq.heapreplace(self._turns, cursor)
        return records

    def finish(self, message: ShardRecord, rejects: Sequence[Reject]) -> None:
        if rejects:
            self._rejects.add(self.name, message.id, rejects)
        self._unsaved[message.shard] = f"{AFTER} {message.sequence}"

    def commit(self) -> None:
        self._rejects.flush()
        self._save(self._unsaved)
        self._unsaved = {}

    def is_drained(self) -> bool:
        if not self._is_caught_up():
            return False
        self._relist()
        if not self._is_caught_up():
            return False
        self._save_gaps()
        return True

    def lag(self) -> dict[str, float]:
        behind = max((cursor.seconds_behind for cursor in self._cursors.values()), default=0.0)
        return {"lag_seconds": round(behind, 1)}

    def close(self) -> None:
        self._positions.close()

    def _is_caught_up(self) -> bool:
        # A closed shard is followed to its end, however many empty pages lie on the way.
        return not self._successor_id and all(
            cursor.is_caught_up and not self._shards[shard].is_closed
            for shard, cursor in self._cursors.items()
        )

    def _retire_ended(self) -> None:
        """Save the end of a shard whose last rows are committed, so its children can begin."""
        if self._ended is None:
            return
        shard, self._ended = self._ended.shard, None
        self._save({shard: ENDED})
        del self._cursors[shard]
        children = self._children.get(shard, [])
        self._open_cursors(children)
        if not children:
            self._relist_at = self._may_relist_at if self._cursors else 0.0

    def _relist(self) -> None:
        listing = self._list_shards(self._reached.get(BEGUN, ""))
        self._bind(listing)
        while listing.successor_id and not self._has_unread(listing):
            listing = self._list_shards(listing.successor_id)
            self._bind(listing)
        self._successor_id = listing.successor_id
        self._shards = {shard.id: shard for shard in listing.shards}
        self._children = defaultdict(list)
        for shard in listing.shards:
            for parent in shard.parents:
                self._children[parent].append(shard.id)
        self._forget_unlisted()
        self._turns = sorted(self._cursors.values())
        self._open_cursors(self._shards)
        if not self._cursors and not self._is_end_reported:
            log.warning("the stream has no open shard; it may have been disabled")
        self._is_end_reported = not self._cursors
        self._relist_at = max(time.monotonic() + self._stream.pace.relist, self._may_relist_at)

    def _list_shards(self, stream_id: str) -> ShardListing:
        def attempt() -> ShardListing:
            began = time.monotonic()
            try:
                listing = self._stream.list_shards(stream_id, self._reached.keys() - {BEGUN})
            except NotFound:
                if self._start == NEWEST:
                    # Whatever it holds once it exists is newer than this decoder.
                    self._start = OLDEST
                raise
            now = time.monotonic()
            self._may_relist_at = now + _READING_PER_LISTING * (now - began)
            return listing

        return keep_trying(attempt, self._stop, "the stream")

    def _has_unread(self, listing: ShardListing) -> bool:
        return any(self._reached.get(shard.id) != ENDED for shard in listing.shards)

    def _bind(self, listing: ShardListing) -> None:
        """Make the positions those of the listed stream. Another's may have the same shard ids."""
        former = self._reached.get(BEGUN)
        if former is None:
            self._begin(listing)
        elif not former and listing.stream_id:
            self._save({BEGUN: listing.stream_id})
        elif former != listing.stream_id:
            if self._cursors or any(
                self._reached[shard] != ENDED for shard in self._begun_shards()
            ):
                self._report_loss(
                    "changes may be lost: the stream went before its end", stream=former
                )
            log.warning(
                "the stream was replaced; reading the new one from its beginning. What changed "
                f"between the two is in neither; {self._stream.remedy}",
                old=former,
                new=listing.stream_id,
            )
            self._reached = {BEGUN: listing.stream_id}
            self._positions.replace(self._reached)
            self._cursors.clear()
            self._from_latest.clear()

    def _report_loss(self, event: str, **where: str) -> None:
        log.error(f"{event}; {self._stream.remedy}", **where)

    def _begun_shards(self) -> set[str]:
        return {part for part in self._reached if part == shard_of(part) != BEGUN}

    def _forget_unlisted(self) -> None:
        for shard in sorted((self._begun_shards() | self._cursors.keys()) - self._shards.keys()):
            self._cursors.pop(shard, None)
            self._from_latest.discard(shard)
            if self._reached.get(shard) != ENDED:
                self._report_loss(
                    "changes may be lost: a shard aged out before its end", shard=shard
                )
        parts = self._reached.keys() - {BEGUN}
        if gone := [part for part in parts if shard_of(part) not in self._shards]:
            self._positions.forget(*gone)
            for part in gone:
                del self._reached[part]

    def _open_cursors(self, shards: Iterable[str]) -> None:
        """Begin each of these that is unread, if its parents have ended or are gone."""

        def is_unread(shard: str) -> bool:
            return shard in self._shards and self._reached.get(shard) != ENDED

        for shard in filter(is_unread, shards):
            if shard in self._cursors or any(map(is_unread, self._shards[shard].parents)):
                continue
            cursor = self._cursors[shard] = _Cursor(shard, self._reached.get(shard, BEGINNING))
            if shard not in self._from_latest:
                cursor.gap_pages = self._stream.pace.empty_pages_in_gap
            if gap := saved_gap(self._reached, shard, cursor.position):
                cursor.gap, cursor.iterator, cursor.crossed_pages = gap, gap.iterator, gap.pages
                log.info("reading shard", shard=shard, position=cursor.position)
            heapq.heappush(self._turns, cursor)

    def _save_gaps(self) -> None:
        self._save(
            {
                gap_part(shard): encode_gap(Gap(each.position, each.crossed_pages, each.iterator))
                for shard, each in self._cursors.items()
                if each.crossed_pages and each.iterator
            }
        )

    def _save(self, positions: dict[str, str]) -> None:
        self._positions.save(positions)
        self._reached |= positions

    def _begin(self, listing: ShardListing) -> None:
        """Save the first positions. "Latest" is saved as a time, so a restart skips nothing."""
        first = {BEGUN: listing.stream_id}
        for shard in listing.shards:
            if self._start == NEWEST:
                first[shard.id] = ENDED if shard.is_closed else f"{SINCE} {listing.time}"
                self._from_latest.add(shard.id)
            elif self._start != OLDEST:
                first[shard.id] = f"{SINCE} {self._start}"
        self._save(first)

    def _advance(self, cursor: _Cursor) -> Sequence[ShardRecord]:
        pause = self._stream.pace.busy
        try:
            return self._read_page(cursor)
        except IteratorExpired:
            cursor.iterator = None
        except Trimmed:
            self._report_loss(
                "changes are lost: the position has aged out of the stream; going on from its "
                "oldest record",
                shard=cursor.shard,
                position=cursor.position,
            )
            cursor.iterator, cursor.position = None, BEGINNING
        except NotFound:
            cursor.iterator, self._relist_at = None, self._may_relist_at
            pause = self._stream.pace.throttled
        except Throttled:
            pause = self._stream.pace.throttled
        cursor.is_caught_up, cursor.due = False, time.monotonic() + pause
        return []

    def _read_page(self, cursor: _Cursor) -> Sequence[ShardRecord]:
        page = self._fetch(cursor)
        records = page.records
        kind, _, value = cursor.position.partition(" ")
        if kind == SINCE:
            in_time = (n for n, record in enumerate(records) if record.time >= float(value))
            records = records[next(in_time, len(records)) :]
        if records:
            cursor.position, cursor.crossed_pages = f"{AFTER} {records[-1].sequence}", 0
        if page.next_iterator is None:
            cursor.position = ENDED
        cursor.iterator = page.next_iterator
        self._note_progress(cursor, page)
        return records

    def _fetch(self, cursor: _Cursor) -> RecordPage:
        if cursor.gap:
            try:
                page = self._stream.page(cursor.shard, cursor.gap.iterator)
            except (Unavailable, SourceFailed):
                # The position is what counts, and shows any real fault again.
                cursor.gap_pages += cursor.gap.pages
                cursor.gap, cursor.iterator, cursor.crossed_pages = None, None, 0
            else:
                cursor.gap = None
                return page
        if cursor.iterator is None:
            position = LATEST if cursor.shard in self._from_latest else cursor.position
            cursor.iterator = self._stream.iterator(cursor.shard, position)
            cursor.empty_pages = 0
            self._from_latest.discard(cursor.shard)
            log.info("reading shard", shard=cursor.shard, position=position)
        return self._stream.page(cursor.shard, cursor.iterator)

    def _note_progress(self, cursor: _Cursor, page: RecordPage) -> None:
        pace = self._stream.pace
        cursor.empty_pages = 0 if page.records else cursor.empty_pages + 1
        is_closed = self._shards[cursor.shard].is_closed
        pause = pace.busy
        if page.seconds_behind is not None:
            is_idle = not page.records and page.seconds_behind == 0
            cursor.seconds_behind = page.seconds_behind
        else:
            is_idle = cursor.empty_pages >= max(pace.empty_pages_when_idle, cursor.gap_pages)
            if is_idle:
                cursor.crossed_pages = cursor.crossed_pages or cursor.empty_pages
                cursor.gap_pages = 0
            if cursor.gap_pages and not page.records:
                pause = 0.0
            age = time.time() - page.records[-1].time if page.records else 0.0
            cursor.seconds_behind = max(0.0, age)
        cursor.is_caught_up = is_idle and cursor.position != ENDED
        cursor.due = time.monotonic() + (pace.idle if is_idle and not is_closed else pause)
