"""A disk and a checkpoint store in memory, which keep through a power cut only what they must."""

import errno
from collections.abc import Iterable, Iterator, Mapping, Sequence
from random import Random
from typing import NamedTuple

from blizzard.actors.runtime.storage.checkpoints import ARCHIVE_PREFIX, StoreDamaged
from blizzard.wire.limits import MIB

_CAPACITY_BYTES = 1024 * 1024 * MIB


class Crash(BaseException):
    """The process died here. It is no `Exception`, so that the dying code cannot catch it."""


class Fuse:
    """Ends a process just before or just after one of its next disk operations."""

    def __init__(self) -> None:
        self._steps_left = 0

    def light(self, steps: int) -> None:
        self._steps_left = steps

    def put_out(self) -> None:
        self._steps_left = 0

    def step(self) -> None:
        if self._steps_left:
            self._steps_left -= 1
            if not self._steps_left:
                raise Crash


class _Change(NamedTuple):
    """A write, or with no `data` a truncation."""

    offset: int
    data: bytes | None

    def apply(self, content: bytearray) -> None:
        offset, data = self
        if offset > len(content):
            content.extend(bytes(offset - len(content)))
        if data is None:
            del content[offset:]
        else:
            content[offset : offset + len(data)] = data

    def sectors(self, sector_bytes: int) -> list["_Change"]:
        offset, data = self
        if not data:
            return [self]
        cuts = [0, *range(sector_bytes - offset % sector_bytes, len(data), sector_bytes), len(data)]
        return [
            _Change(offset + cuts[i], data[cuts[i] : cuts[i + 1]]) for i in range(len(cuts) - 1)
        ]


class _File:
    def __init__(self) -> None:
        self.cached = bytearray()
        self.durable = bytearray()
        self.unsynced: list[_Change] = []

    def change(self, change: _Change) -> None:
        change.apply(self.cached)
        self.unsynced.append(change)


class _Move(NamedTuple):
    """A rename; with no `old`, a creation; with no `new`, a removal."""

    old: str | None
    new: str | None
    file: _File

    def apply(self, files: dict[str, _File]) -> None:
        if self.old is not None:
            del files[self.old]
        if self.new is not None:
            files[self.new] = self.file


