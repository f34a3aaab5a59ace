"""The files of one directory, behind an interface that the simulator also implements."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from blizzard.actors.runtime.syncing import sync_contents, sync_directory


class Disk(Protocol):
    """Contents are durable after `sync`; creations, renames and removals after `sync_names`."""

    def names(self) -> list[str]: ...

    def size(self, name: str) -> int: ...

    def read(self, name: str, offset: int, length: int) -> bytes:
        """Returns fewer bytes only at the end of the file."""

    def write(self, name: str, offset: int, chunks: Sequence[bytes]) -> None:
        """Creates the file if need be. If it raises, any prefix may have been written."""

    def truncate(self, name: str, size: int) -> None: ...

    def allocate(self, name: str, size: int) -> None:
        """Create a file that takes up that much space."""

    def sync(self, name: str) -> None: ...

    def rename(self, old: str, new: str) -> None: ...

    def remove(self, name: str) -> None: ...

    def sync_names(self) -> None: ...

    def free_bytes(self) -> int: ...


class FileDisk:
    def __init__(self, path: Path) -> None:
        self._prefix = f"{path}{os.sep}"
        # Kept open until synced, since a descriptor opened later may miss a write-back error.
        self._descriptors: dict[str, int] = {}
        self._last_synced = ""

    def names(self) -> list[str]:
        return sorted(os.listdir(self._prefix))

    def size(self, name: str) -> int:
        return os.stat(self._prefix + name).st_size

    def read(self, name: str, offset: int, length: int) -> bytes:
        descriptor = os.open(self._prefix + name, os.O_RDONLY)
        try:
            return os.pread(descriptor, length, offset)
        finally:
            os.close(descriptor)

    def write(self, name: str, offset: int, chunks: Sequence[bytes]) -> None:
        descriptor = self._open(name)
        written = os.pwritev(descriptor, chunks, offset)
        while written < sum(map(len, chunks)):
            written += os.pwrite(descriptor, b"".join(chunks)[written:], offset + written)

    def truncate(self, name: str, size: int) -> None:
        os.ftruncate(self._open(name), size)
        # Only a sync follows a truncation, and that sync can then close the file.
        self._last_synced = ""

    def allocate(self, name: str, size: int) -> None:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(self._open(name), 0, size)
        else:
            self.write(name, 0, [bytes(size)])
        self._close(name)

    def sync(self, name: str) -> None:
        sync_contents(self._open(name))
        # The file that was synced last is nearly always the next one written.
        if name != self._last_synced:
            self._close(name)
            self._last_synced = name

    def rename(self, old: str, new: str) -> None:
        self._close(old)
        os.replace(self._prefix + old, self._prefix + new)

    def remove(self, name: str) -> None:
        self._close(name)
        os.unlink(self._prefix + name)

    def sync_names(self) -> None:
        sync_directory(self._prefix)

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._prefix).free

    def _open(self, name: str) -> int:
        if name not in self._descriptors:
            self._descriptors[name] = os.open(self._prefix + name, os.O_WRONLY | os.O_CREAT, 0o600)
        return self._descriptors[name]

    def _close(self, name: str) -> None:
        if name in self._descriptors:
            os.close(self._descriptors.pop(name))
