"""A node that lives but answers late is used only where no other will do."""

import pytest

from blizzard.wire.messages import Fetch
from tests.harness.simulator.stage import staged

ROUTES = pytest.mark.parametrize("inline_bytes", [-1, 1000], ids=["large", "small"])


def warned(stage):
    warnings = [text for text in stage.status()["warnings"] if "is slow" in text]
    return [node for node in stage.cluster.nodes if any(node.id in text for text in warnings)]


def slow_down(stage, node, seconds=1000.0):
    node.process.slow_down(0.45, seconds)
    stage.world.run_for(8)


def longest(stage, action, times):
    seconds = []
    for _ in range(times):
        started = stage.world.now
        action()
        seconds.append(stage.world.now - started)
    return max(seconds)


@ROUTES
def test_writes_and_reads_go_around_it_until_it_recovers(inline_bytes):
    with staged(nodes=5, inline_bytes=inline_bytes, recent_bytes=0, cache_bytes=0) as stage:
        node = stage.cluster.nodes[0]
        stage.fill(30, pause=0.1)
        assert any(node in stage.holders(batch) for batch in stage.batches())
        slow_down(stage, node, seconds=20)
        assert warned(stage) == [node]
        # A client uses the nodes that it was last offered once more.
        stage.fill(2)
        assert longest(stage, lambda: stage.fill(1), 30) < 0.05
        received = []
        assert longest(stage, lambda: received.extend(stage.consume(1)), 63) < 0.05
        assert received == stage.sent

        stage.world.run_for(18)
        assert not warned(stage)
        stage.fill(30, pause=0.1)
        assert any(node in stage.holders(batch) for batch in stage.batches())


@ROUTES
def test_it_is_used_when_there_are_too_few_others(inline_bytes):
    with staged(tolerate=2, inline_bytes=inline_bytes) as stage:
        slow_down(stage, node := stage.cluster.nodes[0])
        assert warned(stage) == [node]
        stage.fill(5)
        stage.world.run_for(1)
        assert all(node in stage.holders(batch) for batch in stage.batches())
        assert stage.drain() == stage.sent


def test_it_is_used_when_its_zone_has_no_other():
    with staged(zones=("x", "y")) as stage:
        zone_of = {each["id"]: each["zone"] for each in stage.status()["nodes"]}
        zones = list(zone_of.values())
        [node] = [each for each in stage.cluster.nodes if zones.count(zone_of[each.id]) == 1]
        slow_down(stage, node)
        assert warned(stage) == [node]
        stage.fill(10)
        assert all(node in stage.holders(batch) for batch in stage.batches())


def test_it_is_read_when_the_client_reaches_no_other():
    with staged(nodes=2) as stage:
        node, other = stage.cluster.nodes
        slow_down(stage, node)
        assert warned(stage) == [node]
        stage.lose(Fetch, node=other.id)
        assert stage.drain() == stage.sent


@pytest.mark.parametrize("stopped", [0.03, 0.1, 0.45])
def test_nodes_that_are_slow_alike_raise_no_warning(stopped):
    with staged(nodes=5) as stage:
        for node in stage.cluster.nodes:
            node.process.slow_down(stopped * stage.world.random.uniform(0.8, 1.2), 30)
        for _ in range(80):
            stage.world.run_for(0.5)
            assert not warned(stage)


def test_one_pause_does_not_make_a_node_slow():
    with staged() as stage:
        for seconds in (0.4, 0.9, 1.8):
            stage.cluster.nodes[0].process.pause(seconds)
            for _ in range(40):
                stage.world.run_for(0.25)
                assert not warned(stage)
