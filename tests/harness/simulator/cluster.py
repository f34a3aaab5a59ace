"""The machines of a simulated cluster. A machine and its disk outlive the processes on it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

from blizzard.actors.master.actor import Master
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.queues.backlog import QueueRow
from blizzard.actors.master.state.tables import State
from blizzard.actors.node.actor import Node
from blizzard.actors.node.batch_store import BatchStore
from blizzard.actors.runtime.contract import Actor, Send
from blizzard.actors.runtime.storage.directory import IDENTITY_FILE, open_identity, read_identity
from blizzard.actors.runtime.storage.volume import Volume
from blizzard.wire.errors import CannotStart
from blizzard.wire.messages import Contact, Granted
from tests.harness.simulator.disk import Crash, SimDisk, SimStore
from tests.harness.simulator.landing_audit import LandingAudit
from tests.harness.simulator.network import Network
from tests.harness.simulator.plan import Plan
from tests.harness.simulator.process import End, Process
from tests.harness.simulator.ranking_audit import RankingAudit
from tests.harness.simulator.upgrade_audit import UpgradeAudit
from tests.harness.simulator.work import WorkMeter
from tests.harness.simulator.world import World

WALL_AT_START = 1_700_000_000.0


class Directory(NamedTuple):
    disk: SimDisk
    store: SimStore


class Machine:
    role: str

    def __init__(self, name: str, cluster: "Cluster") -> None:
        self.name = name
        self._cluster = cluster
        self._world = cluster.world
        self._network = cluster.network
        self._plan = cluster.plan
        self.disk, self.store = self.empty_directory()
        self.id = ""
        self.max_bytes = cluster.plan.tuning.max_bytes
        self.is_released = name in cluster.plan.released_servers
        """It runs the first release."""
        self.process: Process | None = None
        self._on_blown_fuse: Callable[[], None] = self.kill

    def start(self) -> None:
        if self.process is None and self in self._cluster.machines:
            self._world.note(self.name, "STARTS")
            process = self.process = self._new_process()
            process.port.is_released = self.is_released
            process.start(lambda: self._open(process))

    def kill(self) -> None:
        self.disk.fuse.put_out()
        if self.process is not None:
            self._world.note(self.name, "DIES")
            self.process.kill()
            self.process = None

    def upgrade(self) -> None:
        """Stop the first release, if that is what it runs. It next starts on today's code."""
        if self.is_released:
            self._world.note(self.name, "IS UPGRADED")
            self.kill()
            self.is_released = False

    def cut_power(self) -> None:
        self.kill()
        random = self._world.random
        luck = random.choice([0.0, 0.5, 0.9, random.random()])
        self._world.note(self.name, f"LOSES POWER, and keeps {luck:.0%} of what was unsynced")
        self.disk.cut_power(random, luck)

    def at_disk_step(self, steps: int, calamity: Callable[[], None]) -> None:
        """`calamity` interrupts the disk work at that step, and must kill this machine."""
        self._on_blown_fuse = calamity
        self.disk.fuse.light(steps)

    def empty_directory(self) -> Directory:
        disk = SimDisk(self._plan.sector_bytes)
        return Directory(disk, SimStore(disk))

    def back_up(self) -> Directory:
        disk = self.disk.copy()
        return Directory(disk, self.store.copy(disk))

    def swap(self, directory: Directory) -> Directory:
        """Kill the process and give the machine another directory. Returns the one it had."""
        self.kill()
        self._world.note(self.name, "GETS ANOTHER DIRECTORY")
        before, (self.disk, self.store) = Directory(self.disk, self.store), directory
        return before

    def has_joined(self) -> bool:
        return IDENTITY_FILE in self.disk.names() and bool(
            read_identity(self.disk, self.name, self.role).cluster
        )

    def volume(self, random: Random) -> Volume:
        identity = open_identity(self.disk, self.name, self.role, random)
        self.id = identity.id
        tuning = replace(self._plan.tuning, max_bytes=self.max_bytes)
        return Volume(self.name, identity, self.disk, self.store, tuning)

    def _new_process(self) -> Process:
        return Process(self._world, self._network, self.name, self._on_end)

    def _on_end(self, end: End) -> None:
        if isinstance(end, Crash):
            self._on_blown_fuse()
        elif end is None:
            self._world.counts["nodes retired"] += 1
            self._cluster.remove(self)
        else:
            self._world.note(self.name, f"EXITS: {end!r}")
            self.kill()
            self._cluster.on_exit(self, end)

    def _open(self, process: Process) -> Actor:
        random = Random(self._world.random.getrandbits(64))
        return self._build(process, self.volume(random), random)

    def _build(self, process: Process, volume: Volume, random: Random) -> Actor:
        raise NotImplementedError


