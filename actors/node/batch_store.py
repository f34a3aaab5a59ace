"""The batches that a node holds: a log of them, and an index of where each lies."""

from collections import Counter

import msgspec
import structlog

from blizzard.actors.runtime.contract import Outbox
from blizzard.actors.runtime.storage.checkpoints import StoreDamaged
from blizzard.actors.runtime.storage.log import Damage, Location
from blizzard.actors.runtime.storage.pages import PagedMap
from blizzard.actors.runtime.storage.segment import HEADER_BYTES
from blizzard.actors.runtime.storage.space import is_disk_full
from blizzard.actors.runtime.storage.volume import Storage, Volume
from blizzard.wire.batch import ENVELOPE_BYTES
from blizzard.wire.pieces import Piece, read_pieces
from blizzard.wire.values import Stamp, Value

logger = structlog.get_logger()


class Put(Value, frozen=True, tag="Put"):
    batch: int
    generation: int
    block: bytes


class Drop(Value, frozen=True, tag="Drop"):
    batches: list[int]


class Saw(Value, frozen=True, tag="Saw"):
    stamp: Stamp


Record = Put | Drop | Saw


class Copy(Value, frozen=True):
    """`generation` is the master's log index when it ordered the copy; 0 for a client's store."""

    segment: int
    offset: int
    length: int
    generation: int


class _Summary(msgspec.Struct):
    seen: Stamp | None
    live_bytes: dict[int, int]


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Record).decode
_decode_put = msgspec.msgpack.Decoder(Put).decode


class BatchStore:
    def __init__(self, volume: Volume) -> None:
        self.storage = _open_storage(volume)
        self._log = self.storage.log
        self.index = PagedMap(self.storage.pages, "index", int, Copy)
        self.live_bytes: Counter[int] = Counter()
        self.seen: Stamp | None = None
        self.losses = 0
        """How many damaged copies were dropped since the start."""
        if self.storage.summary:
            summary = msgspec.msgpack.decode(self.storage.summary, type=_Summary)
            self.seen = summary.seen
            self.live_bytes.update(summary.live_bytes)
        for found in self._log.replay(self.storage.checkpointed):
            if isinstance(found, Damage):
                logger.error("log damaged; the batches there will be fetched", **found._asdict())
            else:
                self._apply(_decode(found[1]), found[0])
                self.storage.changes += 1

    def room(self) -> int:
        return self.storage.room()

    def get(self, batch: int) -> bytes | None:
        copy = self.index.get(batch)
        if copy is None:
            return None
        content = self._log.read(Location(copy.segment, copy.offset, copy.length))
        if content is None:
            logger.error("copy damaged; it will be fetched again", batch=batch, at=copy.segment)
            self.losses += 1
            self._write_or_remember(Drop([batch]))
            return None
        return _decode_put(content).block

    def pieces(
        self, batch: int, copy: Copy, ranges: list[tuple[int, int]]
    ) -> tuple[str, tuple[Piece, ...]] | None:
        """As `read_pieces`. Damage is left for `get` to find."""
        size = _block_bytes(batch, copy) - ENVELOPE_BYTES
        content_at = copy.offset + copy.length - size

        def read(start: int, end: int) -> bytes:
            if not 0 <= start < end <= size:
                return b""
            return self._log.read_unchecked(copy.segment, content_at + start, end - start)

        return read_pieces(batch, size, read, ranges)

    def put(self, batch: int, block: bytes, generation: int = 0) -> bool:
        """Returns False if there is no room, or if other bytes already have that id."""
        held = self.get(batch)
        if held is None:
            return self.storage.has_room_for(len(block)) and self._write(
                Put(batch, generation, block)
            )
        if held != block:
            return False
        is_current = self.index[batch].generation >= generation
        return is_current or self._write(Put(batch, generation, block))

    def squeeze_in(self, batch: int, block: bytes) -> bool:
        """For a batch that found no room, but whose commit the master has already logged."""
        is_allowed = self.get(batch) is None and self.storage.borrow_room(len(block))
        return is_allowed and self._write(Put(batch, 0, block))

    def move(self, batch: int) -> bool:
        """Rewrite a batch at the end of the log, even within the space that new data leaves."""
        block = self.get(batch)
        return block is None or self._write(Put(batch, self.index[batch].generation, block))

    def drop(self, batches: tuple[int, ...], ordered_at: int) -> None:
        """A copy made since the delete was ordered stays."""
        copies = ((batch, self.index.get(batch)) for batch in batches)
        doomed = [batch for batch, copy in copies if copy and copy.generation < ordered_at]
        if doomed:
            self._write_or_remember(Drop(doomed), len(doomed))

    def note(self, stamp: Stamp) -> None:
        """Remember how far the master's history is known to have come."""
        if self.seen is None or stamp.index > self.seen.index:
            self._write_or_remember(Saw(stamp))

    def tend(self, now: float, outbox: Outbox) -> None:
        self.storage.tend(now, outbox, self._summarize)
        for segment in sorted(self._log.sizes.keys() - self.live_bytes.keys()):
            if segment < self.storage.checkpointed.segment:
                # Whatever was moved out of it must be durable in its new place first.
                self._log.sync()
                self._log.drop(segment)

    def _summarize(self) -> bytes:
        return _encode(_Summary(self.seen, dict(self.live_bytes)))

    def _write(self, record: Record, changes: int = 1) -> bool:
        try:
            location = self.storage.append(_encode(record), changes)
        except OSError as error:
            if not is_disk_full(error):
                raise
            return False
        self._apply(record, location)
        return True

    def _write_or_remember(self, record: Drop | Saw, changes: int = 1) -> None:
        """On a full disk the record applies only in memory. After a restart the master resends."""
        if not self._write(record, changes):
            self._apply(record, Location(0, 0, 0))

    def _apply(self, record: Record, location: Location) -> None:
        match record:
            case Put():
                replaced = self.index.put(record.batch, Copy(*location, record.generation))
                self.live_bytes[location.segment] += location.length
                if replaced is not None:
                    self._count_dead(replaced)
            case Drop():
                for batch in record.batches:
                    if self.index.get(batch) is not None:
                        self._count_dead(self.index.pop(batch))
            case Saw():
                self.seen = record.stamp

    def _count_dead(self, copy: Copy) -> None:
        self.live_bytes[copy.segment] -= copy.length
        if not self.live_bytes[copy.segment]:
            del self.live_bytes[copy.segment]


def _block_bytes(batch: int, copy: Copy) -> int:
    """The block ends its record, behind a MessagePack header of 2, 3 or 5 bytes."""
    with_header = copy.length - HEADER_BYTES - len(_encode(Put(batch, copy.generation, b""))) + 2
    return with_header - (5 if with_header >= 2**16 + 5 else 3 if with_header >= 2**8 + 3 else 2)


def _open_storage(volume: Volume) -> Storage:
    try:
        return Storage(volume)
    except StoreDamaged as error:
        logger.error("index damaged; rebuilding it from the log", reason=str(error))
        volume.store.clear()
        return Storage(volume)
