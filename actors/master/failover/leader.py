"""A group's leader: no reply leaves until every standby that etcd may list has synced its records.

That rule also fences a deposed leader. Its successor is a listed standby, which stops reporting to
it, and which it can no longer remove from the group record. So it confirms nothing more.
"""

from collections import deque
from typing import Any

import msgspec
import structlog

from blizzard.actors.master.actor import Master
from blizzard.actors.master.failover.group_record import EtcdCalls, GroupRecord, View
from blizzard.actors.master.failover.shipping import LAG_SECONDS_MAX, Shipping
from blizzard.actors.master.failover.tail import Tail
from blizzard.actors.master.state.records import Placed
from blizzard.actors.runtime.contract import Drained, Event, Finished, Outbox, Received, Send, Tick
from blizzard.wire.errors import CannotStart
from blizzard.wire.group import Follow, MasterInstance, Shipment, SnapshotPart
from blizzard.wire.messages import Heartbeat

_RENEW_SECONDS = 0.4
_STALLED_SECONDS = 2 * LAG_SECONDS_MAX
_STALLED_TICK_SECONDS = 0.05
_PAUSE_SECONDS = 0.5
# Less than a standby may lag, so that a leader that is cut off knows before it would drop them.
_UNCALLED_SECONDS = 1.0
_STEP_DOWN_SECONDS = 3.0
_NOTHING = Placed((), ())

logger = structlog.get_logger()


class Deposed(CannotStart):
    def __init__(self) -> None:
        super().__init__(
            "another master has taken the lead; start this one again, and it becomes a standby"
        )


