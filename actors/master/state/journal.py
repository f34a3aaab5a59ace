"""The master's state on disk: records into the log, checkpoints out, and replay at start."""

from collections.abc import Callable
from random import Random

import msgspec

from blizzard.actors.master.state.apply import apply
from blizzard.actors.master.state.consequences import Consequences
from blizzard.actors.master.state.numbering import draw_skip
from blizzard.actors.master.state.records import Decisions, Record, Started
from blizzard.actors.master.state.tables import State
from blizzard.actors.runtime.contract import Outbox
from blizzard.actors.runtime.storage.checkpoints import StoreDamaged
from blizzard.actors.runtime.storage.directory import raise_format
from blizzard.actors.runtime.storage.log import Damage
from blizzard.actors.runtime.storage.volume import Storage, Volume
from blizzard.wire.errors import CannotStart
from blizzard.wire.values import NUMBER_MAX

_UNAPPLIED_RECORDS_MAX = 64
# A few records can be much work, but no more than the leader did in the time that they span.
_UNAPPLIED_MS_MAX = 20

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Decisions).decode
_skim = msgspec.msgpack.Decoder(tuple[int, int, int, list[msgspec.Raw]]).decode


LogListener = Callable[[int, bytes, int], None]
"""Gets each encoded `Decisions`, as: the log index before it, its content, its last index."""


class Journal:
    def __init__(
        self, volume: Volume, wall: float, now: float, listener: LogListener | None = None
    ) -> None:
        self._volume = volume
        self._listener = listener
        try:
            self.storage = Storage(volume)
        except StoreDamaged as error:
            raise self._damaged(str(error)) from None
        self.state = State(self.storage.pages, self.storage.summary)
        self._unwritten: list[Record] = []
        self._first_unwritten = 0
        self._unapplied: list[bytes] = []
        self._unapplied_records = 0
        self.on_consequences: Callable[[Consequences], None] = lambda _: None
        """Hears what follows from each new record."""
        self.replayed_deletes: list[tuple[int, tuple[str, ...]]] = []
        """Deletes that follow from the log since its checkpoint. They may never have been sent."""
        for found in self.storage.log.replay(self.storage.checkpointed):
            if isinstance(found, Damage):
                raise self._damaged(f"{found.file} is unreadable at byte {found.offset}")
            self._replay(found[1])
        self.start_clock(wall, now)
        self.wall_at_start = wall
        """For the master that is made on it, so a takeover sets it afresh."""
        self._format = volume.identity.format
        self._synced = 0
        self.on_standbys = NUMBER_MAX
        """In a group, the leader keeps here the index that every standby that counts has."""

    @property
    def confirmed(self) -> int:
        """The index up to which no restart or failover can take the log back."""
        return min(self._synced, self.on_standbys)

    def allow_version(self, version: int) -> None:
        """Call it before the log or the checkpoint gets anything of that version."""
        if version > self._format:
            raise_format(self._volume.disk, self._volume.where, "master", version)
            self._format = version

    @property
    def end(self) -> int:
        """The index of the last record."""
        return self.state.root.index + self._unapplied_records

    def begin_incarnation(self, incarnation: int) -> None:
        if not self.state.is_empty:
            self.record(Started(incarnation))
            return
        self.record(Started(incarnation, draw_skip(Random(incarnation))))
        # The first release would replay that record without the skip, so save a checkpoint at once.
        self.storage.changes += self._volume.tuning.checkpoint_changes

    def start_clock(self, wall: float, now: float) -> None:
        # The wall clock is read once, so a jump in it cannot move the queue clock of a running
        # master. Across a restart the queue clock never goes back.
        self._clock_offset = max(wall, self.state.root.time_ms / 1000) - now
        self.set_time(now)

    def set_time(self, now: float) -> None:
        """Records that are written together share one time, so the clock waits for a `flush`."""
        if not self._unwritten:
            time_ms = int((now + self._clock_offset) * 1000)
            if time_ms > self.state.root.time_ms:
                self.state.root.time_ms = time_ms

    def record(self, record: Record) -> None:
        """Takes effect at once. The turn's sync makes it durable before anyone is told."""
        if not self._unwritten:
            self._first_unwritten = self.state.root.index + 1
        consequences = apply(self.state, record)
        self._unwritten.append(record)
        self.on_consequences(consequences)

    def sync(self) -> None:
        if self._unwritten:
            self.flush()
        self.storage.log.sync()
        self._synced = self.state.root.index

    def tend(self, now: float, outbox: Outbox) -> None:
        self.flush()
        storage = self.storage
        storage.tend(now, outbox, self.state.summarize)
        for segment in sorted(storage.log.sizes):
            if segment < storage.checkpointed.segment:
                storage.log.drop(segment)

    def flush(self) -> None:
        """Append the unwritten records to the log, as one `Decisions`."""
        if self._unwritten:
            root, count = self.state.root, len(self._unwritten)
            content = _encode(
                Decisions(root.epoch, self._first_unwritten, root.time_ms, self._unwritten)
            )
            self.storage.append(content, count)
            self._unwritten = []
            if self._listener is not None:
                self._listener(self._first_unwritten - 1, content, root.index)

    def follow(self, content: bytes) -> None:
        """On a standby: append one `Decisions` of the leader's log, if it is the next.

        `catch_up` applies it later. The leader waits only for the sync, and applying many together
        costs far less than applying each by itself.
        """
        epoch, index, time_ms, records = _skim(content)
        if index == self.end + 1:
            self.storage.append(content, 0)
            self._unapplied.append(content)
            self._unapplied_records += len(records)
            # A standby reports the incarnation, so apply at once whatever may begin a new one.
            may_restart = not epoch or epoch != self.state.root.epoch
            is_long = time_ms - self.state.root.time_ms > _UNAPPLIED_MS_MAX
            if may_restart or is_long or self._unapplied_records > _UNAPPLIED_RECORDS_MAX:
                self.catch_up()

    def catch_up(self) -> None:
        for content in self._unapplied:
            self._apply(_decode(content), content)
            self.replayed_deletes.clear()  # The leader sends them.
        self._unapplied, self._unapplied_records = [], 0

    def _replay(self, content: bytes) -> None:
        decisions = _decode(content)
        if decisions.index != self.state.root.index + 1:
            raise self._damaged(f"the log jumps from {self.state.root.index} to {decisions.index}")
        self._apply(decisions, content)

    def _apply(self, decisions: Decisions, content: bytes) -> None:
        state = self.state
        state.root.epoch, state.root.time_ms = decisions.epoch, decisions.time_ms
        for record in decisions.records:
            self.replayed_deletes += apply(state, record).deletes
        self.storage.changes += len(decisions.records)
        if self._listener is not None:
            self._listener(decisions.index - 1, content, state.root.index)

    def _damaged(self, cause: str) -> CannotStart:
        remedy = "rebuild the master with `blizzard recover`"
        if self._volume.identity.group:
            remedy = f"if another master leads, give this one an empty directory; if not, {remedy}"
        return CannotStart(
            f"the master's state in {self._volume.where} is damaged: {cause}. Nothing was changed, "
            f"and the nodes keep their data; {remedy}"
        )
