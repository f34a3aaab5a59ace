"""Sending the leader's log to the standbys, and tracking how far each has synced."""

from collections import deque
from dataclasses import dataclass, field

import msgspec
import structlog

from blizzard.actors.master.failover.snapshot import Snapshot
from blizzard.actors.master.failover.tail import Tail
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.runtime.contract import Outbox, Peer, Publish, Send
from blizzard.wire.group import Follow, MasterInstance, Shipment
from blizzard.wire.limits import MIB
from blizzard.wire.messages import Denied
from blizzard.wire.versions import too_old

LAG_SECONDS_MAX = 1.5
_SHIPMENT_BYTES = MIB
_SHIPMENTS_IN_FLIGHT_MAX = 4
_QUIET_SECONDS = 0.1
_PART_AGAIN_SECONDS = 0.5
_FORGET_SECONDS = 30.0

_encode = msgspec.msgpack.Encoder().encode

logger = structlog.get_logger()


@dataclass(slots=True)
class Follower:
    heard: float
    level_at: float
    """The standby has everything that the leader had at this time."""
    goal: tuple[int, float]
    """A log index and when the leader reached it. Syncing that far moves `level_at` on."""
    synced: int = 0
    """0 until its log is known to be a part of the leader's."""
    in_flight: deque[int] = field(default_factory=deque)
    moved: float = float("-inf")
    sent: float = float("-inf")
    snapshot: Snapshot | None = None
    part_sent: int = -1
    version: int = 0
    hears_nodes: bool = False

    def keeps_up(self, now: float) -> bool:
        return now - self.level_at <= LAG_SECONDS_MAX


class Shipping:
    def __init__(
        self,
        journal: Journal,
        tail: Tail,
        expected: list[MasterInstance],
        outbox: Outbox,
        now: float,
    ) -> None:
        self._journal = journal
        self._state = journal.state
        self._tail = tail
        self._outbox = outbox
        goal = self._state.root.index, now
        self.followers = {instance: Follower(now, now, goal) for instance in expected}

    def on_follow(self, peer: Peer, follow: Follow, now: float) -> None:
        root, position = self._state.root, follow.position
        if follow.epoch != root.epoch:
            return
        if follow.version < root.version:
            self._outbox.send(peer, Denied(too_old("master", follow.version, root.version)))
            return
        follower = self.followers.get(follow.instance)
        if follower is None:
            follower = Follower(now, float("-inf"), (root.index, now))
            self.followers[follow.instance] = follower
        follower.heard, follower.version = now, follow.version
        follower.hears_nodes = follow.hears_nodes
        if position and position.index > follower.synced and self._is_ours(follow):
            follower.synced, follower.moved = position.index, now
            while follower.in_flight and follower.in_flight[0] <= position.index:
                follower.in_flight.popleft()
        if follower.synced >= follower.goal[0]:
            follower.level_at = now if follower.synced == root.index else follower.goal[1]
            follower.goal = root.index, now
        if follower.synced and self._tail.reaches(follower.synced):
            follower.snapshot = None
        else:
            self._send_part(peer, follower, follow, now)

    def ship(self, now: float) -> None:
        end = self._tail.end
        for instance, follower in self.followers.items():
            if follower.version < self._state.root.version:
                continue  # It would append records that it cannot read.
            in_flight = follower.in_flight
            start = in_flight[-1] if in_flight else follower.synced
            if follower.synced and start < end and len(in_flight) < _SHIPMENTS_IN_FLIGHT_MAX:
                contents, last = self._tail.read(start, _SHIPMENT_BYTES)
                if contents:
                    follower.moved = follower.moved if in_flight else now
                    in_flight.append(last)
                    self._publish(instance, follower, _encode(contents), now)

    def on_tick(self, awaited: set[MasterInstance], now: float) -> None:
        for instance, follower in list(self.followers.items()):
            if now - follower.heard > _FORGET_SECONDS and instance not in awaited:
                del self.followers[instance]
            elif follower.in_flight and now - follower.moved > _QUIET_SECONDS:
                # PUB/SUB loses messages, so resend, unless the standby is silent: they'd pile up.
                if follower.heard > follower.moved:
                    follower.in_flight.clear()
            elif now - follower.sent >= _QUIET_SECONDS and now - follower.heard < LAG_SECONDS_MAX:
                self._publish(instance, follower, b"", now)
        starts = (
            each.snapshot.position.index if each.snapshot else each.synced
            for each in self.followers.values()
        )
        self._tail.pinned = min(filter(None, starts), default=None)

    def excuse_pause(self, pause: float) -> None:
        for follower in self.followers.values():
            follower.level_at += pause

    def _is_ours(self, follow: Follow) -> bool:
        # `has_history` accepts stamps from before a `recover`, but no standby can build on those.
        return (
            follow.position is not None
            and follow.position.index >= self._state.root.first_index
            and self._state.has_history(follow.position)
        )

    def _publish(
        self, instance: MasterInstance, follower: Follower, payload: bytes, now: float
    ) -> None:
        follower.sent = now
        root = self._state.root
        shipment = Shipment(root.epoch, root.time_ms, root.version)
        self._outbox.add(Publish(instance.topic, shipment, payload))

    def _send_part(self, peer: Peer, follower: Follower, follow: Follow, now: float) -> None:
        snapshot = follower.snapshot
        if snapshot is None or not self._tail.reaches(snapshot.position.index):
            snapshot = follower.snapshot = Snapshot(self._journal)
            follower.part_sent = -1
            logger.info("sending a snapshot", standby=follow.instance.address, parts=snapshot.count)
        number = follow.parts if follow.snapshot == snapshot.position.index else 0
        is_repeat = number <= follower.part_sent and now - follower.moved < _PART_AGAIN_SECONDS
        if number < snapshot.count and not is_repeat:
            follower.part_sent, follower.moved = number, now
            self._outbox.add(Send(peer, *snapshot.part(number)))
