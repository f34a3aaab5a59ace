"""A quiet cluster for scripted scenarios, in which only what the script does goes wrong."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from random import Random
from typing import Any

from msgspec.structs import replace as replace_fields

from blizzard.actors.client.core.calls import Ask, Call, Draft, Take, Write
from blizzard.actors.runtime.contract import Event, Received
from blizzard.actors.runtime.storage.directory import Identity
from blizzard.actors.runtime.storage.volume import Tuning, Volume
from blizzard.recovery import Salvage, rebuild
from blizzard.wire.batch import Options
from blizzard.wire.commands import Command, CreateQueue
from blizzard.wire.ids import parse_message_id
from blizzard.wire.messages import GetStatus, Message, Track
from blizzard.wire.values import Settlement
from blizzard.wire.versions import FIRST_VERSION
from tests.harness.history.calls import History
from tests.harness.simulator.client import SimClient
from tests.harness.simulator.cluster import WALL_AT_START, Cluster, Machine, NodeMachine
from tests.harness.simulator.ending import wait_out
from tests.harness.simulator.inspection import flaws, held
from tests.harness.simulator.network import Weather
from tests.harness.simulator.plan import Plan
from tests.harness.simulator.process import Process
from tests.harness.simulator.run import simulated_cluster
from tests.harness.simulator.world import World

QUEUE = "orders"
TUNING = Tuning(segment_bytes=4096, page_rows=32, checkpoint_changes=200, checkpoint_seconds=1.0)


class Stage:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.world = cluster.world
        self.history = History()
        self._clients = 0
        self._bodies = 0
        self.exits: list[tuple[Machine, Exception]] = []
        """Processes that ended by themselves, and why. Nothing restarts them."""
        cluster.on_exit = lambda machine, error: self.exits.append((machine, error))
        cluster.start()
        self.admin = self.client()
        self.command(CreateQueue(QUEUE, {"tolerate": cluster.plan.tolerances[QUEUE]}))
        self.world.run_for(0.3)
        (self.first_id,) = self.finish(self.enqueue(self.admin, b"first"))
        self.first_place = parse_message_id(self.first_id)
        self.sent = [b"first"]
        """The bodies that `fill` has had confirmed, and the first."""

    def client(self, timeout: float = 30.0, skew: float = 0.0) -> SimClient:
        self._clients += 1
        return SimClient(self.cluster, self.history, f"client-{self._clients}", timeout, skew)

    def begin(self, client: SimClient, call: Call) -> Call:
        client.call(call, lambda _result, _error: None)
        return call

    def enqueue(self, client: SimClient, body: bytes) -> Call:
        return self.begin(client, Write((Draft(QUEUE, [body], len(body)),)))

    def send(
        self, body: bytes, client: SimClient | None = None, queue: str = QUEUE, **options: Any
    ) -> str:
        """Enqueue a message with options, and return its id."""
        call = Write((Draft(queue, [body], len(body), [Options(**options)]),))
        return str(self.finish(self.begin(client or self.admin, call))[0])

    def state_of(self, id: str) -> str:
        call = Ask(lambda request: Track(request, parse_message_id(id)))
        return str(self.finish(self.begin(self.admin, call))["state"])

    def fill(self, batches: int, size: int = 20, pause: float = 0.0) -> None:
        for _ in range(batches):
            self._bodies += 1
            body = f"<{self._bodies}>".encode().ljust(size, b".")
            self.finish(self.enqueue(self.admin, body))
            self.sent.append(body)
            self.world.run_for(pause)

    def take(self, client: SimClient, count: int = 1, queue: str = QUEUE) -> Call:
        return self.begin(client, Take((queue,), count, 0.0))

    def consume(
        self, count: int, client: SimClient | None = None, queue: str = QUEUE
    ) -> list[bytes]:
        """Take up to that many messages and acknowledge them."""
        client = client or self.admin
        taken = self.finish(self.take(client, count, queue))
        acks = tuple(Settlement(each.lease, each.span.position, each.span.count) for each in taken)
        if acks:
            self.finish(self.begin(client, Write(settlements=acks)))
        return [
            body
            for each in taken
            for body in each.batch.bodies[each.span.offset :][: each.span.count]
        ]

    def drain(self, queue: str = QUEUE) -> list[bytes]:
        bodies = []
        while some := self.consume(100, queue=queue):
            bodies += some
        return bodies

    def command(self, command: Command) -> Any:
        return self.finish(self.begin(self.admin, Write(command=command)))

    def until(self, condition: Callable[[], object], within: float = 30.0) -> None:
        assert self.world.run_until(condition, within), f"not so after {within} s"

    def converge(self) -> None:
        """Wait until every batch is intact on the right nodes, and nothing else is on any."""
        wait_out(self.cluster, flaws)

    def holders(self, batch: int) -> list[NodeMachine]:
        return [node for node in self.cluster.nodes if node.process and batch in held(node)]

    def batches(self) -> list[int]:
        """Those that the master lists."""
        return [batch for batch, _ in self.cluster.master.actor.state.catalog.batches.items(0)]

    def join(self) -> NodeMachine:
        node = self.cluster.add_node()
        node.start()
        return node

    def recover(self, nodes: list[NodeMachine]) -> list[tuple[str, int, int]]:
        """Everything is stopped, and the master gets a directory made from those nodes."""
        self.admin.kill()
        for machine in self.cluster.machines:
            machine.kill()
        salvage = Salvage()
        for node in nodes:
            salvage.add(node.volume(Random(0)))
        directory = self.cluster.master.empty_directory()
        identity = Identity(FIRST_VERSION, "master", "recovered", salvage.cluster)
        wall = WALL_AT_START + self.world.now
        queues = rebuild(Volume("new", identity, *directory, TUNING), salvage, wall)
        self.cluster.master.swap(directory)
        self.admin = self.client()
        return queues

    def intercept(self, machine: Machine | SimClient, kind: type[Message]) -> "Interception":
        assert machine.process is not None
        return Interception(machine.process, kind)

    def finish(self, call: Call, within: float = 60.0) -> Any:
        """The call's result, or its error raised."""
        assert self.world.run_until(call.done, within), f"unfinished after {within} s"
        return call.result()

    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = self.finish(self.begin(self.admin, Ask(GetStatus)))
        return status

    def queue_status(self) -> dict[str, Any]:
        status: dict[str, Any] = self.status()["queues"][0]
        return status

    def lose(self, kind: type[Message], count: float = float("inf"), **fields: object) -> None:
        """From now on, lose only the next `count` messages of this kind with these fields."""

        def drops(_sender: str, _receiver: str, message: Message) -> bool:
            nonlocal count
            if count and type(message) is kind and message == replace_fields(message, **fields):
                count -= 1
                return True
            return False

        self.cluster.network.drops = drops

    def lose_nothing(self) -> None:
        self.cluster.network.drops = None