class Leader:
    def __init__(
        self,
        master: Master,
        tail: Tail,
        view: View,
        etcd_calls: EtcdCalls,
        outbox: Outbox,
        now: float,
    ) -> None:
        group_record = view.group_record()
        assert group_record is not None and group_record.leader is not None
        self.master = master
        self._journal = master.journal
        self._root = master.state.root
        self._etcd_calls = etcd_calls
        self._outbox = outbox
        self._view, self._group_record, self._instance = view, group_record, group_record.leader
        self._shipping = Shipping(master.journal, tail, list(group_record.in_sync[1:]), outbox, now)
        self._proposed: set[MasterInstance] = set()
        """The masters listed by a swap that may have happened, or may happen yet."""
        self._lost_at: int | None = None
        """The log index at which etcd was found to have lost the group record."""
        self._releases: dict[MasterInstance, str] = {}
        self._replies: list[Send] = []
        self._held: deque[tuple[int, float, list[Send]]] = deque()
        # Earlier leaders may have confirmed all that comes before this one's first record.
        self.confirmed = self._synced = self._root.history[-1].index - 1
        self._last_turn = now
        self._called = now
        """When a node or a client was last heard."""
        self._is_stepping_down = False
        master.journal.flush()
        master.journal.on_standbys = self.confirmed
        master.upgrade.standby_versions = self._standby_versions
        master.status.group = self._describe

    def handle(self, event: Event, now: float) -> None:
        if now - self._last_turn > _PAUSE_SECONDS:
            # The leader itself was paused, so the standbys are not to blame for lagging.
            # Some of the time still counts, or recurring pauses would hide a dead standby.
            self._shipping.excuse_pause(now - self._last_turn - _PAUSE_SECONDS / 2)
        self._last_turn = now
        match event:
            case Received(message=Follow() as follow):
                self._shipping.on_follow(event.peer, follow, now)
                if follow.instance not in self._releases:
                    self._note_release(follow)
                self._release(now)
            case Received(message=Shipment() | SnapshotPart()):
                pass
            case Received(message=Heartbeat() as beat) if self._shows_successor(beat, now):
                raise Deposed
            case Received():
                self._called = now
                self._pass_on(event, now)
            case Drained():
                self._pass_on(event, now)
                self._end_turn(now)
            case Tick():
                self._pass_on(event, now)
                self._shipping.on_tick(self._awaited(now), now)
                self._tend_group_record(now)
            case _:
                self._pass_on(event, now)

    def sync(self) -> None:
        self.master.sync()
        self._synced = self._root.index

    def tick_interval(self) -> float:
        stalled = self._is_stalled(self._last_turn)
        return _STALLED_TICK_SECONDS if stalled else self.master.tick_interval()

    def has_lease(self, now: float) -> bool:
        return self._lost_at is None and now < self._etcd_calls.lease_ends

    def on_view(self, view: View, now: float) -> None:
        group_record, ours = view.group_record(), self._group_record
        if group_record is None or (
            group_record.cluster == ours.cluster and group_record.age < ours.age
        ):
            if self._lost_at is None:
                logger.error("etcd has lost the group's record; writing it again")
                self._journal.record(_NOTHING)
                self._lost_at = self._root.index
            self._view = view
            return
        if group_record.leader != self._instance:
            raise Deposed
        if group_record != ours:
            self._proposed.clear()
        if group_record.in_sync != ours.in_sync:
            logger.info(
                "in sync", standbys=[instance.address for instance in group_record.in_sync[1:]]
            )
        self._view, self._group_record, self._lost_at = view, group_record, None

    def _pass_on(self, event: Event, now: float) -> None:
        if isinstance(event, Finished) or not self._is_stalled(now):
            for effect in self.master.handle(event, now):
                # What the master sends early rests only on records that are confirmed.
                if type(effect) is Send and not effect.early:
                    self._replies.append(effect)
                else:
                    self._outbox.add(effect)

    def _is_stalled(self, now: float) -> bool:
        """While stalled, input is dropped so that replies do not pile up. `Master` sees a pause."""
        return bool(self._held) and now - self._held[0][1] > _STALLED_SECONDS

    def _shows_successor(self, beat: Heartbeat, now: float) -> bool:
        return (
            not self.has_lease(now)
            and beat.cluster == self._group_record.cluster
            and beat.seen is not None
            and not self.master.state.has_history(beat.seen)
        )

    def _end_turn(self, now: float) -> None:
        if self._replies:
            # With no etcd lease, log a no-op: the standbys' reports prove that this still leads.
            if not self.has_lease(now):
                self._journal.record(_NOTHING)
            self._held.append((self._root.index, now, self._replies))
            self._replies = []
        self._journal.flush()
        self._shipping.ship(now)
        self._release(now)

    def _awaited(self, now: float) -> set[MasterInstance]:
        """The standbys to wait for: those that etcd might list, or that are about to be listed."""
        followers = self._shipping.followers
        keeping_up = (
            instance for instance, follower in followers.items() if follower.keeps_up(now)
        )
        return {*self._group_record.in_sync[1:], *self._proposed, *keeping_up} - {self._instance}

    def _release(self, now: float) -> None:
        followers = self._shipping.followers
        reached = (followers[instance].synced for instance in self._awaited(now))
        self.confirmed = max(self.confirmed, min(reached, default=self._root.index))
        self._journal.on_standbys = self.confirmed
        while self._held and self._held[0][0] <= self.confirmed:
            index, _, replies = self._held.popleft()
            for reply in replies:
                reply.early = index <= self._synced
                self._outbox.add(reply)

    def _tend_group_record(self, now: float) -> None:
        if not self._etcd_calls.is_free(now):
            return
        if self._steps_down(now):
            # The lease runs out. If no standby then takes over, this master is still the leader.
            if self._etcd_calls.is_due(_RENEW_SECONDS, now):
                self._etcd_calls.read(now)
            return
        fit = (
            instance
            for instance, follower in self._shipping.followers.items()
            if follower.keeps_up(now)
            and (instance in self._group_record.in_sync or follower.synced >= self.confirmed)
        )
        wanted = (self._instance, *fit)
        if len(wanted) == 1 and now - self._called > _UNCALLED_SECONDS:
            # It may be this master that is cut off, and only a listed standby could succeed it.
            wanted = self._group_record.in_sync
        if self._lost_at is not None:
            # Until the standbys have answered, one of them may be leading.
            must_write = self.confirmed >= self._lost_at
        else:
            must_write = wanted != self._group_record.in_sync or not self.has_lease(now)
        if must_write or (self._proposed and self._lost_at is None):
            self._proposed.update(wanted)
            self._etcd_calls.swap(self._view, self._next_group_record(wanted), now)
        elif self._etcd_calls.is_due(_RENEW_SECONDS, now):
            self._etcd_calls.renew(now)

    def _steps_down(self, now: float) -> bool:
        """Whether nobody calls, and a standby might do better.

        One that follows and hears no node either would not: the nodes are simply not running.
        """
        listed = [self._shipping.followers[each] for each in self._group_record.in_sync[1:]]
        following = [follower for follower in listed if follower.keeps_up(now)]
        steps_down = (
            now - self._called > _STEP_DOWN_SECONDS
            and self._lost_at is None
            and bool(listed)
            and (not following or any(follower.hears_nodes for follower in following))
        )
        if steps_down and not self._is_stepping_down:
            logger.warning("no node or client reaches this master; offering the lead to a standby")
        self._is_stepping_down = steps_down
        return steps_down

    def _next_group_record(self, in_sync: tuple[MasterInstance, ...]) -> GroupRecord:
        return msgspec.structs.replace(
            self._group_record, serial=self._group_record.serial + 1, in_sync=in_sync
        )

    def _note_release(self, follow: Follow) -> None:
        known = self._releases | {follow.instance: follow.release}
        self._releases = {each: known[each] for each in self._shipping.followers if each in known}

    def _standby_versions(self) -> dict[str, int]:
        """Of those that count, or are catching up. Any other is refused later if it is too old."""
        now, versions = self._last_turn, dict[str, int]()
        awaited = self._awaited(now)
        for instance, follower in self._shipping.followers.items():
            if instance in awaited or now - follower.heard < _STALLED_SECONDS:
                earlier = versions.get(instance.address, follower.version)
                versions[instance.address] = min(earlier, follower.version)
        return versions

    def _describe(self) -> tuple[list[dict[str, Any]], list[str]]:
        # A restarted standby has had several instances at one address, of which the last counts.
        standbys = {
            instance.address: {
                "id": instance.id,
                "address": instance.address,
                "role": "standby",
                "in_sync": instance in self._group_record.in_sync and follower.synced > 0,
                "lag": self._root.index - follower.synced,
                "release": self._releases.get(instance),
                "version": follower.version or None,
            }
            for instance, follower in sorted(
                self._shipping.followers.items(), key=lambda each: each[1].heard
            )
        }
        warnings = []
        if not any(standby["in_sync"] for standby in standbys.values()):
            warnings.append("no standby is in sync, so nobody can take over; start another master")
        if self._etcd_calls.trouble:
            warnings.append(
                f"no master can take over until etcd answers ({self._etcd_calls.trouble})"
            )
        return [standbys[address] for address in sorted(standbys)], warnings
