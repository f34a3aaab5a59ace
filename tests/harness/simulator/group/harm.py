"""Faults that destroy a master's directory or etcd's data, as far as the group can bear them."""

from collections.abc import Callable
from functools import partial

from blizzard.actors.master.failover.group_record import ETCD_CALL
from blizzard.actors.runtime.contract import Event, Finished, Received
from blizzard.actors.runtime.storage.directory import IDENTITY_FILE, read_identity
from blizzard.wire.group import Canvass, MasterInstance
from blizzard.wire.messages import Heartbeat
from blizzard.wire.values import Stamp
from tests.harness.simulator.cluster import Directory
from tests.harness.simulator.group.cluster import GroupCluster, MemberMachine

_RETRY_SECONDS = 0.3
_CANVASS_FRESH_SECONDS = 0.5
_OPERATOR_SECONDS = 8.0


class _Restored:
    """What one run of a master on a backup has been told of later history."""

    def __init__(self, instance: MasterInstance | None) -> None:
        self.instance = instance
        self.seen: set[Stamp] = set()
        self.canvassed_at = float("-inf")


class GroupHarm:
    """A fault that cannot be afforded yet is tried again until the cluster is healed."""

    def __init__(self, cluster: GroupCluster) -> None:
        self._cluster = cluster
        self._etcd = cluster.etcd
        self._world = cluster.world
        self._random = cluster.world.random
        self._restored: dict[MemberMachine, _Restored] = {}
        self._reached: dict[MemberMachine, Stamp] = {}
        """How far each had come before it was last restored."""
        self._led_last: MemberMachine | None = None
        self._healed = False
        cluster.watchers.append(self._watch_restored)

    def heal(self) -> None:
        self._healed = True
        self._world.after(_OPERATOR_SECONDS, self._promote_if_stranded)

    def wipe_leader(self) -> None:
        self._attempt(lambda: self._replace("wiped leaders", self._cluster.leader, None))

    def wipe_standby(self) -> None:
        cluster = self._cluster
        standby = self._random.choice(
            [each for each in cluster.members if each is not cluster.leader]
        )
        self._attempt(partial(self._replace, "wiped standbys", standby, None))

    def restore_member(self) -> None:
        member = self._random.choice(self._cluster.members)
        restore = partial(self._replace, "restored masters", member, member.back_up())
        self._world.after(self._world.spread(0.1, 3.0), self._attempt, restore)

    def wipe_etcd(self) -> None:
        self._attempt(self._lose_group_record)

    def _attempt(self, fault: Callable[[], bool]) -> None:
        if not self._healed and not fault():
            self._world.after(_RETRY_SECONDS, self._attempt, fault)

    def _replace(self, name: str, member: MemberMachine | None, backup: Directory | None) -> bool:
        # A late swap could yet leave this master alone in the group record.
        if member is None or self._etcd.late_writes or not self._can_spare(member):
            return False
        self._world.counts[name] += 1
        member.swap(backup or member.empty_directory())
        member.id = ""
        self._restored.pop(member, None)
        if backup is not None:
            self._restored[member] = _Restored(None)
            if self._world.chance(0.4):
                self._leave_alone(member)
        self._world.after(self._world.spread(0.005, 2.0), member.start)
        return True

    def _leave_alone(self, member: MemberMachine) -> None:
        """The others are silent for longer than it waits for them, so only nodes can stop it."""
        for other in self._cluster.members:
            if other is not member and other.process is not None:
                other.process.pause(self._world.random.uniform(4, 8))

    def _can_spare(self, member: MemberMachine) -> bool:
        listed = self._listed_ids()
        return any(
            other is not member and other.id in listed and other not in self._restored
            for other in self._cluster.members
        )

    def _listed_ids(self) -> list[str]:
        return (
            [instance.id for instance in self._etcd.group_record.in_sync]
            if self._etcd.group_record
            else []
        )

    def _watch_restored(self, member: MemberMachine, events: list[Event]) -> None:
        """Only others can tell a master that it is on a backup. Until one has, its bids are lost.

        From then on they reach etcd, so it is up to the master to make none.
        """
        if member not in self._restored:
            if not member.state.is_empty:
                self._reached[member] = member.state.stamp
            return
        if self._cluster.is_listed(member):
            del self._restored[member]
            member.registry.loses_swaps = False
            return
        if self._restored[member].instance != member.instance:
            self._restored[member] = _Restored(member.instance)
        told, state, now = self._restored[member], member.state, self._world.now
        # The turn's own messages may have come after its bid, so they count from the next.
        if any(map(_ends_a_call, events)):
            is_warned = now - told.canvassed_at < _CANVASS_FRESH_SECONDS or not all(
                map(state.has_history, told.seen)
            )
            is_behind = self._is_behind(member)
            member.registry.loses_swaps = is_behind and not is_warned
            self._world.counts["restored masters warned"] += is_behind and is_warned
        listed, position = self._listed_ids(), (state.root.epoch, state.root.index)
        for event in events:
            match event:
                case Received(message=Heartbeat(seen=Stamp() as seen)):
                    told.seen.add(seen)
                case Received(message=Canvass(instance, epoch, index)) if instance.id in listed:
                    if instance.id != member.id and (epoch, index) > position:
                        told.canvassed_at = now

    def _is_behind(self, member: MemberMachine) -> bool:
        """A leader may yet confirm whatever this master reported as synced before the restore."""
        reached = self._reached.get(member)
        has_forgotten = reached is not None and not member.state.has_history(reached)
        is_counted_on = any(each.leads for each in self._cluster.members if each is not member)
        return (has_forgotten and is_counted_on) or not self._cluster.audit.holds_all(member)

    def _lose_group_record(self) -> bool:
        # With no group record, a master that has never seen one would found a group of its own.
        has_joined = all(map(_is_in_group, self._cluster.members))
        if self._cluster.leader is None or self._restored or not has_joined:
            return False
        self._world.counts["wiped etcds"] += 1
        self._led_last = self._cluster.leader
        self._etcd.lose_data()
        return True

    def _promote_if_stranded(self) -> None:
        """The operator's part, if the leader or a listed standby died with the record lost."""
        if self._etcd.group_record is None and self._led_last is not None:
            self._world.counts["promotions"] += 1
            self._led_last.promote()


def _ends_a_call(event: Event) -> bool:
    return isinstance(event, Finished) and event.name == ETCD_CALL


def _is_in_group(member: MemberMachine) -> bool:
    return member.member is not None and bool(
        IDENTITY_FILE in member.disk.names()
        and read_identity(member.disk, member.name, member.role).group
    )