class SimDisk:
    """A kill leaves it as it is, like a page cache. Only the faults below lose anything."""

    def __init__(self, sector_bytes: int = 64) -> None:
        self.fuse = Fuse()
        self.capacity = _CAPACITY_BYTES
        self.store_bytes = 0
        self.syncs_to_fail = 0
        self._sector_bytes = sector_bytes
        self._files: dict[str, _File] = {}
        self._durable_files: dict[str, _File] = {}
        self._unsynced_moves: list[_Move] = []

    def names(self) -> list[str]:
        return sorted(self._files)

    def size(self, name: str) -> int:
        return len(self._file(name).cached)

    def read(self, name: str, offset: int, length: int) -> bytes:
        return bytes(self._file(name).cached[offset : offset + length])

    def write(self, name: str, offset: int, chunks: Sequence[bytes]) -> None:
        self.fuse.step()
        file = self._file_for_writing(name)
        for chunk in filter(None, chunks):
            fits = len(chunk)
            if self.is_squeezed:
                fits = max(0, len(file.cached) + self.free_bytes() - offset)
            if fits:
                file.change(_Change(offset, bytes(chunk[:fits])))
            if fits < len(chunk):
                raise _no_space()
            offset += len(chunk)
            self.fuse.step()

    def truncate(self, name: str, size: int) -> None:
        self.fuse.step()
        self._file_for_writing(name).change(_Change(size, None))

    def allocate(self, name: str, size: int) -> None:
        self.write(name, 0, [bytes(size)])

    def sync(self, name: str) -> None:
        self.fuse.step()
        file = self._file_for_writing(name)
        if self.syncs_to_fail:
            self.syncs_to_fail -= 1
            # As on Linux, the pages stay readable and count as clean: no later sync writes them.
            file.unsynced = [change for change in file.unsynced if change.data is None]
            raise OSError(errno.EIO, "Input/output error")
        for change in file.unsynced:
            change.apply(file.durable)
        file.unsynced.clear()
        self.fuse.step()

    def rename(self, old: str, new: str) -> None:
        self.fuse.step()
        self._move(_Move(old, new, self._file(old)))

    def remove(self, name: str) -> None:
        self.fuse.step()
        self._move(_Move(name, None, self._file(name)))

    def sync_names(self) -> None:
        self.fuse.step()
        self._durable_files = dict(self._files)
        self._unsynced_moves.clear()
        self.fuse.step()

    def free_bytes(self) -> int:
        # Servers ask at every tick, and what they have used is as nothing beside the capacity.
        return max(0, self.capacity - self.used_bytes()) if self.is_squeezed else self.capacity

    def used_bytes(self) -> int:
        return self.store_bytes + sum([len(file.cached) for file in self._files.values()])

    @property
    def is_squeezed(self) -> bool:
        return self.capacity < _CAPACITY_BYTES

    def squeeze(self, free_bytes: int) -> None:
        """Some other program takes all but that much of the free space."""
        self.capacity = self.used_bytes() + free_bytes

    def unsqueeze(self) -> None:
        self.capacity = _CAPACITY_BYTES

    def flip_bit(self, name: str, offset: int, bit: int = 0) -> None:
        for content in (self._file(name).cached, self._file(name).durable):
            if offset < len(content):
                content[offset] ^= 1 << bit

    def lose_tail(self, name: str, offset: int) -> None:
        del self._file(name).cached[offset:], self._file(name).durable[offset:]

    def copy(self) -> "SimDisk":
        """A snapshot of what is readable now, on a healthy disk."""
        copy = SimDisk(self._sector_bytes)
        for name, file in self._files.items():
            copy.write(name, 0, [bytes(file.cached)])
            copy.sync(name)
        copy.sync_names()
        return copy

    def holds_durably(self, data: bytes) -> bool:
        """Whether `data` would be on the disk after a power cut that kept nothing unsynced."""
        return any(data in file.durable for file in self._durable_files.values())

    def cut_power(self, random: Random, luck: float) -> None:
        """Keep each unsynced sector and each unsynced change of name with probability `luck`."""
        stuck: set[str | None] = set()
        for move in self._unsynced_moves:
            names = {move.old, move.new} - {None}
            # A change to a name cannot reach the disk ahead of an earlier change to that name.
            if stuck.isdisjoint(names) and random.random() < luck:
                move.apply(self._durable_files)
            else:
                stuck |= names
        self._unsynced_moves.clear()
        self._files = dict(self._durable_files)
        for file in self._files.values():
            for change in file.unsynced:
                for sector in change.sectors(self._sector_bytes):
                    if random.random() < luck:
                        sector.apply(file.durable)
            # The file's length can arrive without its data.
            if len(file.cached) > len(file.durable) and random.random() < luck:
                _Change(len(file.cached), None).apply(file.durable)
            file.unsynced.clear()
            file.cached = bytearray(file.durable)

    def _file(self, name: str) -> _File:
        if name not in self._files:
            raise FileNotFoundError(errno.ENOENT, "No such file", name)
        return self._files[name]

    def _file_for_writing(self, name: str) -> _File:
        if name not in self._files:
            self._move(_Move(None, name, _File()))
        return self._files[name]

    def _move(self, move: _Move) -> None:
        move.apply(self._files)
        self._unsynced_moves.append(move)


def _no_space() -> OSError:
    return OSError(errno.ENOSPC, "No space left on device")


def _is_archived(key: str) -> bool:
    return key.startswith(ARCHIVE_PREFIX)


class SimStore:
    """A crash can come before a save or after it, but never inside."""

    def __init__(self, disk: SimDisk) -> None:
        self.damaged = False
        self._disk = disk
        self._fuse = disk.fuse
        self._saved: dict[str, bytes] = {}
        self._doomed: list[str] = []

    def load(self) -> dict[str, bytes]:
        if self.damaged:
            raise StoreDamaged("the checkpoint fails its checksum")
        return {key: value for key, value in self._saved.items() if not _is_archived(key)}

    def archived(self, keys: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        return ((key, self._saved[key]) for key in keys if key in self._saved)

    def clear_archive(self) -> None:
        self._doomed = self.archived_keys()

    def archived_keys(self) -> list[str]:
        return list(filter(_is_archived, self._saved))

    def copy(self, disk: SimDisk) -> "SimStore":
        copy = SimStore(disk)
        copy.save(self._saved)
        return copy

    def save(self, changes: Mapping[str, bytes | None]) -> None:
        changes, self._doomed = {**dict.fromkeys(self._doomed), **changes}, []
        self._fuse.step()
        growth = sum(
            len(value or b"") - len(self._saved.get(key, b"")) for key, value in changes.items()
        )
        if growth > self._disk.free_bytes():
            raise _no_space()
        self._disk.store_bytes += growth
        for key, value in changes.items():
            if value is None:
                self._saved.pop(key, None)
            else:
                self._saved[key] = value
        self._fuse.step()

    def clear(self) -> None:
        self._fuse.step()
        self._saved.clear()
        self.damaged, self._disk.store_bytes = False, 0
