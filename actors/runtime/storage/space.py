"""Disk space held back, so that a full disk cannot stop the very work that would free it."""

import errno

import structlog

from blizzard.actors.runtime.storage.disk import Disk

_RESERVE = "reserve"

logger = structlog.get_logger()


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


class Space:
    """New data stops short of the reserve: a file that is given up when the disk fills anyway."""

    def __init__(self, disk: Disk, segment_bytes: int) -> None:
        self._disk = disk
        self._segment_bytes = segment_bytes
        self.reserve_bytes = 2 * segment_bytes
        self._held = _RESERVE in disk.names()
        self.tend()

    def room(self) -> int:
        """How many bytes of new data may be written."""
        return max(0, self._disk.free_bytes() - 2 * self._segment_bytes) if self._held else 0

    def tend(self) -> None:
        free = self._disk.free_bytes()
        if self._held and free < self._segment_bytes:
            self.release()
        elif not self._held and free > self.reserve_bytes + 2 * self._segment_bytes:
            self._held = True
            try:
                self._disk.allocate(_RESERVE, self.reserve_bytes)
            except OSError as error:
                if not is_disk_full(error):
                    raise
                self.release()

    def release(self) -> None:
        if self._held and _RESERVE in self._disk.names():
            logger.error("disk full; refusing new data, and using the reserve to drain the old")
            self._disk.remove(_RESERVE)
        self._held = False
