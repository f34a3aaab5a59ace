"""The leader's whole state, for a standby that is too far behind to be sent the log's tail."""

import msgspec

from blizzard.actors.master.state.archive import sheet_name
from blizzard.actors.master.state.journal import Journal
from blizzard.wire.group import SnapshotPart
from blizzard.wire.limits import MIB
from blizzard.wire.values import NUMBER_MAX, Stamp

_PART_BYTES = MIB
_SUMMARY = ""

_decode = msgspec.msgpack.Decoder(list[tuple[str, bytes]]).decode


class Snapshot:
    """Costs little to take, since it shares its packed pages with the state."""

    def __init__(self, journal: Journal) -> None:
        journal.flush()
        state = journal.state
        self.position = state.stamp
        self._epoch, self._version = state.root.epoch, state.root.version
        self._parts: list[list[tuple[str, bytes]]] = [[(_SUMMARY, state.summarize())]]
        size = 0
        for page in state.pool.pack_all():
            if size >= _PART_BYTES:
                self._parts.append([])
                size = 0
            self._parts[-1].append(page)
            size += len(page[1])
        self._storage = journal.storage
        self._sheets = state.archive.sheets.frozen((0, 0), (NUMBER_MAX, 0))
        """Each page of the list makes a part, whose sheets are read when it is sent."""

    @property
    def count(self) -> int:
        return len(self._parts) + len(self._sheets)

    def part(self, number: int) -> tuple[SnapshotPart, bytes]:
        message = SnapshotPart(self._epoch, self.position, number, self.count, self._version)
        if number < len(self._parts):
            return message, msgspec.msgpack.encode(self._parts[number])
        # A sheet that has been dropped since is left out. The log that follows drops it too.
        names = [sheet_name(key) for key, _ in self._sheets[number - len(self._parts)]()]
        return message, msgspec.msgpack.encode(list(self._storage.archive_reader()(names)))


class Download:
    """A snapshot as it arrives, part by part and in order."""

    def __init__(self, position: Stamp, count: int) -> None:
        self.position = position
        self.parts = 0
        self._count = count
        self._pages: dict[str, bytes] = {}

    @property
    def is_whole(self) -> bool:
        return self.parts == self._count

    def add(self, payload: bytes) -> None:
        self._pages.update(_decode(payload))
        self.parts += 1

    def install(self, journal: Journal) -> None:
        """The journal is of no use afterwards: open it again."""
        summary = self._pages.pop(_SUMMARY)
        journal.storage.replace(self._pages, summary)
