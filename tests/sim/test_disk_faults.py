"""Disks lose power, fail, rot and fill up. All times are virtual."""

import errno

import pytest

from blizzard.actors.client.core.calls import Chain, Draft, Write
from blizzard.actors.runtime.storage.log import segment_name
from blizzard.wire.errors import CannotStart, NotEnoughNodes, QueueFull
from tests.harness.simulator.inspection import held, read
from tests.harness.simulator.stage import QUEUE, TUNING, staged

SEGMENT = TUNING.segment_bytes


def fill_until_refused(stage, size=300):
    with pytest.raises(QueueFull):
        stage.fill(1000, size)


def pass_traffic(stage, segments, client=None):
    for _ in range(segments):
        stage.fill(4, size=SEGMENT // 4, pause=0.02)
        stage.consume(4, client)


@pytest.mark.parametrize("seed", range(3))
def test_power_cut_everywhere_under_load_keeps_what_was_confirmed(seed):
    with staged(seed) as stage:
        calls = {}
        for number in range(40):
            body = b"<%d>" % number
            calls[body] = stage.enqueue(stage.admin, body)
            stage.world.run_for(0.004)
        stage.admin.kill()
        for machine in stage.cluster.machines:
            machine.cut_power()
        confirmed = [b"first", *(body for body, call in calls.items() if call.done())]
        assert 10 < len(confirmed) < 41
        stage.cluster.start()
        stage.admin = stage.client()
        assert stage.drain()[: len(confirmed)] == confirmed


def test_failed_sync_ends_the_node_and_its_copy_never_counts():
    with staged(nodes=2) as stage:
        node = stage.cluster.nodes[0]
        stage.world.run_for(3)
        stage.fill(1)
        node.disk.syncs_to_fail = 1
        with pytest.raises(NotEnoughNodes):
            stage.finish(stage.enqueue(stage.client(timeout=2.0), b"doomed"))
        assert [(machine, error.errno) for machine, error in stage.exits] == [(node, errno.EIO)]
        node.start()
        stage.fill(1)
        node.cut_power()
        node.start()
        stage.cluster.remove(stage.cluster.nodes[1])
        assert stage.drain() == stage.sent


def test_failed_sync_ends_the_master_before_it_answers(stage):
    master = stage.cluster.master
    master.disk.syncs_to_fail = 1
    call = stage.enqueue(stage.admin, b"second")
    stage.world.run_for(1)
    assert not call.done()
    assert [machine for machine, _ in stage.exits] == [master]
    master.start()
    stage.finish(call)
    master.cut_power()
    master.start()
    assert stage.drain() == [b"first", b"second"]


@pytest.mark.parametrize("found_by", ["read", "scrub", "restart"])
@pytest.mark.parametrize("harm", ["flip", "truncate"])
def test_damaged_copies_are_read_around_and_repaired(harm, found_by):
    with staged(nodes=2, audit_seconds=100.0) as stage:
        stage.fill(30, size=200)
        node = stage.cluster.nodes[0]
        good = {batch: read(node, batch) for batch in held(node)}
        for _, copy in reversed(list(node.batch_store.index.items(0))[::3]):
            damage = node.disk.flip_bit if harm == "flip" else node.disk.lose_tail
            damage(segment_name(copy.segment), copy.offset + copy.length - 1)
        assert sum(read(node, batch) is None for batch in good) > 10
        if found_by == "read":
            taken = stage.finish(stage.take(stage.admin, 100), within=1)
            assert [each.batch.bodies[0] for each in taken] == stage.sent
        elif found_by == "restart":
            node.kill()
            node.start()
        stage.converge()
        for each in stage.cluster.nodes:
            assert {batch: read(each, batch) for batch in held(each)} == good


@pytest.mark.parametrize("state", ["empty", "damaged log", "damaged checkpoint"])
def test_master_without_its_state_makes_no_node_drop_anything(stage, state):
    cluster, master = stage.cluster, stage.cluster.master
    stage.fill(10)
    stage.world.run_for(0.3)
    before = [held(node) for node in cluster.nodes]
    own = master.swap(master.empty_directory() if state == "empty" else master.back_up())
    if state == "damaged log":
        master.disk.lose_tail(max(name for name in master.disk.names() if ".log" in name), 0)
    master.store.damaged = state == "damaged checkpoint"
    stage.admin.kill()
    master.start()
    stage.world.run_for(6)
    assert [type(error) for _, error in stage.exits] == ([] if state == "empty" else [CannotStart])
    assert [held(node) for node in cluster.nodes] == before
    master.swap(own)
    master.start()
    stage.admin = stage.client()
    assert stage.drain() == stage.sent


def test_power_cut_at_each_step_of_compaction_and_checkpoint_loses_nothing():
    with staged(nodes=1, tolerate=0) as stage:
        (node,), holder = stage.cluster.nodes, stage.client()
        for _ in range(8):
            stage.fill(1)
            stage.fill(1, size=SEGMENT)
        stage.finish(stage.take(holder))
        for _ in range(8):
            stage.finish(stage.take(holder))
            stage.consume(1)
        stage.until(lambda: len(held(node)) == 9)
        backup, steps, survivors = node.back_up(), 0, held(node)
        while steps == 0 or node.process is None:
            steps += 1
            disk = backup.disk.copy()
            node.swap((disk, backup.store.copy(disk)))
            node.at_disk_step(steps, node.cut_power)
            node.start()
            stage.world.run_until(
                lambda: node.process is None or len(node.batch_store.storage.log.sizes) < 4, 5
            )
            if node.process is None:
                node.start()
                assert [batch for batch in held(node) if read(node, batch)] == survivors
                node.kill()
        assert steps > 30
        assert len(node.batch_store.storage.log.sizes) < 4


@pytest.mark.parametrize("full", ["master", "nodes"])
@pytest.mark.parametrize("free_bytes", [0, 100, 5 * SEGMENT // 2])
def test_full_disk_refuses_enqueues_lets_consumers_drain_and_recovers(stage, full, free_bytes):
    machines = [stage.cluster.master] if full == "master" else stage.cluster.nodes
    stage.fill(60, size=300)
    for machine in machines:
        machine.disk.squeeze(free_bytes)
    fill_until_refused(stage)
    assert any("full" in warning for warning in stage.status()["warnings"])
    for body in stage.sent:
        assert stage.consume(1) == [body]
        stage.world.run_for(0.05)
    for machine in machines:
        machine.disk.unsqueeze()
        machine.cut_power()
        machine.start()
    stage.world.run_for(1)
    stage.fill(1)
    assert stage.drain() == stage.sent[-1:]
    assert not stage.exits


def test_every_write_of_a_chain_says_that_the_nodes_are_full(stage):
    for node in stage.cluster.nodes:
        node.disk.squeeze(0)
    client, chain, calls = stage.client(), Chain(), []
    # The first write is waiting to try again when the refusal comes, so a later one meets it.
    for _ in range(30):
        calls.append(stage.begin(client, Write((Draft(QUEUE, [b"x"], 1),), chain=chain)))
        stage.world.run_for(0.02)
    stage.until(lambda: not client.unfinished)
    assert {type(call.exception()) for call in calls} == {QueueFull}


def test_backlog_can_outgrow_any_one_node_and_draining_makes_room():
    limit = 12 * SEGMENT
    with staged(nodes=5, tolerate=0, tuning=TUNING) as stage:
        for node in stage.cluster.nodes:
            node.kill()
            node.max_bytes = limit
            node.start()
        for _ in range(2):
            stage.sent.clear()
            stage.drain()
            stage.world.run_for(3)
            fill_until_refused(stage, size=1000)
            assert sum(map(len, stage.sent)) > 1.5 * limit
            assert all(node.disk.used_bytes() <= limit for node in stage.cluster.nodes)
            assert stage.drain() == stage.sent


def test_old_messages_pin_no_disk_on_nodes_or_master():
    with staged(nodes=2) as stage:
        holder, master_sizes = stage.client(), []
        stage.finish(stage.take(holder))
        for _ in range(25):
            stage.fill(1)
            stage.finish(stage.take(holder))
            pass_traffic(stage, 4)
            master_sizes.append(stage.cluster.master.disk.used_bytes())
        stage.world.run_for(4)
        for node in stage.cluster.nodes:
            assert node.batch_store.storage.log.end.segment > 100
            assert len(held(node)) == 26
            assert node.disk.used_bytes() < 2 * node.batch_store.live_bytes.total() + 16 * SEGMENT
        assert stage.cluster.master.actor.journal.storage.log.end.segment > 14
        assert max(master_sizes) < 12 * SEGMENT
        holder.kill()
        stage.world.run_for(5)
        assert stage.drain() == [body for body in stage.sent if len(body) <= 20]
