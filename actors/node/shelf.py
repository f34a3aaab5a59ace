"""The batches that a node holds: a log of them, and an index of where each lies."""

from collections import Counter

import msgspec
import structlog

from blizzard.actors.runtime.contract import Outbox
from blizzard.actors.runtime.log import Damage, Location
from blizzard.actors.runtime.pages import PagedMap
from blizzard.actors.runtime.storage import Storage, Volume
from blizzard.actors.runtime.store import StoreDamaged
from blizzard.wire.values import Stamp, Value

logger = structlog.get_logger()


class Put(Value, frozen=True, tag=True):
    batch: int
    block: bytes


class Drop(Value, frozen=True, tag=True):
    batches: list[int]


class Saw(Value, frozen=True, tag=True):
    stamp: Stamp


Record = Put | Drop | Saw


class _Summary(msgspec.Struct):
    seen: Stamp | None
    live_bytes: dict[int, int]


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Record).decode
_decode_put = msgspec.msgpack.Decoder(Put).decode


class Shelf:
    def __init__(self, volume: Volume) -> None:
        self.storage = _open_storage(volume)
        self._log = self.storage.log
        self._index = PagedMap(self.storage.pages, "index", int, Location)
        self._live_bytes: Counter[int] = Counter()
        self.seen: Stamp | None = None
        if self.storage.summary:
            summary = msgspec.msgpack.decode(self.storage.summary, type=_Summary)
            self.seen = summary.seen
            self._live_bytes.update(summary.live_bytes)
        for found in self._log.replay(self.storage.checkpointed):
            if isinstance(found, Damage):
                logger.error("log damaged; its batches are lost here", **found._asdict())
            else:
                self._apply(_decode(found[1]), found[0])
                self.storage.changes += 1

    @property
    def used_bytes(self) -> int:
        return self._live_bytes.total()

    def get(self, batch: int) -> bytes | None:
        location = self._index.get(batch)
        content = None if location is None else self._log.read(location)
        return None if content is None else _decode_put(content).block

    def put(self, batch: int, block: bytes) -> bool:
        """Returns False if other bytes already have that id."""
        held = self.get(batch)
        if held is None:
            self._write(Put(batch, block))
        return held is None or held == block

    def drop(self, batches: tuple[int, ...]) -> None:
        held = [batch for batch in batches if self._index.get(batch) is not None]
        if held:
            self._write(Drop(held), len(held))

    def note(self, stamp: Stamp) -> None:
        """Remember how far the master's history is known to have come."""
        if self.seen is None or stamp.index > self.seen.index:
            self._write(Saw(stamp))

    def tend(self, now: float, outbox: Outbox) -> None:
        self.storage.tend(now, outbox, self._summarize)
        for segment in sorted(self._log.sizes.keys() - self._live_bytes.keys()):
            if segment < self.storage.checkpointed.segment:
                self._log.sync()
                self._log.drop(segment)

    def _summarize(self) -> bytes:
        return _encode(_Summary(self.seen, dict(self._live_bytes)))

    def _write(self, record: Record, changes: int = 1) -> None:
        self._apply(record, self.storage.append(_encode(record), changes))

    def _apply(self, record: Record, location: Location) -> None:
        match record:
            case Put():
                self._forget(record.batch)
                self._index.put(record.batch, location)
                self._live_bytes[location.segment] += location.length
            case Drop():
                for batch in record.batches:
                    self._forget(batch)
            case Saw():
                self.seen = record.stamp

    def _forget(self, batch: int) -> None:
        if self._index.get(batch) is not None:
            segment, _, length = self._index.pop(batch)
            self._live_bytes[segment] -= length
            if not self._live_bytes[segment]:
                del self._live_bytes[segment]


def _open_storage(volume: Volume) -> Storage:
    try:
        return Storage(volume)
    except StoreDamaged as error:
        logger.error("index damaged; rebuilding it from the log", reason=str(error))
        volume.store.clear()
        return Storage(volume)
