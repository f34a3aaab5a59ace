"""A lost master is rebuilt from what the nodes hold."""

from random import Random

import pytest

from blizzard.recovery import Salvage
from blizzard.wire.commands import Configure
from blizzard.wire.errors import InvalidArgument
from blizzard.wire.messages import Stored
from tests.harness.simulator.inspection import held
from tests.harness.simulator.stage import QUEUE, staged


def test_batch_stored_twice_comes_once_and_in_its_place(stage):
    stage.fill(3)
    stage.lose(Stored, 1)
    stage.fill(4)
    assert stage.cluster.durable_copies(stage.sent[4]) >= 2
    assert len({batch for node in stage.cluster.nodes for batch in held(node)}) == 9
    assert stage.recover(stage.cluster.nodes) == [(QUEUE, 1, 8)]
    stage.cluster.start()
    stage.converge()
    assert stage.drain() == stage.sent


def test_writers_are_merged_by_time_and_acknowledged_batches_stay_gone(stage):
    writers = [stage.admin, stage.client(), stage.client()]
    for number in range(12):
        stage.admin = writers[number % 3]
        stage.fill(1)
    stage.consume(2)
    stage.world.run_for(0.2)
    stage.recover(stage.cluster.nodes)
    stage.cluster.start()
    assert stage.drain() == stage.sent[2:]


def test_ids_are_fresh_even_beside_a_node_that_was_not_read(stage):
    stage.fill(10)
    used = max(stage.batches())
    stage.recover(stage.cluster.nodes[:2])
    stage.cluster.start()
    (id,) = stage.finish(stage.enqueue(stage.admin, b"new"))
    assert int(id.partition("-")[0]) > used + 2**30
    stage.converge()
    assert stage.drain() == [*stage.sent, b"new"]
    assert not stage.exits


def test_batches_of_a_node_that_was_not_read_are_kept_and_reported():
    with staged(nodes=2, tolerate=0) as stage:
        stage.fill(10)
        read, unread = stage.cluster.nodes
        before = held(unread)
        stage.recover([read])
        stage.cluster.start()
        stage.world.run_for(6)
        assert set(before) <= set(held(unread))
        assert any(f"has {len(before)} batches" in each for each in stage.status()["warnings"])


def test_take_before_the_nodes_are_back_waits_for_them(stage):
    stage.recover(stage.cluster.nodes)
    stage.cluster.master.start()
    call = stage.take(stage.admin)
    stage.world.run_for(0.5)
    stage.cluster.start()
    assert len(stage.finish(call)) == 1
    assert not stage.world.counts["malformed frames"]


def test_nodes_of_two_clusters_are_refused(stage):
    salvage = Salvage(cluster="another")
    stage.cluster.nodes[0].kill()
    with pytest.raises(InvalidArgument, match="another cluster"):
        salvage.add(stage.cluster.nodes[0].volume(Random(0)))


def test_keys_delays_and_dedup_ids_outlast_the_master(stage):
    stage.consume(1)
    stage.send(b"k first", key="k")
    stage.send(b"k second", key="k")
    stage.send(b"delayed", delay=5)
    stage.send(b"mortal", ttl=1)
    stage.send(b"once", dedup_id="d")
    stage.world.run_for(3)
    stage.recover(stage.cluster.nodes)
    stage.cluster.start()
    stage.send(b"twice", dedup_id="d")
    assert stage.consume(10) == [b"k first", b"once"]
    assert stage.drain() == [b"k second"]
    stage.world.run_for(2)
    assert stage.drain() == [b"delayed"]


def test_dedup_id_that_was_used_again_after_its_window_costs_no_message(stage):
    stage.command(Configure(QUEUE, {"dedup_window": 1}))
    stage.send(b"monday", dedup_id="report")
    stage.world.run_for(2)
    stage.send(b"tuesday", dedup_id="report")
    stage.recover(stage.cluster.nodes)
    stage.cluster.start()
    assert stage.state_of(stage.send(b"repeat", dedup_id="report")) == "ready"
    assert stage.drain() == [b"first", b"monday", b"tuesday"]
