"""What a master or a node keeps on disk: a log, and checkpoints that say where replay starts."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import msgspec
import structlog

from blizzard.actors.runtime.contract import Finished, Offload, Outbox
from blizzard.actors.runtime.storage.checkpoints import (
    ARCHIVE_PREFIX,
    CheckpointStore,
    StoreDamaged,
)
from blizzard.actors.runtime.storage.directory import Identity
from blizzard.actors.runtime.storage.disk import Disk
from blizzard.actors.runtime.storage.log import Location, Log, Position
from blizzard.actors.runtime.storage.pages import Changes, PagePool, pack_changes
from blizzard.actors.runtime.storage.space import Space, is_disk_full
from blizzard.wire.limits import MIB

_CHECKPOINT = "checkpoint"
_ROOT = "root"
_RETRY_SECONDS = 1.0

logger = structlog.get_logger()

ArchiveReader = Callable[[Iterable[str]], Iterator[tuple[str, bytes]]]
"""Gives those of the names that are still there, in the order asked for, with their bytes."""


@dataclass(frozen=True)
class Tuning:
    """The simulator shrinks these sizes, so that a short run meets every boundary."""

    segment_bytes: int = 16 * MIB
    page_rows: int = 128
    checkpoint_changes: int = 10_000
    checkpoint_pages: int = 512
    """One change can touch hundreds of pages, and a large save holds up the disk's other syncs."""
    checkpoint_seconds: float = 10.0
    max_bytes: int | None = None
    """The most that the directory may take up."""
    archive_bytes: int = 512 * MIB
    """The most history that a master keeps on disk."""


@dataclass(frozen=True)
class Volume:
    """An opened directory. `where` names it in errors."""

    where: str
    identity: Identity
    disk: Disk
    store: CheckpointStore
    tuning: Tuning


class _Root(msgspec.Struct, array_like=True):
    position: Position
    pages: int
    summary: bytes


class Storage:
    """Raises `StoreDamaged` if the last checkpoint cannot be trusted."""

    def __init__(self, volume: Volume) -> None:
        self._store = volume.store
        self._tuning = volume.tuning
        # First, since even opening the store needs a little space.
        self._space = Space(volume.disk, volume.tuning.segment_bytes)
        saved = volume.store.load()
        root = _Root(Position(0, 0), 0, b"")
        if _ROOT in saved:
            root = msgspec.msgpack.decode(saved.pop(_ROOT), type=_Root)
        if root.pages != len(saved):
            raise StoreDamaged(f"the checkpoint has {len(saved)} of its {root.pages} pages")
        self.summary = root.summary
        self.checkpointed = root.position
        self.pages = PagePool(saved, volume.tuning.page_rows)
        self.log = Log(volume.disk, volume.identity.id, volume.tuning.segment_bytes)
        self.changes = self._room_left = self._borrowed = 0
        self.is_full = not self._space.room()
        """As of the last tick."""
        self._unsaved: Changes = {}
        self._has_failed = False
        self._saving: Position | None = None
        self._last_attempt = self._not_before = float("-inf")
        self._end_at_last_tend = self.log.end

    def append(self, content: bytes, changes: int = 1) -> Location:
        """`changes` is how much work replaying the record would be."""
        self.changes += changes
        self._room_left -= len(content)
        try:
            return self.log.append(content)
        except OSError as error:
            self._make_room(error)
        return self.log.append(content)

    def has_room_for(self, size: int) -> bool:
        """Asks the disk only when the last answer is nearly used up."""
        return size + self._tuning.segment_bytes <= self._room_left or size <= self.room()

    def borrow_room(self, size: int) -> bool:
        """From what is held back, for a little data whose writer can no longer be refused."""
        if self._borrowed + size > self._tuning.segment_bytes // 2:
            return False
        self._borrowed += size
        return True

    def room(self) -> int:
        """How many bytes of new data may be written."""
        room, limit = self._space.room(), self._tuning.max_bytes
        if limit is not None:
            # The last segments are for checkpoints, deletes and compaction.
            held_back = self._space.reserve_bytes + 4 * self._tuning.segment_bytes
            room = min(room, max(0, limit - held_back - self.log.size))
        self._room_left = room
        return room

    def tend(self, now: float, outbox: Outbox, summarize: Callable[[], bytes]) -> None:
        """Housekeeping, for each tick. Every change made so far must be in the log."""
        self._space.tend()
        room = self.room()
        self.is_full = not room
        if room:
            self._borrowed = 0
        self.log.spares.shrink(room)
        if self.log.end == self._end_at_last_tend:
            try:
                self.log.witness()
            except OSError as error:
                self._make_room(error)
        self._end_at_last_tend = self.log.end
        if self._saving is None and now >= self._not_before and self._checkpoint_due(now):
            # A checkpoint must never hold what a power cut could take from the log.
            self.log.sync()
            self._saving, self._last_attempt, self.changes = self.log.end, now, 0
            self._unsaved |= self.pages.take_changes()
            root = msgspec.msgpack.encode(_Root(self._saving, self.pages.count, summarize()))
            outbox.add(Offload(_CHECKPOINT, partial(_save, self._store, self._unsaved, root)))

    @property
    def is_saving(self) -> bool:
        return self._saving is not None

    def replace(self, pages: dict[str, bytes], summary: bytes) -> None:
        """Atomically replace all state with a leader's snapshot. Then open the volume again."""
        assert not self.is_saving
        self.log.roll()
        count = sum(not name.startswith(ARCHIVE_PREFIX) for name in pages)
        root = msgspec.msgpack.encode(_Root(self.log.end, count, summary))
        self._store.clear_archive()
        self._store.save({**dict.fromkeys(self._store.load()), **pages, _ROOT: root})

    def archive_reader(self) -> ArchiveReader:
        """For any thread. It also finds what no checkpoint has saved yet."""
        unsaved = {
            name: value
            for changes in (self._unsaved, self.pages.changed)
            for name, value in changes.items()
            if isinstance(value, bytes)
        }
        return partial(_read_archive, self._store, unsaved)

    def on_finished(self, event: Finished, now: float) -> None:
        if event.name == _CHECKPOINT and self._saving is not None:
            if event.error is None:
                self.checkpointed, self._unsaved = self._saving, {}
            else:
                logger.error("checkpoint failed; it will be tried again", error=str(event.error))
                self._not_before = now + _RETRY_SECONDS
            self._saving, self._has_failed = None, event.error is not None

    def _make_room(self, error: OSError) -> None:
        """Free what was held back for a full disk. Any other error is raised again."""
        if not is_disk_full(error):
            raise error
        self.is_full, self._room_left = True, 0
        self._space.release()
        self.log.spares.shrink(room=0)

    def _checkpoint_due(self, now: float) -> bool:
        return (
            self._has_failed
            or self.log.end.segment > self.checkpointed.segment
            or self.changes >= self._tuning.checkpoint_changes
            or len(self.pages.changed) >= self._tuning.checkpoint_pages
            or (self.changes > 0 and now - self._last_attempt >= self._tuning.checkpoint_seconds)
        )


def _save(store: CheckpointStore, changes: Changes, root: bytes) -> None:
    store.save({**pack_changes(changes), _ROOT: root})


def _read_archive(
    store: CheckpointStore, unsaved: dict[str, bytes], names: Iterable[str]
) -> Iterator[tuple[str, bytes]]:
    for is_unsaved, some in groupby(names, unsaved.__contains__):
        if is_unsaved:
            yield from ((name, unsaved[name]) for name in some)
        else:
            yield from store.archived(some)
