"""A disk and a checkpoint store in memory, which keep through a power cut only what they must."""

import errno
from collections.abc import Mapping, Sequence
from random import Random
from typing import NamedTuple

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
    """A kill leaves it as it is, like a page cache. Only `cut_power` loses anything."""

    def __init__(self, sector_bytes: int = 64) -> None:
        self.fuse = Fuse()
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
            file.change(_Change(offset, bytes(chunk)))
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
        return _CAPACITY_BYTES - sum(len(file.cached) for file in self._files.values())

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


class SimStore:
    """A crash can come before a save or after it, but never inside."""

    def __init__(self, fuse: Fuse) -> None:
        self._fuse = fuse
        self._saved: dict[str, bytes] = {}

    def load(self) -> dict[str, bytes]:
        return dict(self._saved)

    def save(self, changes: Mapping[str, bytes | None]) -> None:
        self._fuse.step()
        for key, value in changes.items():
            if value is None:
                self._saved.pop(key, None)
            else:
                self._saved[key] = value
        self._fuse.step()

    def clear(self) -> None:
        self._fuse.step()
        self._saved.clear()
