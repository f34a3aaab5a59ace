"""What goes wrong with a group of masters, on top of all that goes wrong with one."""

from collections.abc import Callable
from functools import partial

from blizzard.actors.master.failover.group_record import LEASE_SECONDS
from blizzard.actors.master.failover.leader import Deposed
from blizzard.actors.runtime.contract import Event, Received
from blizzard.wire.errors import CannotStart
from blizzard.wire.group import SnapshotPart
from tests.harness.simulator.cluster import Machine
from tests.harness.simulator.faults import Faults
from tests.harness.simulator.group.cluster import GroupCluster, MemberMachine
from tests.harness.simulator.group.etcd import ETCD
from tests.harness.simulator.group.harm import GroupHarm
from tests.harness.simulator.workload import Workload

_RETRY_SECONDS = 0.3


class GroupFaults(Faults):
    _cluster: GroupCluster

    def __init__(self, cluster: GroupCluster, workload: Workload) -> None:
        super().__init__(cluster, workload)
        self._etcd = cluster.etcd
        self._group_harm = GroupHarm(cluster)
        self._installs_to_break = 0
        cluster.watchers.append(self._watch_snapshots)

    def start(self) -> None:
        plan = self._cluster.plan
        assert plan.group is not None
        self._etcd.flakiness = plan.group.etcd_flakiness
        super().start()
        self._world.after(self._random.uniform(0.5, plan.seconds / 2), self._cluster.form_group)

    def kinds(self) -> dict[Callable[[], None], float]:
        inherited = {kind: weight / 2 for kind, weight in super().kinds().items()}
        del inherited[self._harm.swap_master]
        if self._cluster.plan.nodes == 1:
            # With no node left to vouch for it, a restarted master waits for an operator.
            for kind in (self._harm.wipe_node, self._harm.lose_node, self._harm.restore_node):
                del inherited[kind]
        return inherited | {
            self.crash_master: 4,
            self.crash_any_master: 3,
            self.black_out: 1.5,
            self.stop_master: 2,
            self.pause_master: 1.5,
            self.cut_off_master: 4,
            self.unseat_leader: 8,
            self.maroon_leader: 3,
            self.stop_etcd: 2,
            self.skew_master: 0.5,
            self.fill_disk: 1.5,
            self.break_install: 1.5,
            self._group_harm.wipe_leader: 3,
            self._group_harm.wipe_standby: 1.5,
            self._group_harm.restore_member: 3,
            self._group_harm.wipe_etcd: 1,
        }

    def heal(self) -> None:
        self._etcd.flakiness, self._installs_to_break = 0.0, 0
        self._etcd.start()
        self._group_harm.heal()
        super().heal()

    def crash_any_master(self) -> None:
        self._crash([self._random.choice(self._cluster.masters)], self._world.chance(0.6))

    def black_out(self) -> None:
        self._bring_down(self._cluster.machines, power=True)
        self.stop_etcd()

    def stop_master(self) -> None:
        self._world.counts["planned stops"] += 1
        master = self._some_master()
        master.stop()
        self._world.after(self._world.spread(0.005, 3.0), self._boot, master)

    def pause_master(self) -> None:
        if process := self._some_master().process:
            self._world.counts["paused masters"] += 1
            process.pause(self._random.uniform(0.5, 3) * LEASE_SECONDS)

    def cut_off_master(self) -> None:
        self._cut_off(self._some_master().name, self._random.uniform(0.5, 7.0))

    def unseat_leader(self) -> None:
        """It loses its lease and lives on, at a moment when a standby could take over."""
        cluster, leader = self._cluster, self._cluster.leader
        seconds = self._random.uniform(1, 3) * LEASE_SECONDS
        if self._healed:
            return
        if not (leader and leader.process and sum(map(cluster.is_listed, cluster.members)) > 1):
            self._world.after(_RETRY_SECONDS, self.unseat_leader)
        elif self._world.chance(0.3):
            self._world.counts["paused masters"] += 1
            leader.process.pause(seconds)
        else:
            cluster.network.cut([leader.name], [ETCD])
            self._cut_off(leader.name, seconds)

    def maroon_leader(self) -> None:
        """It keeps etcd, and perhaps its standbys, but loses every node and client."""
        cluster, name = self._cluster, self._cluster.master.name
        kept = [ETCD, *(each.name for each in cluster.members if self._world.chance(0.5))]
        lost = [other for other in self._names() if other not in kept]
        self._world.counts["leaders marooned"] += 1
        self._world.note("faults", f"CUT {name} <-> {lost}")
        cluster.network.cut([name], lost)
        cluster.network.cut(lost, [name])
        self._world.after(self._random.uniform(2.0, 8.0), cluster.network.mend)

    def _cut_off(self, name: str, seconds: float) -> None:
        """From any mix of etcd, the other masters, the nodes and the clients."""
        cluster = self._cluster
        parties = [
            [ETCD],
            *([other.name] for other in cluster.members if other.name != name),
            [node.name for node in cluster.nodes],
            [program.client.name for program in self._workload.programs],
        ]
        self._world.counts["masters cut off"] += 1
        for party in parties:
            way = self._random.choice(["<->", "<->", "->", "<-", "", ""])
            self._world.note("faults", f"CUT {name} {way or 'not from'} {party}")
            if way.endswith(">"):
                cluster.network.cut([name], party)
            if way.startswith("<"):
                cluster.network.cut(party, [name])
        self._world.after(seconds, cluster.network.mend)

    def stop_etcd(self) -> None:
        self._world.counts["etcd outages"] += 1
        self._etcd.stop()
        self._world.after(self._world.spread(0.2, 5.0), self._etcd.start)

    def skew_master(self) -> None:
        """It shows only if that master starts, and leads before it has heard another."""
        self._world.counts["skewed masters"] += 1
        history = self._workload.history
        history.clock_steady_until = min(history.clock_steady_until, self._world.now)
        master = self._some_master()
        master.wall_skew += self._random.choice([-1, 1]) * self._world.spread(0.1, 86_400.0)
        self._crash([master], power=False)

    def break_install(self) -> None:
        self._installs_to_break += 1

    def _watch_snapshots(self, member: MemberMachine, events: list[Event]) -> None:
        for event in events:
            if type(event) is Received and type(part := event.message) is SnapshotPart:
                self._world.counts["snapshot parts"] += 1
                if self._installs_to_break and part.number == part.count - 2:
                    self._installs_to_break -= 1
                    self._world.counts["broken installs"] += 1
                    calamity = partial(self._bring_down, [member], self._world.chance(0.6))
                    member.at_disk_step(self._random.randint(1, 16), calamity)

    def _some_master(self) -> MemberMachine:
        """Most often the leader."""
        cluster = self._cluster
        return cluster.master if self._world.chance(0.5) else self._random.choice(cluster.masters)

    def _names(self) -> list[str]:
        return [ETCD, *super()._names()]

    def _on_exit(self, machine: Machine, error: OSError | CannotStart) -> None:
        if isinstance(error, Deposed):
            self._world.counts["leaders deposed"] += 1
            self._world.after(self._world.spread(0.05, 1.0), machine.start)
        else:
            super()._on_exit(machine, error)
