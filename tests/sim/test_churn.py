"""Nodes die, stall, join and retire while the queue keeps serving. All times are virtual."""

from dataclasses import replace

import pytest

from blizzard.wire.commands import Abandon, Configure, Retire
from blizzard.wire.errors import NotEnoughNodes
from blizzard.wire.messages import Copied, Fetched, Heartbeat
from tests.harness.simulator.inspection import held
from tests.harness.simulator.stage import QUEUE, TUNING, staged


@pytest.mark.parametrize("tolerate", [0, 1, 2])
def test_losing_as_many_nodes_as_tolerated_loses_nothing(tolerate):
    with staged(tolerate=tolerate, nodes=2 * tolerate + 1) as stage:
        stage.fill(20)
        for node in stage.holders(stage.batches()[0])[:tolerate]:
            stage.cluster.remove(node)
        assert stage.consume(5) == stage.sent[:5]
        stage.converge()
        assert stage.drain() == stage.sent[5:]


@pytest.mark.parametrize("tolerate", [0, 1, 2])
def test_losing_one_node_more_is_reported_and_waits_for_abandon(tolerate):
    with staged(tolerate=tolerate, nodes=2 * tolerate + 2) as stage:
        stage.fill(20)
        batches = stage.batches()
        for node in stage.holders(batches[5]):
            stage.cluster.remove(node)
        lost = [number for number, batch in enumerate(batches) if not stage.holders(batch)]
        stage.world.run_for(5)
        status = stage.status()
        assert (status["safe"], status["unavailable"]) == (False, len(lost))
        assert f"blizzard abandon {QUEUE}" in status["warnings"][0]
        if lost[0]:
            assert stage.consume(100) == stage.sent[: lost[0]]
        with pytest.raises(NotEnoughNodes):
            stage.consume(100, stage.client(timeout=1.0))

        answer = stage.command(Abandon(QUEUE))
        assert [(position, count) for _, position, count in answer["messages"]] == [
            (each, 1) for each in lost
        ]
        stage.converge()
        rest = [stage.sent[each] for each in range(lost[0], len(batches)) if each not in lost]
        assert stage.drain() == rest


def test_queue_goes_on_when_the_last_holder_returns():
    with staged(tolerate=0) as stage:
        (holder,) = stage.holders(stage.batches()[0])
        holder.kill()
        stage.world.run_for(4)
        assert stage.status()["unavailable"] == 1
        holder.start()
        assert stage.drain() == [b"first"]


def test_enqueue_is_refused_rather_than_kept_with_fewer_copies(stage):
    for node in stage.cluster.nodes[1:]:
        stage.cluster.remove(node)
    for _ in range(3):
        with pytest.raises(NotEnoughNodes):
            stage.finish(stage.enqueue(stage.client(timeout=1.5), b"refused"))
    assert stage.queue_status()["ready"] == 1
    assert any("add nodes" in warning for warning in stage.status()["warnings"])


@pytest.mark.parametrize("victim", range(3))
def test_killed_node_stalls_enqueues_for_two_seconds_at_most(victim):
    with staged(dead_after=30.0) as stage:
        stage.cluster.nodes[victim].kill()
        start = stage.world.now
        stage.fill(20)
        assert stage.world.now - start < 2


def test_node_wiped_before_it_is_missed_counts_as_empty():
    with staged(nodes=2, dead_after=30.0) as stage:
        stage.fill(10)
        node = stage.cluster.nodes[0]
        old_id, node.chance_of_moving = node.id, 0
        node.swap(node.empty_directory())
        node.start()
        stage.until(lambda: held(node) == stage.batches(), within=2)
        assert {each["id"]: each["state"] for each in stage.status()["nodes"]}[old_id] == "dead"
        stage.converge()


def test_new_node_takes_writes_at_once_and_a_share_of_the_backlog(stage):
    stage.fill(60)
    old = set(stage.batches())
    node = stage.join()
    stage.world.run_for(0.3)
    client = stage.client()
    for _ in range(8):
        stage.finish(stage.enqueue(client, b"new"), within=0.3)
    assert set(held(node)) - old
    stage.world.run_for(5)
    stage.converge()
    fair = 2 * len(stage.batches()) / 4
    assert all(0.7 * fair < len(held(each)) < 1.3 * fair for each in stage.cluster.nodes)
    assert stage.drain() == stage.sent + [b"new"] * 8


def test_rebalancing_survives_the_retirement_of_the_node_it_fills(stage):
    stage.fill(120, size=300)
    old, node = set(stage.batches()), stage.join()
    # Load keeps the pass slow, so that the node is forgotten before the pass ends.
    reports = stage.intercept(stage.cluster.master, Copied)
    while old.isdisjoint(held(node)):
        stage.consume(1)
        stage.world.run_for(0.1)
    stage.command(Retire(node.id))
    stage.until(lambda: node not in stage.cluster.nodes)
    reports.stop()
    stage.world.run_for(1)
    stage.converge()


