"""Used segments that wait to be used again, since a sync over written blocks costs less."""

from blizzard.actors.runtime.storage.disk import Disk

_SPARE_NAMES = [f"spare-{number}" for number in range(4)]


class Spares:
    def __init__(self, disk: Disk, segment_bytes: int) -> None:
        self._disk = disk
        self._segment_bytes = segment_bytes
        self._ready = [name for name in disk.names() if name in _SPARE_NAMES]
        self._wanted = len(_SPARE_NAMES)

    def take(self, name: str) -> None:
        """Make the file `name`, from a spare if there is one."""
        if self._ready:
            self._disk.rename(self._ready.pop(), name)
        else:
            self._disk.write(name, 0, [b""])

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