class MasterMachine(Machine):
    role = "master"
    wall_skew = 0.0

    @property
    def address(self) -> str:
        return f"tcp://{self.name}:7700"

    @property
    def actor(self) -> Master:
        assert self.process is not None
        assert isinstance(self.process.actor, Master)
        return self.process.actor

    @property
    def deciding_state(self) -> State | None:
        """Of a master that runs. None for a standby."""
        return self.actor.state

    def wall(self) -> float:
        return WALL_AT_START + self.wall_skew + self._world.now

    def _new_process(self) -> Process:
        process = super()._new_process()
        process.after_turn = lambda _events: self._cluster.audit_turn(self)
        process.wall = self.wall
        process.meter = WorkMeter() if self._plan.counts_work else None
        return process

    def _build(self, process: Process, volume: Volume, random: Random) -> Actor:
        self._network.listen(process.port, self.address)
        journal = Journal(volume, self.wall(), process.now)
        return Master(volume, journal, process.now, self.address, self._plan.dead_after, random)


class NodeMachine(Machine):
    role = "node"
    zone = ""
    address = ""
    chance_of_moving = 0.4

    @property
    def batch_store(self) -> BatchStore:
        assert self.process is not None
        assert isinstance(self.process.actor, Node)
        return self.process.actor.batch_store

    def _build(self, process: Process, volume: Volume, random: Random) -> Actor:
        is_free = self._network.is_free
        if not self.address or not is_free(self.address) or random.random() < self.chance_of_moving:
            # From few ports, so that a node sometimes gets one that another had before.
            addresses = [f"tcp://nodes:{port}" for port in range(1, len(self._cluster.nodes) + 3)]
            self.address = random.choice(list(filter(is_free, addresses)))
        contact = Contact(self.address, f"tcp://{self.name}:{random.randint(1, 3)}")
        self._network.listen(process.port, contact.address, contact.publisher)
        return Node(volume, self._cluster.master_addresses, contact, self.zone, random)


def _fail(_machine: Machine, error: OSError | CannotStart) -> None:
    raise error


class Cluster:
    def __init__(self, world: World, plan: Plan) -> None:
        self.world = world
        self.plan = plan
        self.network = Network(world)
        self._landing_audit, self._upgrade_audit = LandingAudit(self), UpgradeAudit(self)
        self.ranking_audit = RankingAudit(self)
        self.network.on_send = self._audit_send
        self.on_exit: Callable[[Machine, OSError | CannotStart], None] = _fail
        self.copies_destroyed: Counter[bytes] = Counter()
        """By message body."""
        self.space_was_short = False
        self._queue_rows_seen: dict[str, dict[int, QueueRow]] = {}
        self.queue_names: dict[int, str] = {}
        """By id, those that topics' messages were granted from."""
        self.masters: Sequence[MasterMachine] = [MasterMachine("master", self)]
        self.master_addresses = [self.masters[0].address]
        self.nodes: list[NodeMachine] = []
        self._nodes_made = 0
        for _ in range(plan.nodes):
            self.add_node()

    @property
    def machines(self) -> list[Machine]:
        return [*self.masters, *self.nodes]

    @property
    def servers(self) -> list[Machine]:
        """With the masters that are yet to be set up."""
        return self.machines

    @property
    def master(self) -> MasterMachine:
        return self.masters[0]

    def master_knows_best(self) -> bool:
        """Whether the master's state can be relied on to say which copies matter."""
        return self.master.process is not None

    def audit_turn(self, master: MasterMachine) -> None:
        if (state := master.deciding_state) is not None:
            self._landing_audit.after_turn(master, state)
            self._upgrade_audit.after_turn(master, state)
            self.ranking_audit.after_turn(master, state)
            self._queue_rows_seen.setdefault(master.name, {}).update(state.root.queue_rows)

    def _audit_send(self, sender: str, send: Send) -> None:
        self._landing_audit.on_send(sender, send)
        if type(send.message) is Granted and send.message.spans:
            self.ranking_audit.on_granted(sender, send.message)
            self._note_queue_names(sender, send.message)

    def _note_queue_names(self, sender: str, grant: Granted) -> None:
        for span in grant.spans:
            if span.published and (number := span.first_id[0]) not in self.queue_names:
                state = next(each for each in self.masters if each.name == sender).deciding_state
                # The queue may have been deleted while the grant waited for the standbys.
                row = state.root.queue_rows.get(number) or self._queue_rows_seen[sender][number]
                self.queue_names[number] = row.name

    def add_node(self) -> NodeMachine:
        """It is not yet started. The zones take turns."""
        node = NodeMachine(f"node-{self._nodes_made + 1}", self)
        node.zone = self.plan.zones[self._nodes_made % len(self.plan.zones)]
        self._nodes_made += 1
        self.nodes.append(node)
        return node

    def remove(self, node: Machine) -> None:
        node.kill()
        self.world.note(node.name, "IS GONE FOR GOOD")
        self.nodes = [each for each in self.nodes if each is not node]

    def start(self) -> None:
        """Start whatever is not running."""
        for machine in self.machines:
            machine.start()

    def durable_copies(self, data: bytes) -> int:
        return sum(node.disk.holds_durably(data) for node in self.nodes)
