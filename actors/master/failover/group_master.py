"""One master of a group: a standby until it wins the lead, and then the leader until it stops."""

from collections.abc import Callable
from dataclasses import replace
from random import Random

import msgspec
import structlog

from blizzard.actors.master.actor import Master
from blizzard.actors.master.failover.election import Election
from blizzard.actors.master.failover.group_record import (
    ETCD_CALL,
    EtcdCalls,
    GroupRecord,
    Registry,
    View,
)
from blizzard.actors.master.failover.leader import Leader
from blizzard.actors.master.failover.standby import Standby
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.runtime.contract import (
    Drained,
    Effect,
    Event,
    Finished,
    Outbox,
    Received,
    Rejected,
    Tick,
)
from blizzard.actors.runtime.storage.directory import read_identity, save_identity
from blizzard.actors.runtime.storage.volume import Volume
from blizzard.wire.errors import CannotStart
from blizzard.wire.group import Canvass, MasterInstance, Shipment, SnapshotPart
from blizzard.wire.messages import Contact, Denied, FindLeader, Heartbeat, LeaderAt, Request

_TICK_SECONDS = 0.05
_CALM_READ_SECONDS = 0.5
_EAGER_READ_SECONDS = 0.1

logger = structlog.get_logger()

MasterFactory = Callable[[Volume, Journal, float], Master]
"""Makes the master's logic on a journal that is up to date, given the time."""


class GroupMaster:
    def __init__(
        self,
        volume: Volume,
        contact: Contact,
        group: str,
        registry: Registry,
        make_master: MasterFactory,
        random: Random,
        wall: float,
        now: float,
    ) -> None:
        self._volume = volume
        self._group = group
        self._make_master = make_master
        self._outbox = outbox = Outbox()
        self.instance = MasterInstance(volume.identity.id, random.getrandbits(62), contact.address)
        self._etcd_calls = EtcdCalls(registry, outbox)
        self._election = Election(self.instance, contact.publisher, outbox)
        self._latest_age = 0, 0
        self._wall_offset = wall - now
        self._refusals: set[str] = set()
        self.standby = Standby(volume, self.instance, outbox, wall, now)
        self.leader: Leader | None = None

    def handle(self, event: Event, now: float) -> list[Effect]:
        if type(event) is Finished and event.name == ETCD_CALL:
            view = self._etcd_calls.on_finished(event, now)
            if view is not None:
                (self._on_view if self.leader is None else self.leader.on_view)(view, now)
        elif type(event) is Received and type(event.message) is Canvass:
            self._election.on_canvass(event.message, now)
            self._election.answer(event.peer, event.message, self.standby.journal.state)
        elif type(event) is Rejected:
            self._on_refusal(event.reason)
        elif type(event) is Received and type(event.message) is Denied:
            self._on_refusal(event.message.text)
        elif self.leader is not None:
            self.leader.handle(event, now)
        else:
            self._stand_by(event, now)
        return self._outbox.take()

    def sync(self) -> None:
        (self.leader or self.standby).sync()

    def tick_interval(self) -> float:
        return _TICK_SECONDS if self.leader is None else self.leader.tick_interval()

    def spacing(self) -> float:
        return 0.0 if self.leader is None else self.leader.master.crowd.spacing

    def _on_refusal(self, reason: str) -> None:
        if reason not in self._refusals:
            self._refusals.add(reason)
            logger.error("refused by another master; still trying", reason=reason)

    def _stand_by(self, event: Event, now: float) -> None:
        match event:
            case Received():
                self._on_message(event, now)
            case Drained():
                self.standby.report(now)
            case Tick():
                self.standby.on_tick(now)
                self._wall_offset = event.wall - now
                is_calm = self.standby.live_leader(now)
                if self._etcd_calls.is_due(
                    _CALM_READ_SECONDS if is_calm else _EAGER_READ_SECONDS, now
                ):
                    self._etcd_calls.read(now)
            case Finished():
                self.standby.journal.storage.on_finished(event, now)

    def _on_message(self, event: Received, now: float) -> None:
        match message := event.message:
            # Only a leader that this standby dialled may write to its log.
            case Shipment() if isinstance(event.peer, str):
                self.standby.on_shipment(message, event.payload, now)
            case SnapshotPart() if isinstance(event.peer, str):
                self.standby.on_part(message, event.payload, now)
            case Heartbeat() | Request() | FindLeader():
                if isinstance(message, Heartbeat):
                    self._election.on_heartbeat(message)
                    self.standby.node_heard = now
                self._outbox.send(event.peer, LeaderAt(self.standby.live_leader(now)))

    def _on_view(self, view: View, now: float) -> None:
        group_record = view.group_record()
        if group_record is not None:
            self._join(group_record)
            if group_record.age < self._latest_age:
                # etcd has gone back in time, so it may list masters that have since fallen behind.
                group_record = None
            elif group_record.leader == self.instance:
                self._lead(view, group_record, now)
                return
            else:
                self._latest_age = group_record.age
                self.standby.follow(group_record, now)
        if view.is_led:
            self._election.call_off()
        elif bid := self._election.bid(
            group_record, self.standby.journal.state, self._volume.identity, now
        ):
            self._etcd_calls.swap(view, bid, now)

    def _join(self, group_record: GroupRecord) -> None:
        identity = self._volume.identity
        if group_record.cluster != identity.cluster and not self.standby.journal.state.is_empty:
            raise CannotStart(
                f"{self._volume.where} belongs to another cluster than the group {self._group!r} "
                "in etcd; its data is untouched. Choose another --group, or give this master an "
                "empty directory"
            )
        joined = msgspec.structs.replace(identity, cluster=group_record.cluster, group=self._group)
        if joined != identity:
            # The journal may have raised the format since the identity was read.
            stored = read_identity(self._volume.disk, self._volume.where, "master")
            save_identity(self._volume.disk, msgspec.structs.replace(joined, format=stored.format))
            self._volume = replace(self._volume, identity=joined)

    def _lead(self, view: View, group_record: GroupRecord, now: float) -> None:
        standby, journal = self.standby, self.standby.journal
        standby.hang_up()
        journal.state.root.epoch = group_record.epoch
        journal.start_clock(standby.clock_offset + now, now)
        journal.wall_at_start = self._wall_offset + now
        master = self._make_master(self._volume, journal, now)
        self.leader = Leader(master, standby.tail, view, self._etcd_calls, self._outbox, now)
        self.leader.on_view(view, now)
        logger.info("leading", epoch=group_record.epoch, index=journal.state.root.index)
