"""A standby's copy of the log: it applies what the leader ships, and says how far it has synced."""

import msgspec
import structlog

from blizzard.actors.master.failover.group_record import GroupRecord
from blizzard.actors.master.failover.snapshot import Download
from blizzard.actors.master.failover.tail import Tail
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.runtime.contract import Hangup, Outbox, Subscribe
from blizzard.actors.runtime.storage.volume import Volume
from blizzard.wire.errors import CannotStart
from blizzard.wire.group import Follow, MasterInstance, Shipment, SnapshotPart
from blizzard.wire.values import Stamp
from blizzard.wire.versions import RELEASE, VERSION

_REPORT_SECONDS = 0.1
_SILENT_SECONDS = 0.25
_REDIAL_SECONDS = 3.0
_NODES_HEARD_SECONDS = 1.0

_decode = msgspec.msgpack.Decoder(list[bytes]).decode

logger = structlog.get_logger()


class Standby:
    def __init__(
        self, volume: Volume, instance: MasterInstance, outbox: Outbox, wall: float, now: float
    ) -> None:
        self._volume = volume
        self._instance = instance
        self._outbox = outbox
        self._open(now)
        self._epoch = self._clock_epoch = 0
        self._leader = self._publisher = self._leader_id = ""
        self._heard = self._dialled = self._reported = float("-inf")
        self.node_heard = float("-inf")
        self._download: Download | None = None
        self._has_news = False
        self.clock_offset = wall - now
        """Follows the leader's queue clock, so that a takeover moves no deadline."""

    @property
    def journal(self) -> Journal:
        """The journal, after applying everything that has been shipped."""
        self._journal.catch_up()
        return self._journal

    def sync(self) -> None:
        self._journal.sync()

    def live_leader(self, now: float) -> str:
        """The leader's address, or "" if it has gone quiet."""
        return self._leader if now - self._heard < _SILENT_SECONDS else ""

    def follow(self, group_record: GroupRecord, now: float) -> None:
        if group_record.epoch > self._epoch and group_record.leader is not None:
            self.hang_up()
            self._epoch, self._download, self._heard = group_record.epoch, None, float("-inf")
            if group_record.leader.address != self._instance.address:
                logger.info(
                    "following", leader=group_record.leader.address, epoch=group_record.epoch
                )
                self._leader, self._publisher = group_record.leader.address, group_record.publisher
                self._leader_id = group_record.leader.id
                self._dial(now)

    def hang_up(self) -> None:
        if self._leader:
            self._outbox.add(Hangup(self._leader))
            self._outbox.add(Hangup(self._publisher))
        self._leader = self._publisher = ""

    def on_shipment(self, shipment: Shipment, payload: bytes, now: float) -> None:
        # The leader ships records only once it has seen that this log is a part of its own.
        if shipment.epoch == self._epoch:
            # Shipments can be delayed, so the least delayed one gives the leader's time.
            offset = shipment.time_ms / 1000 - now
            if offset > self.clock_offset or self._clock_epoch != self._epoch:
                self.clock_offset, self._clock_epoch = offset, self._epoch
            self._hear(now)
            if payload:
                self._has_news, self._download = True, None
                self._journal.allow_version(shipment.version)
                for content in _decode(payload):
                    self._journal.follow(content)

    def on_part(self, part: SnapshotPart, payload: bytes, now: float) -> None:
        state, download = self.journal.state, self._download
        # A late copy of an old snapshot must not undo what was reported as synced.
        if part.epoch != self._epoch or (
            state.root.epoch == part.epoch and state.root.index >= part.position.index
        ):
            return
        if download is None or part.position.index > download.position.index:
            download = self._download = Download(part.position, part.count)
        if (part.position, part.number) == (download.position, download.parts):
            self._journal.allow_version(part.version)
            download.add(payload)
            self._has_news = True
            self._hear(now)

    def on_tick(self, now: float) -> None:
        self._has_news |= now - self._reported >= _REPORT_SECONDS
        if self._leader and now - max(self._heard, self._dialled) > _REDIAL_SECONDS:
            self._outbox.add(Hangup(self._leader))
            self._dial(now)
        if self._download is None or not self._download.is_whole:
            self.journal.tend(now, self._outbox)

    def report(self, now: float) -> None:
        """For the end of each turn. Like any reply, the report waits for the turn's sync."""
        download = self._download
        if download is not None and download.is_whole and not self._journal.storage.is_saving:
            download.install(self.journal)
            self._open(now)
            logger.info("snapshot installed", index=download.position.index)
            self._download, self._has_news, download = None, True, None
        if self._has_news and self._leader:
            self._has_news, self._reported = False, now
            history = self._journal.state.root.history
            position = Stamp(history[-1].incarnation, self._journal.end) if history else None
            progress = (download.position.index, download.parts) if download else (0, 0)
            hears_nodes = now - self.node_heard < _NODES_HEARD_SECONDS
            follow = Follow(
                self._instance, self._epoch, position, *progress, VERSION, hears_nodes, RELEASE
            )
            self._outbox.send(self._leader, follow)

    def _hear(self, now: float) -> None:
        # A copy would pass for the leader restarted, and could take over while that still leads.
        if self._leader_id == self._instance.id:
            raise CannotStart(
                f"{self._volume.where} is a copy of the directory of the leader at {self._leader}; "
                "give this master an empty directory, and it fetches the state by itself"
            )
        self._heard = now

    def _dial(self, now: float) -> None:
        self._dialled, self._has_news = now, True
        self._outbox.add(Subscribe(self._publisher, self._instance.topic))

    def _open(self, now: float) -> None:
        self.tail = Tail()
        self._journal = Journal(self._volume, 0.0, now, self.tail.add)
