"""The machines of a simulated cluster. A machine and its disk outlive the processes on it."""

from collections.abc import Callable
from random import Random

from blizzard.actors.master.actor import Master
from blizzard.actors.node.actor import Node
from blizzard.actors.runtime.contract import Actor
from blizzard.actors.runtime.directory import open_identity
from blizzard.actors.runtime.storage import Volume
from blizzard.wire.messages import Contact
from tests.sim.disk import SimDisk, SimStore
from tests.sim.network import Network
from tests.sim.plan import Plan
from tests.sim.process import Process
from tests.sim.world import World

MASTER_ADDRESS = "tcp://master:7700"
WALL_AT_START = 1_700_000_000.0


class Machine:
    role: str

    def __init__(self, name: str, world: World, network: Network, plan: Plan) -> None:
        self.name = name
        self._world = world
        self._network = network
        self._plan = plan
        self.disk = SimDisk(plan.sector_bytes)
        self.store = SimStore(self.disk.fuse)
        self.process: Process | None = None
        self._on_blown_fuse: Callable[[], None] = self.kill

    def start(self) -> None:
        if self.process is None:
            self._world.note(self.name, "STARTS")
            process = self.process = Process(
                self._world, self._network, self.name, lambda: self._on_blown_fuse()
            )
            process.start(lambda: self._open(process))

    def kill(self) -> None:
        self.disk.fuse.put_out()
        if self.process is not None:
            self._world.note(self.name, "DIES")
            self.process.kill()
            self.process = None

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

    def _open(self, process: Process) -> Actor:
        random = Random(self._world.random.getrandbits(64))
        identity = open_identity(self.disk, self.name, self.role, random)
        volume = Volume(self.name, identity, self.disk, self.store, self._plan.tuning)
        return self._build(process, volume, random)

    def _build(self, process: Process, volume: Volume, random: Random) -> Actor:
        raise NotImplementedError


class MasterMachine(Machine):
    role = "master"

    def _build(self, process: Process, volume: Volume, random: Random) -> Actor:
        self._network.listen(process.port, MASTER_ADDRESS)
        wall = WALL_AT_START + self._world.now
        return Master(volume, MASTER_ADDRESS, self._plan.dead_after, random, wall, process.now)


class NodeMachine(Machine):
    role = "node"
    _address = ""

    def _build(self, process: Process, volume: Volume, random: Random) -> Actor:
        if not self._address or not self._network.is_free(self._address) or random.random() < 0.4:
            # From few ports, so that a node sometimes gets one that another had before.
            ports = range(1, self._plan.nodes + 3)
            addresses = [f"tcp://nodes:{port}" for port in ports]
            self._address = random.choice(list(filter(self._network.is_free, addresses)))
        contact = Contact(self._address, f"tcp://{self.name}:{random.randint(1, 3)}")
        self._network.listen(process.port, contact.address, contact.publisher)
        return Node(volume, [MASTER_ADDRESS], contact, "", random)


class Cluster:
    def __init__(self, world: World, plan: Plan) -> None:
        self.world = world
        self.plan = plan
        self.network = network = Network(world)
        self.master = MasterMachine("master", world, network, plan)
        self.nodes = [NodeMachine(f"node-{n + 1}", world, network, plan) for n in range(plan.nodes)]
        self.machines: list[Machine] = [self.master, *self.nodes]

    def start(self) -> None:
        """Start whatever is not running."""
        for machine in self.machines:
            machine.start()

    def durable_copies(self, data: bytes) -> int:
        return sum(node.disk.holds_durably(data) for node in self.nodes)
