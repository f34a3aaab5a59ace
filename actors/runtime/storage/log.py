"""An append-only log in segment files. Masters keep changes in it, and nodes keep batches."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from blizzard.actors.runtime.storage.disk import Disk
from blizzard.actors.runtime.storage.segment import HEADER_BYTES, SEAL, Record, SegmentFormat
from blizzard.actors.runtime.storage.space import is_disk_full
from blizzard.actors.runtime.storage.spares import Spares

_SEGMENT_NAME = re.compile(r"(\d{10})\.log")
_SMALL_SYNCS_A_SEGMENT = 2048
_PIECES_AHEAD = 16


class Position(NamedTuple):
    segment: int
    offset: int


class Location(NamedTuple):
    segment: int
    offset: int
    length: int


class Damage(NamedTuple):
    """Bytes that had been synced and no longer read back."""

    file: str
    offset: int


def segment_name(number: int) -> str:
    return f"{number:010d}.log"


class Log:
    """Run `replay` to its end before appending: it finds where the log stops."""

    _offset: int
    _synced: int

    def __init__(self, disk: Disk, directory_id: str, segment_bytes: int) -> None:
        self._disk = disk
        self._directory_id = directory_id
        self._segment_bytes = segment_bytes
        self.spares = Spares(disk, segment_bytes)
        matches = filter(None, map(_SEGMENT_NAME.fullmatch, disk.names()))
        self.sizes = {int(match[1]): disk.size(match[0]) for match in matches}
        self._select(max(self.sizes, default=0), 0)

    @property
    def end(self) -> Position:
        return Position(self._number, self._offset)

    @property
    def size(self) -> int:
        return sum(self.sizes.values()) - self.sizes[self._number] + self._offset

    def replay(self, start: Position) -> Iterator[tuple[Location, bytes] | Damage]:
        """The records from `start` on. A tail that was never synced is erased, not reported."""
        last = max(self._number, start.segment)
        for number in range(start.segment, last + 1):
            offset = start.offset if number == start.segment else 0
            if number in self.sizes:
                yield from self._replay_segment(number, offset, is_last=number == last)
            elif offset or number < last:
                yield Damage(segment_name(number), offset)
        if last not in self.sizes or self.end < start:
            self._begin_segment(last + 1 if start.offset or last in self.sizes else last)

    def read(self, location: Location) -> bytes | None:
        """A record's content, or None if it is damaged."""
        number, offset, length = location
        try:
            data = self._disk.read(segment_name(number), offset, length)
        except OSError:
            return None
        record = SegmentFormat(self._directory_id, number).parse(data, 0, offset)
        return None if record is None else record.content

    def read_unchecked(self, segment: int, offset: int, length: int) -> bytes:
        """For a part of a record that has a checksum of its own. Empty if it cannot be read."""
        try:
            return self._disk.read(segment_name(segment), offset, length)
        except OSError:
            return b""

    def append(self, content: bytes) -> Location:
        if self._offset >= self._segment_bytes:
            self.roll()
        header = self._format.header(self._offset, self._synced, content)
        self._disk.write(self._name, self._offset, (header, content))
        location = Location(self._number, self._offset, HEADER_BYTES + len(content))
        self._offset += location.length
        if self._offset > self.sizes[self._number]:
            self.sizes[self._number] = self._offset
        self._unwitnessed = True
        return location

    def sync(self) -> None:
        if self._synced < self._offset:
            if self._offset == self.sizes[self._number]:
                self._preallocate()
            self._disk.sync(self._name)
            self._synced = self._offset

    def witness(self) -> None:
        """Log that the last records were synced, so damage to them cannot pass as a torn tail."""
        if self._unwitnessed and self._synced == self._offset:
            self.append(b"")
            self._unwitnessed = False

    def roll(self) -> None:
        """Seal the current segment and begin the next."""
        self._disk.write(self._name, self._offset, [self._format.header(self._offset, SEAL, b"")])
        self._cut_at(self._offset + HEADER_BYTES)
        self._begin_segment(self._number + 1)

    def drop(self, number: int) -> None:
        """Give up a sealed segment. Whatever replaces its records must be durable already."""
        self.spares.recycle(segment_name(number), self.sizes.pop(number))

    def _preallocate(self) -> None:
        """Write zeros ahead, since a sync that grows a file must also commit its new size.

        Zeros cost as much to write as data, which is worth it only ahead of small syncs.
        """
        if self._offset - self._synced > self._segment_bytes // _SMALL_SYNCS_A_SEGMENT:
            return
        piece = bytes(self._segment_bytes // _SMALL_SYNCS_A_SEGMENT)
        try:
            # A piece at a time: one large write makes one large folio, which syncs as a whole.
            for _ in range(_PIECES_AHEAD):
                self._disk.write(self._name, self.sizes[self._number], [piece])
                self.sizes[self._number] += len(piece)
        except OSError as error:
            if not is_disk_full(error):
                raise

    def _records(self, number: int, offset: int) -> Iterator[Record]:
        data = self._disk.read(segment_name(number), offset, max(0, self.sizes[number] - offset))
        return SegmentFormat(self._directory_id, number).scan(data, offset)

    def _replay_segment(
        self, number: int, start: int, is_last: bool
    ) -> Iterator[tuple[Location, bytes] | Damage]:
        records = list(self._records(number, start))
        size = self.sizes[number]
        sealed = bool(records) and records[-1].synced == SEAL
        if sealed and is_last:
            # `roll` was cut short, perhaps before its sync, so this seal vouches for nothing.
            records.pop()
        # Unsynced pages reach the disk in any order, so a hole alone proves nothing.
        synced = max([start, *(record.synced for record in records)]) if is_last else size
        end = start
        for record in records:
            if record.offset > end:
                if end >= synced:
                    break
                yield Damage(segment_name(number), end)
                if record.offset > synced:
                    end = synced
                    break
            end = record.end
            if record.content:
                yield _located(number, record)
        if end < synced or size < start or not (sealed or is_last):
            yield Damage(segment_name(number), min(end, size))
        if is_last:
            self._resume(number, min(synced, end, size), min(end, size))

    def _resume(self, number: int, synced: int, end: int) -> None:
        self._select(number, end)
        # After a kill or a failed sync, the last records can be readable and yet not on the disk.
        self._disk.write(self._name, synced, [self._disk.read(self._name, synced, end - synced)])
        self._cut_at(end)
        self._disk.sync_names()
        self._unwitnessed = True

    def _cut_at(self, end: int) -> None:
        self._disk.truncate(self._name, end)
        self._disk.sync(self._name)
        self.sizes[self._number] = end

    def _begin_segment(self, number: int) -> None:
        self._select(number, 0)
        self.spares.take(self._name)
        self._disk.sync_names()
        self.sizes[number] = self._disk.size(self._name)

    def _select(self, number: int, offset: int) -> None:
        self._number = number
        self._name = segment_name(number)
        self._format = SegmentFormat(self._directory_id, number)
        self._offset = self._synced = offset
        self._unwitnessed = False


def _located(number: int, record: Record) -> tuple[Location, bytes]:
    return Location(number, record.offset, record.end - record.offset), record.content
