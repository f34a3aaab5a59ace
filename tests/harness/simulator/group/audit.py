"""What must hold among the masters at every moment, and what must hold once they are healed."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from blizzard.actors.master.state.tables import State
from blizzard.wire.values import Stamp
from blizzard.wire.versions import FIRST_VERSION
from tests.harness.simulator.breach import Breach
from tests.harness.simulator.group.etcd import SimEtcd
from tests.harness.simulator.world import World

if TYPE_CHECKING:
    from tests.harness.simulator.group.cluster import GroupCluster, MemberMachine

_INDEXES_A_COMPARISON = 100


class Audit:
    def __init__(self, world: World, etcd: SimEtcd, members: Sequence["MemberMachine"]) -> None:
        self._world = world
        self._etcd = etcd
        self._members = members
        self.confirmed: Stamp | None = None
        """The furthest that any leader has been ready to answer for."""
        self._reach: dict[int, int] = {}
        """For each incarnation in the history that leads to `confirmed`, its last index."""
        self._compared_at = 0
        etcd.on_write = self._check_listed

    def holds_all(self, member: "MemberMachine") -> bool:
        return self.confirmed is None or member.state.has_history(self.confirmed)

    def after_turn(self, machine: "MemberMachine") -> None:
        if machine.is_released:
            self._require_readable(machine)
        leader = machine.member and machine.member.leader
        if leader is None:
            self._compare_with_leader(machine)
            return
        group_record, process = self._etcd.group_record, machine.process
        is_succeeded = group_record is not None and group_record.epoch > machine.state.root.epoch
        if is_succeeded and process and leader.has_lease(process.now):
            raise Breach(
                "split brain", f"{machine.name} trusts its lease, and etcd holds {group_record}"
            )
        start = machine.state.root.history[-1]
        if start.index <= leader.confirmed > self._reach.get(start.incarnation, 0):
            self._confirm(machine, Stamp(start.incarnation, leader.confirmed))

    def _require_readable(self, old: "MemberMachine") -> None:
        if old.state.root.version > FIRST_VERSION:
            raise Breach("too new", f"{old.name} was sent records that it cannot read")
        group_record = self._etcd.group_record
        if group_record is not None and old.instance in group_record.in_sync:
            for other in self._members:
                is_leader = other.leads and other.instance == group_record.leader
                if is_leader and other.state.root.version > FIRST_VERSION:
                    raise Breach("too new", f"{other.name} moved on while etcd lists {old.name}")

    def _confirm(self, machine: "MemberMachine", stamp: Stamp) -> None:
        if not self.holds_all(machine):
            text = f"{machine.name} confirms {stamp} without {self.confirmed}, confirmed earlier"
            raise Breach("split brain", text)
        self.confirmed, history = stamp, machine.state.root.history
        ends = [start.index - 1 for start in history[1:]] + [stamp.index]
        self._reach = {start.incarnation: end for start, end in zip(history, ends, strict=True)}
        self._check_listed()

    def _check_listed(self) -> None:
        listed = () if self._etcd.group_record is None else self._etcd.group_record.in_sync
        for member in self._members:
            if member.instance in listed and not self.holds_all(member):
                text = f"etcd lists {member.name}, which lacks the confirmed {self.confirmed}"
                raise Breach("listed but behind", text)

    def _compare_with_leader(self, standby: "MemberMachine") -> None:
        """Now and then, since the next snapshot would hide a difference."""
        root = standby.state.root
        if root.index >= self._compared_at + _INDEXES_A_COMPARISON:
            for other in self._members:
                if other.leads and other.state.stamp == standby.state.stamp:
                    self._compared_at = root.index
                    _require_same(other, standby)


def group_flaws(cluster: "GroupCluster") -> Iterator[str]:
    """Whatever keeps the group from having one leader, and standbys that are its equals."""
    leader = cluster.leader
    if leader is None:
        yield f"nobody leads, and etcd holds {cluster.etcd.group_record}"
        return
    for member in cluster.members:
        if not cluster.is_listed(member):
            yield f"{member.name} is not in sync, and etcd holds {cluster.etcd.group_record}"
        elif member.state.is_empty or member.state.stamp != leader.state.stamp:
            yield f"{member.name} is not level with {leader.name}"
        elif member is not leader:
            _require_same(leader, member)
    shown = leader.actor.status.cluster()["masters"]
    if sorted(each["address"] for each in shown if each["in_sync"]) != cluster.master_addresses:
        yield f"status does not show every master in sync: {shown}"


def _require_same(leader: "MemberMachine", standby: "MemberMachine") -> None:
    ours, theirs = _contents(leader.state), _contents(standby.state)
    for part in sorted(ours.keys() | theirs.keys()):
        if ours.get(part) != theirs.get(part):
            text = f"{leader.name} has {ours.get(part)} and {standby.name} {theirs.get(part)}"
            raise Breach("diverged", f"in {part} at {leader.state.stamp}, {text}")


def _contents(state: State) -> dict[str, Any]:
    """Without the clock, which runs on in a leader, or the numbers of pages and placement groups.

    Those depend on when a master last started, and no record names them.
    """
    contents: dict[str, Any] = msgspec.msgpack.decode(state.summarize())
    del contents["time_ms"]
    placement_groups = contents["shards"]
    contents["shards"] = sorted(placement_groups.values(), key=str)
    pages = [(name, msgspec.msgpack.decode(page)) for name, page in state.pool.pack_all()]
    owned = sorted((name.rpartition("#")[0], *page) for name, page in pages)
    for owner, _low, keys, rows in owned:
        if owner == "batches":
            rows = [[placement_groups.get(number, number), *rest] for number, *rest in rows]
        contents.setdefault(f"the map {owner}", []).extend(zip(keys, rows, strict=True))
    return contents
