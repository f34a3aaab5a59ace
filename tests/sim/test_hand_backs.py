"""Messages that a cancelled dequeue took are not passed by the same client's next dequeue."""

from blizzard.actors.client.core.calls import Abandoned, Take
from blizzard.wire.commands import CreateQueue
from blizzard.wire.messages import Granted, Lease, Ping, Store
from tests.harness.simulator.network import Weather
from tests.harness.simulator.stage import QUEUE, staged


def position_of(deliveries):
    [delivery] = deliveries
    return delivery.span.position


def test_behind_a_slow_write_only_that_queues_dequeues_wait():
    with staged(inline_bytes=50) as stage:
        client = stage.admin
        stage.fill(2)
        stage.command(CreateQueue("other", {}))
        first = position_of(stage.finish(cancelled := stage.take(client)))
        stage.lose(Store)
        stage.enqueue(client, bytes(100))
        client.process.post(Abandoned(cancelled))
        following = stage.take(client)
        assert stage.finish(stage.begin(client, Take(("other",), 1, 0.0)), within=0.2) == []
        stage.lose_nothing()
        assert position_of(stage.finish(following)) == first


def test_grants_that_were_still_on_their_way():
    # With no latency the network keeps the order of messages, as TCP does.
    with staged(weather=Weather(latency=0)) as stage:
        client = stage.admin
        stage.fill(3)
        stage.lose(Granted, 2)
        cancelled = [stage.begin(client, Take((QUEUE,), 1, 0.0)) for _ in range(2)]
        stage.world.run_for(0.1)
        assert not any(each.done() for each in cancelled)
        sent = []
        stage.cluster.network.drops = lambda _from, _to, message: sent.append(type(message))
        for each in cancelled:
            client.process.post(Abandoned(each))
        assert position_of(stage.finish(stage.take(client))) == 0
        # The master may read the two in different turns.
        assert sent.index(Ping) < sent.index(Lease)