@pytest.mark.parametrize("politely", [True, False])
def test_replacing_every_node_under_load_leaves_the_backlog_whole(stage, politely):
    stage.fill(30)
    consumed = []
    for node in list(stage.cluster.nodes):
        stage.join()
        if politely:
            stage.command(Retire(node.id))
        else:
            stage.cluster.remove(node)
        while node.id in stage.cluster.master.actor.state.catalog.bytes_by_node() or node.process:
            stage.fill(2, pause=0.05)
            consumed += stage.consume(1)
            assert stage.world.now < 30
    stage.converge()
    assert consumed + stage.drain() == stage.sent


@pytest.mark.parametrize("victim", ["source", "target", "master"])
@pytest.mark.parametrize("retiring", [True, False])
def test_power_cut_in_the_middle_of_a_move_loses_no_copy(victim, retiring):
    with staged(nodes=2) as stage:
        cluster = stage.cluster
        stage.fill(20)
        (source, leaving), batches = cluster.nodes, stage.batches()
        target = stage.join()
        # Without its reports, no copy on the target is recorded.
        reports = stage.intercept(cluster.master, Copied)
        stage.world.run_for(0.3)
        if retiring:
            stage.command(Retire(leaving.id))
        else:
            cluster.remove(leaving)
        stage.until(lambda: held(target))
        machine = {"source": source, "target": target, "master": cluster.master}[victim]
        machine.cut_power()
        stage.world.run_for(0.5)
        assert not retiring or held(leaving) == batches
        reports.stop()
        machine.start()
        stage.until(lambda: leaving not in cluster.nodes)
        stage.converge()
        assert stage.drain() == stage.sent


def test_retirement_that_would_leave_too_few_nodes_is_refused():
    with staged(tolerate=2) as stage, pytest.raises(NotEnoughNodes):
        stage.command(Retire(stage.cluster.nodes[0].id))


def test_copies_go_to_different_zones_so_a_whole_zone_can_be_lost():
    with staged(nodes=4, zones=("east", "west")) as stage:
        stage.fill(30)
        for node in [node for node in stage.cluster.nodes if node.zone == "east"]:
            stage.cluster.remove(node)
        stage.converge()
        assert any("zone 'west'" in each for each in stage.status()["warnings"])
        assert stage.join().zone == "east"
        stage.converge()
        assert not stage.status()["warnings"]
        for batch in stage.batches():
            assert {node.zone for node in stage.holders(batch)} == {"east", "west"}
        assert stage.drain() == stage.sent


def test_change_of_tolerate_applies_to_the_backlog(stage):
    stage.fill(20)
    for tolerate in (2, 0, 1):
        stage.command(Configure(QUEUE, {"tolerate": tolerate}))
        stage.fill(1)
        stage.converge()
        assert {len(stage.holders(batch)) for batch in stage.batches()} == {tolerate + 1}
    assert stage.drain() == stage.sent


def test_repair_is_slow_under_load_and_fast_when_idle():
    with staged(nodes=3, tolerate=0, tuning=replace(TUNING, segment_bytes=8192)) as stage:
        stage.fill(150, size=200)
        stage.command(Configure(QUEUE, {"tolerate": 2}))
        stage.fill(20, pause=0.1)
        repair = stage.status()["repair"]
        # A sixteenth of a segment for each of twenty ticks a second, and one batch over.
        assert 0 < repair["bytes_copied"] < 2.5 * 20 * (8192 / 16 + 250)
        assert repair["bytes_left"] > repair["bytes_copied"]
        stage.world.run_for(2)
        assert stage.status()["repair"]["bytes_left"] == 0


def test_repair_turns_to_the_next_source_when_one_is_silent():
    with staged(tolerate=1) as stage:
        stage.fill(10)
        stage.lose(Fetched, 5)
        stage.command(Configure(QUEUE, {"tolerate": 2}))
        stage.converge()


def test_slow_node_is_written_around_and_catches_up(stage):
    slow, *others = stage.cluster.nodes
    for _ in range(3):
        slow.process.pause(3.0)
        start = stage.world.now
        stage.fill(20)
        assert stage.world.now - start < 2
        stage.world.run_for(3.05 - (stage.world.now - start))
        assert all(len(node.process.actor._replication._pending) < 5 for node in others)
    stage.converge()
    stage.world.run_for(5)
    assert len(held(slow)) > len(stage.batches()) / 3
    assert stage.drain() == stage.sent


def test_paused_master_declares_nobody_dead(stage):
    master = stage.cluster.master
    stage.finish(stage.take(stage.admin))
    version = master.actor._membership.version
    # What came during the pause may be read only after the first tick.
    heartbeats = stage.intercept(master, Heartbeat)
    master.process.pause(10)
    stage.world.run_for(10.2)
    heartbeats.stop()
    stage.world.run_for(1)
    assert master.actor._membership.version == version
    assert stage.queue_status()["leased"] == 1


@pytest.mark.parametrize("jump", [-86_400, 86_400])
def test_wall_clock_jump_leaves_leases_nodes_and_backlog_alone(stage, jump):
    master, holder = stage.cluster.master, stage.client()
    stage.fill(3)
    stage.finish(stage.take(holder))
    master.kill()
    master.wall_skew = jump
    master.start()
    stage.world.run_for(4)
    status = stage.status()
    assert [node["state"] for node in status["nodes"]] == ["up"] * 3
    assert status["queues"][0]["leased"] == 1
    assert status["queues"][0]["oldest_age"] > 0
    assert stage.drain() == stage.sent[1:]
