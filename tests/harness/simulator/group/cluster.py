"""A cluster whose masters form a group."""

from collections.abc import Callable, Sequence
from functools import partial
from random import Random

from blizzard.actors.master.actor import Master
from blizzard.actors.master.failover.group_master import GroupMaster
from blizzard.actors.master.failover.group_record import ETCD_CALL
from blizzard.actors.master.failover.promotion import list_alone
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.tables import State
from blizzard.actors.runtime.contract import Actor, Event, Finished, Offload
from blizzard.actors.runtime.storage.volume import Volume
from blizzard.wire.group import MasterInstance
from blizzard.wire.messages import Contact
from tests.harness.simulator.cluster import Cluster, Machine, MasterMachine
from tests.harness.simulator.group.audit import Audit
from tests.harness.simulator.group.etcd import SimEtcd, SimRegistry
from tests.harness.simulator.plan import Plan
from tests.harness.simulator.process import Process
from tests.harness.simulator.world import World

_GROUP = "simulated"
_CALL_TIMEOUT_SECONDS = 1.0
_POLL_SECONDS = 0.1


class MemberProcess(Process):
    """Its calls to etcd take as long as messages do, or else fail at once or by timeout."""

    def _offload(self, effect: Offload) -> None:
        if effect.name == ETCD_CALL:
            self._world.after(self._latency(), self._call_etcd, effect)
        else:
            super()._offload(effect)

    def _call_etcd(self, effect: Offload) -> None:
        if self.alive:
            try:
                finished, delay = Finished(ETCD_CALL, result=effect.work()), self._latency()
            except OSError as error:
                self._world.counts["failed etcd calls"] += 1
                finished = Finished(ETCD_CALL, error)
                delay = self._world.random.choice([self._latency(), _CALL_TIMEOUT_SECONDS])
            self._world.after(delay, self.post, finished)

    def _latency(self) -> float:
        weather = self._network.weather
        if self._world.chance(weather.straggle):
            return self._world.spread(weather.latency, _CALL_TIMEOUT_SECONDS)
        return weather.latency * (0.5 + self._world.random.random())


class MemberMachine(MasterMachine):
    _cluster: "GroupCluster"
    registry: SimRegistry
    is_single = False
    """It is started without etcd."""

    member: GroupMaster | None = None
    """While it runs as one of a group."""

    def kill(self) -> None:
        super().kill()
        self.member = None

    @property
    def instance(self) -> MasterInstance | None:
        return None if self.member is None else self.member.instance

    @property
    def leads(self) -> bool:
        """In its own belief."""
        return self.member is not None and self.member.leader is not None

    @property
    def state(self) -> State:
        assert self.member is not None
        return self.member.standby.journal.state

    @property
    def actor(self) -> Master:
        if self.member is None:
            return super().actor
        assert self.member.leader is not None, f"{self.name} does not lead"
        return self.member.leader.master

    @property
    def deciding_state(self) -> State | None:
        if self.member is None:
            return self.actor.state
        return None if (leader := self.member.leader) is None else leader.master.state

    def stop(self) -> None:
        """As on SIGTERM."""
        if self.member is not None:
            self.registry.close()
        self.kill()

    def promote(self) -> None:
        """Stop it, run `blizzard promote` on its directory, and start it again."""
        self.kill()
        volume = self.volume(self._world.random)
        registry = SimRegistry(self._cluster.etcd, self._world, self._network, "operator")
        list_alone(registry, volume.identity, Journal(volume, 0.0, 0.0).state.root.epoch)
        registry.close()
        self.start()

    def _new_process(self) -> Process:
        if self.is_single:
            return super()._new_process()
        process = MemberProcess(self._world, self._network, self.name, self._on_end)
        process.after_turn = partial(self._cluster.after_turn, self)
        process.wall = self.wall
        return process

    def _build(self, process: Process, volume: Volume, random: Random) -> Actor:
        if self.is_single:
            return super()._build(process, volume, random)

        def make_master(volume: Volume, journal: Journal, now: float) -> Master:
            self._world.counts["takeovers"] += bool(journal.state.root.history)
            return Master(volume, journal, now, self.address, self._plan.dead_after, random)

        contact = Contact(self.address, f"tcp://{self.name}:{random.randint(1, 3)}")
        self._network.listen(process.port, contact.address, contact.publisher)
        self.registry = SimRegistry(self._cluster.etcd, self._world, self._network, self.name)
        self.member = GroupMaster(
            volume, contact, _GROUP, self.registry, make_master, random, self.wall(), process.now
        )
        return self.member


class GroupCluster(Cluster):
    def __init__(self, world: World, plan: Plan) -> None:
        super().__init__(world, plan)
        assert plan.group is not None
        self.etcd = SimEtcd(world)
        self.members = [MemberMachine(f"master-{n + 1}", self) for n in range(plan.group.masters)]
        self.master_addresses = [member.address for member in self.members]
        self.members[0].is_single = plan.group.begins_single
        self.masters: Sequence[MemberMachine] = self.members[
            : 1 if plan.group.begins_single else None
        ]
        """Those that have been set up so far."""
        self.audit = Audit(world, self.etcd, self.members)
        self.watchers: list[Callable[[MemberMachine, list[Event]], None]] = []

    @property
    def leader(self) -> MemberMachine | None:
        """The one that etcd names, if it knows that it leads."""
        instance = self.etcd.group_record and self.etcd.group_record.leader
        return next(
            (each for each in self.members if each.leads and each.instance == instance), None
        )

    @property
    def master(self) -> MemberMachine:
        return self.leader or self.members[0]

    @property
    def servers(self) -> list[Machine]:
        return [*self.members, *self.nodes]

    def master_knows_best(self) -> bool:
        """A leader's latest records may die with it, so it must have confirmed them all."""
        if self.members[0].is_single:
            return super().master_knows_best()
        return self.leader is not None and self.leader.state.stamp == self.audit.confirmed

    def is_listed(self, member: MemberMachine) -> bool:
        """Whether etcd lists this very run."""
        return (
            self.etcd.group_record is not None and member.instance in self.etcd.group_record.in_sync
        )

    def after_turn(self, member: MemberMachine, events: list[Event]) -> None:
        self.audit.after_turn(member)
        self.audit_turn(member)
        for watcher in self.watchers:
            watcher(member, events)

    def form_group(self) -> None:
        """Restart the single master with etcd, and add the others once the record lists it."""
        first = self.members[0]
        if first.is_single:
            self.world.counts["groups formed from a single master"] += 1
            first.kill()
            first.is_single = False
            first.start()
            self._add_standbys()

    def _add_standbys(self) -> None:
        if self.etcd.group_record is None:
            self.world.after(_POLL_SECONDS, self._add_standbys)
        else:
            self.masters = self.members
            for member in self.members[1:]:
                member.start()
