"""A quiet cluster with a group of masters, for scripted scenarios."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from blizzard.actors.client.core.calls import Call, Write
from blizzard.wire.commands import CreateQueue
from tests.harness.simulator.group.cluster import GroupCluster, MemberMachine
from tests.harness.simulator.plan import GroupPlan
from tests.harness.simulator.run import simulated_cluster
from tests.harness.simulator.stage import Stage, quiet_plan
from tests.harness.simulator.world import World


class GroupStage(Stage):
    cluster: GroupCluster

    def __init__(self, cluster: GroupCluster) -> None:
        super().__init__(cluster)
        self.etcd = cluster.etcd
        self.network = cluster.network
        if not cluster.members[0].is_single:
            self.until_in_sync()

    def roles(self) -> list[MemberMachine]:
        """The leader, and then the standbys."""
        leader = self.cluster.leader
        assert leader is not None
        return [leader, *(each for each in self.cluster.members if each is not leader)]

    def until_in_sync(self) -> None:
        self.until(lambda: all(map(self.cluster.is_listed, self.cluster.members)))
        self.until(lambda: self.cluster.leader)
        self.world.run_for(0.1)

    def until_succeeded(self, leader: MemberMachine) -> None:
        self.until(lambda: self.cluster.leader not in (None, leader))

    def separate(self, name: str, others: Sequence[str]) -> None:
        self.network.cut([name], others)
        self.network.cut(others, [name])

    def create(self, queue: str) -> Call:
        """A write that needs the master alone, and no node."""
        return self.begin(self.admin, Write(command=CreateQueue(queue, {})))

    def stays_leaderless(self, seconds: float = 8.0) -> bool:
        members = self.cluster.members
        return not self.world.run_until(lambda: any(each.leads for each in members), seconds)

    def require_nothing_lost(self) -> None:
        """Heal everything; each message that was confirmed must then come once, and in order."""
        self.network.mend()
        self.lose_nothing()
        self.etcd.start()
        self.cluster.on_exit = lambda machine, _error: machine.start()
        self.cluster.start()
        self.converge()
        assert self.drain() == self.sent


@contextmanager
def staged_group(
    masters: int = 2, seed: int = 0, plan: dict[str, Any] | None = None, **changes: Any
) -> Iterator[GroupStage]:
    """`plan` has changes to the `Plan`, and `changes` are to the `GroupPlan`."""
    chosen = replace(quiet_plan(tolerate=1), group=GroupPlan(masters, **changes), **plan or {})
    with simulated_cluster(World(seed), chosen) as cluster:
        assert isinstance(cluster, GroupCluster)
        yield GroupStage(cluster)
