"""The master's state on disk: records into the log, checkpoints out, and replay at start."""

import msgspec

from blizzard.actors.master.apply import apply
from blizzard.actors.master.records import Group, Record
from blizzard.actors.master.state import State
from blizzard.actors.runtime.contract import Outbox
from blizzard.actors.runtime.log import Damage
from blizzard.actors.runtime.storage import Storage, Volume
from blizzard.actors.runtime.store import StoreDamaged
from blizzard.wire.errors import CannotStart

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Group).decode


class Journal:
    def __init__(self, volume: Volume, wall: float, now: float) -> None:
        self._where = volume.where
        try:
            self.storage = Storage(volume)
        except StoreDamaged as error:
            raise self._damaged(str(error)) from None
        self.state = State(self.storage.pages, self.storage.summary)
        self._unwritten: list[Record] = []
        self._first_unwritten = 0
        self._replay()
        # The wall clock is read once, so a jump in it cannot move the queue clock of a running
        # master. Across a restart the queue clock never goes back.
        self._clock_offset = max(wall, self.state.root.time_ms / 1000) - now
        self.set_time(now)

    def set_time(self, now: float) -> None:
        """The records of a group share one time, so the clock moves only between groups."""
        if not self._unwritten:
            root = self.state.root
            root.time_ms = max(root.time_ms, int((now + self._clock_offset) * 1000))

    def record(self, record: Record) -> None:
        """Takes effect at once. The turn's sync makes it durable before anyone is told."""
        if not self._unwritten:
            self._first_unwritten = self.state.root.index + 1
        apply(self.state, record)
        self._unwritten.append(record)

    def sync(self) -> None:
        self._write()
        self.storage.log.sync()

    def tend(self, now: float, outbox: Outbox) -> None:
        self._write()
        storage = self.storage
        storage.tend(now, outbox, self.state.summarize)
        for segment in sorted(storage.log.sizes):
            if segment < storage.checkpointed.segment:
                storage.log.drop(segment)

    def _write(self) -> None:
        if self._unwritten:
            root, count = self.state.root, len(self._unwritten)
            group = Group(root.epoch, self._first_unwritten, root.time_ms, self._unwritten)
            self.storage.append(_encode(group), count)
            self._unwritten = []

    def _replay(self) -> None:
        state = self.state
        for found in self.storage.log.replay(self.storage.checkpointed):
            if isinstance(found, Damage):
                raise self._damaged(f"{found.file} is unreadable at byte {found.offset}")
            group = _decode(found[1])
            if group.index != state.root.index + 1:
                raise self._damaged(f"the log jumps from {state.root.index} to {group.index}")
            state.root.epoch, state.root.time_ms = group.epoch, group.time_ms
            for record in group.records:
                apply(state, record)
            self.storage.changes += len(group.records)
            state.offered.clear()
            state.alarms.clear()

    def _damaged(self, cause: str) -> CannotStart:
        return CannotStart(
            f"the master's state in {self._where} is damaged: {cause}. Nothing was changed, "
            "and the nodes keep their data; rebuild the master with `blizzard recover`"
        )
