"""Files that wait to become log segments. Syncing over written blocks is about twice as fast."""

from functools import partial

from blizzard.actors.runtime.contract import Finished, Offload, Outbox
from blizzard.actors.runtime.disk import Disk
from blizzard.wire.limits import KIB, MIB

PREALLOCATE = "preallocate"
_SPARE_NAMES = [f"spare-{number}" for number in range(4)]
_UNFINISHED = "spare.new"
_SMALL_SYNC_BYTES = 32 * KIB
_SMALL_SYNCS_IN_A_ROW = 1000


class Spares:
    def __init__(self, disk: Disk, segment_bytes: int) -> None:
        self._disk = disk
        self._segment_bytes = segment_bytes
        self._ready = [name for name in disk.names() if name in _SPARE_NAMES]
        self._small_syncs = 0
        self._writing = False
        self._wanted = len(_SPARE_NAMES)

    def note_sync(self, size: int) -> None:
        self._small_syncs = self._small_syncs + 1 if size < _SMALL_SYNC_BYTES else 0

    def worth_switching_to(self) -> bool:
        return bool(self._ready) and self._small_syncs >= _SMALL_SYNCS_IN_A_ROW

    def take(self, name: str) -> bool:
        """Make the file `name`, from a spare if there is one. Returns whether there was."""
        if not self._ready:
            self._disk.write(name, 0, [b""])
            return False
        self._disk.rename(self._ready.pop(), name)
        return True

    def recycle(self, name: str, size: int) -> None:
        fits = self._segment_bytes <= size < 1.25 * self._segment_bytes
        if fits and len(self._ready) < self._wanted:
            spare = next(spare for spare in _SPARE_NAMES if spare not in self._ready)
            self._disk.rename(name, spare)
            self._ready.append(spare)
        else:
            self._disk.remove(name)

    def shrink(self, room: int) -> None:
        """Spares are a luxury, kept only while there is `room` for many more segments."""
        self._wanted = min(len(_SPARE_NAMES), room // (4 * self._segment_bytes))
        while len(self._ready) > self._wanted:
            self._disk.remove(self._ready.pop())

    def tend(self, outbox: Outbox, room: int) -> None:
        self.shrink(room)
        # Zeros cost as much to write as data, which pays only when syncs are many and small.
        busy = self._small_syncs >= _SMALL_SYNCS_IN_A_ROW
        if busy and self._wanted and not self._ready and not self._writing:
            self._writing = True
            outbox.add(Offload(PREALLOCATE, partial(_write_zeros, self._disk, self._segment_bytes)))

    def on_finished(self, event: Finished) -> None:
        self._writing = False
        if event.error is None:
            self.recycle(_UNFINISHED, self._segment_bytes)
        else:
            self._small_syncs = 0
            if _UNFINISHED in self._disk.names():
                self._disk.remove(_UNFINISHED)


def _write_zeros(disk: Disk, size: int) -> None:
    # Small writes keep the page cache's folios small; a sync writes a dirty folio out whole.
    zeros = bytes(min(size, 16 * KIB))
    for offset in range(0, size, len(zeros)):
        disk.write(_UNFINISHED, offset, [zeros])
        if offset % MIB == 0:
            disk.sync(_UNFINISHED)
    disk.sync(_UNFINISHED)
