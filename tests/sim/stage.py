"""A quiet cluster for scripted scenarios, in which only what the script does goes wrong."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from msgspec.structs import replace as replace_fields

from blizzard.actors.client.calls import Ask, Call, Draft, Write
from blizzard.wire.commands import CreateQueue
from blizzard.wire.messages import GetStatus, Message
from tests.history.calls import History
from tests.sim.client import SimClient
from tests.sim.cluster import Cluster
from tests.sim.plan import draw_plan
from tests.sim.run import simulated_cluster
from tests.sim.world import World

QUEUE = "orders"


class Stage:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.world = cluster.world
        self.history = History()
        self._clients = 0
        cluster.start()
        self.admin = self.client()
        self.finish(self.begin(self.admin, Write(command=CreateQueue(QUEUE, {}))))
        self.finish(self.enqueue(self.admin, b"first"))

    def client(self, timeout: float = 30.0) -> SimClient:
        self._clients += 1
        return SimClient(self.cluster, self.history, f"client-{self._clients}", timeout)

    def begin(self, client: SimClient, call: Call) -> Call:
        client.call(call, lambda _result, _error: None)
        return call

    def enqueue(self, client: SimClient, body: bytes) -> Call:
        return self.begin(client, Write((Draft(QUEUE, [body], len(body)),)))

    def finish(self, call: Call, within: float = 60.0) -> Any:
        """The call's result, or its error raised."""
        assert self.world.run_until(call.future.done, within), f"unfinished after {within} s"
        return call.future.result()

    def queue_status(self) -> dict[str, Any]:
        status: dict[str, Any] = self.finish(self.begin(self.admin, Ask(GetStatus)))["queues"][0]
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


@contextmanager
def staged(seed: int = 0) -> Iterator[Stage]:
    """Three nodes, and a queue that holds one message."""
    world = World(seed)
    plan = replace(draw_plan(world.random), nodes=3, dead_after=5.0, session_seconds=300.0)
    with simulated_cluster(world, plan) as cluster:
        yield Stage(cluster)
