"""No actor dies of a well-typed message, however senseless and whenever it comes."""

from collections import defaultdict
from dataclasses import replace

import pytest
from msgspec import Struct, structs

from blizzard.actors.runtime.contract import Received
from blizzard.wire import messages
from blizzard.wire.batch import Batch, encode_batch
from blizzard.wire.errors import MalformedFrame
from blizzard.wire.frames import MESSAGE_TYPES, decode_message, encode_message
from blizzard.wire.messages import Heartbeat, Replicate, Store, Welcome
from blizzard.wire.values import Stamp
from tests.harness.simulator.faults import Faults
from tests.harness.simulator.network import Weather
from tests.harness.simulator.nonsense import Nonsense
from tests.harness.simulator.plan import draw_plan
from tests.harness.simulator.process import Process
from tests.harness.simulator.run import simulated_cluster
from tests.harness.simulator.workload import Program, Workload
from tests.harness.simulator.world import World


class Babbler:
    """Listens to a working cluster, and says things made of what it heard and of nonsense."""

    def __init__(self, workload):
        self.workload, self.world = workload, workload.cluster.world
        self.known = defaultdict(list)
        self.nonsense = Nonsense(self.world.random, self.known)
        self.post = Process.post

    def overhear(self, process, event):
        self.post(process, event)
        if isinstance(event, Received):
            self.remember(event.message)
            # Right behind a real message, while the ids in it still mean something.
            if self.world.chance(0.5):
                self.babble(process, event.peer, type(event.message))
            master = self.workload.cluster.master.address
            anyone = self.world.random.choice([event.peer, b"stranger", master])
            self.babble(process, anyone, self.world.random.choice(MESSAGE_TYPES))

    def remember(self, value):
        if isinstance(value, Struct):
            for name in value.__struct_fields__:
                self.known[name].append(getattr(value, name))
                self.remember(getattr(value, name))
        elif isinstance(value, tuple | list):
            for item in value:
                self.remember(item)

    def babble(self, process, peer, kind):
        # Members' word on the cluster's history is evidence, and a master that lacks it must stop.
        self.known.pop("incarnation", None)
        message = self.nonsense.message(kind)
        if kind in (Store, Replicate) and self.world.chance(0.5):
            # Anyone can send these, so their word on the history must count for nothing.
            real = self.workload.cluster.master.actor.state.stamp
            message = structs.replace(message, stamp=Stamp(real.incarnation, real.index + 10**6))
        elif kind is Heartbeat:
            message = structs.replace(message, seen=None)
        elif kind is Welcome:
            message = structs.replace(message, stamp=self.workload.cluster.master.actor.state.stamp)
        try:
            message = decode_message(encode_message(message))
        except MalformedFrame:
            return
        block = encode_batch(getattr(message, "batch", 0), Batch("a", 0, 0, 0.0, [b"babble"]))
        self.world.counts[kind.__name__] += 1
        self.post(process, Received(peer, message, self.world.random.choice([b"", block])))


@pytest.mark.parametrize("seed", range(12))
def test_senseless_messages_kill_nobody(seed, monkeypatch):
    world = World(seed)
    plan = replace(draw_plan(world.random), calm=True, faults=0, seconds=3.0)
    plan = replace(plan, inline_bytes=30, released_servers=(), released_clients=0)
    babbler = None

    def post(process, event, quietly=Process.post):
        (babbler.overhear if babbler and world.now > 1 else quietly)(process, event)

    with simulated_cluster(world, plan) as cluster:
        # Nonsense is believed where it cannot be told from the truth, so no promise is audited.
        cluster.network.on_send = cluster.audit_turn = lambda *_: None
        workload = Workload(cluster, Program)
        babbler = Babbler(workload)
        monkeypatch.setattr(Process, "post", post)
        Faults(cluster, workload).start()
        workload.start()
        world.run_until(lambda: world.counts["Hello"] > 100, plan.seconds)
        world.run_until(lambda: all(world.counts[kind.__name__] for kind in MESSAGE_TYPES), 10)
        assert all(world.counts[kind.__name__] for kind in MESSAGE_TYPES)
        # Whatever the nonsense wrote must also replay.
        babbler = None
        world.run_for(1)
        for machine in cluster.machines:
            machine.kill()
        cluster.start()
        world.run_for(1)


# Of the route for small messages, the fields that can be wrong and leave the session usable.
GARBLED = {
    messages.InlineCommit: ["inline", "inline", "inline", "settlements", "round", "needs"],
    messages.AckEach: ["settlements", "entries"],
    messages.Keep: ["batches"],
    messages.Kept: ["node", "batches", "refused"],
    messages.FetchMany: ["batches"],
    messages.FetchedMany: ["batches"],
    messages.FetchParts: ["ranges", "node"],
    messages.FetchedParts: ["pieces", "small"],
    messages.Echoed: ["node", "round"],
    messages.Granted: ["bodies", "ahead"],
}


@pytest.mark.parametrize("seed", range(4))
def test_messages_with_one_senseless_field_kill_nobody(seed, monkeypatch):
    """They come just ahead of the real ones, and pass checks that sheer nonsense never does."""
    world = World(seed)
    plan = replace(draw_plan(world.random), calm=True, faults=0, seconds=2.0, weather=Weather())
    plan = replace(plan, inline_bytes=10_000, released_servers=(), released_clients=0)
    nonsense = Nonsense(world.random, {"queue": ["a"]})

    def post(process, event, real=Process.post):
        kind = type(event.message) if isinstance(event, Received) else None
        if kind in GARBLED and world.chance(0.5):
            field = world.random.choice(GARBLED[kind])
            wrong = {field: getattr(nonsense.message(kind), field)}
            message = decode_message(encode_message(structs.replace(event.message, **wrong)))
            world.counts["garbled"] += 1
            real(process, Received(event.peer, message, event.payload))
        real(process, event)

    with simulated_cluster(world, plan) as cluster:
        cluster.network.on_send = cluster.audit_turn = lambda *_: None
        monkeypatch.setattr(Process, "post", post)
        # A write is answered for the garbled commit that took its place.
        monkeypatch.setattr(Program, "_count_copies", lambda *_: None)
        workload = Workload(cluster, Program)
        Faults(cluster, workload).start()
        workload.start()
        world.run_for(plan.seconds)
        assert world.counts["garbled"] > 30
        for machine in cluster.machines:
            machine.kill()
        cluster.start()
        world.run_for(1)