class Interception:
    """Holds back the messages of one kind that reach a process."""

    def __init__(self, process: Process, kind: type[Message]) -> None:
        self.events: list[Received] = []
        self._process = process
        self._kind = kind
        process.port.deliver = self._deliver

    def stop(self) -> None:
        """Later messages get through. Those that were held stay held."""
        self._process.port.deliver = self._process.post

    def release(self) -> None:
        self.stop()
        for event in self.events:
            self._process.post(event)

    def _deliver(self, event: Event) -> None:
        if isinstance(event, Received) and isinstance(event.message, self._kind):
            self.events.append(event)
        else:
            self._process.post(event)


@contextmanager
def staged(seed: int = 0, tolerate: int = 1, **changes: Any) -> Iterator[Stage]:
    """Unless `changes` to the plan say otherwise, three nodes and a queue with one message."""
    with simulated_cluster(World(seed), replace(quiet_plan(tolerate), **changes)) as cluster:
        yield Stage(cluster)


def quiet_plan(tolerate: int) -> Plan:
    return Plan(
        calm=True,
        seconds=0.0,
        nodes=3,
        clients=0,
        tolerances={QUEUE: tolerate},
        zones=("",),
        actions=0,
        faults=0,
        weather=Weather(),
        tuning=TUNING,
        sector_bytes=64,
        dead_after=2.0,
        session_seconds=300.0,
        scan_steps=2000,
        block_ids=1024,
    )
