"""A standby takes over from a leader that has gone, and clients barely notice."""

import pytest

from blizzard.actors.client.core.calls import Take, Write
from blizzard.wire.group import Shipment, SnapshotPart
from blizzard.wire.values import Settlement
from tests.harness.simulator.group.etcd import ETCD
from tests.harness.simulator.group.stage import staged_group
from tests.harness.simulator.stage import QUEUE

DAY_SECONDS = 86_400.0


def seconds_to_write(stage):
    started = stage.world.now
    stage.fill(1)
    return stage.world.now - started


@pytest.mark.parametrize("masters", [2, 3])
def test_writes_resume_within_5_s_each_time_the_leader_is_wiped(masters):
    with staged_group(masters) as stage:
        for turn in range(6):
            leader, body = stage.roles()[0], b"in flight %d" % turn
            stage.fill(5, pause=0.03)
            call = stage.enqueue(stage.admin, body)
            stage.sent.append(body)
            stage.world.run_for(0.004 * turn)
            leader.swap(leader.empty_directory())
            assert 1 < seconds_to_write(stage) < 5
            stage.finish(call)
            leader.start()
            stage.until_in_sync()
        stage.require_nothing_lost()


@pytest.mark.parametrize("masters", [2, 3])
def test_planned_stop_hands_over_within_1_s(masters):
    with staged_group(masters) as stage:
        for _ in range(6):
            leader = stage.roles()[0]
            stage.fill(3, pause=0.11)
            leader.stop()
            assert seconds_to_write(stage) < 1
            leader.start()
            stage.until_in_sync()
        stage.require_nothing_lost()


def test_leases_and_dedup_ids_carry_over():
    with staged_group() as stage:
        leader, _ = stage.roles()
        worker = stage.client()
        [held] = stage.finish(stage.take(worker))
        id = stage.send(b"once", dedup_id="order-1")
        leader.swap(leader.empty_directory())
        stage.world.run_for(12)
        assert stage.send(b"twice", dedup_id="order-1") == id
        assert stage.drain() == [b"once"]
        ack = Settlement(held.lease, held.span.position, 1)
        stage.finish(stage.begin(worker, Write(settlements=(ack,))))
        assert stage.queue_status()["leased"] == 0


@pytest.mark.parametrize("phase", [0.0, 0.25, 0.5, 0.75])
def test_idle_holder_reaches_the_successor_long_before_its_lease_would_end(phase):
    with staged_group() as stage:
        leader, standby = stage.roles()
        stage.finish(stage.take(stage.client()))
        stage.world.run_for(2 + phase)
        sessions = standby.state.root.sessions
        holder = next(each for each in sessions.values() if each.name == "client-2")
        old_connection = holder.peer
        leader.stop()
        stage.until(lambda: holder.peer != old_connection, within=1.75)


def test_waiting_worker_is_served_by_the_successor():
    with staged_group() as stage:
        leader, _ = stage.roles()
        stage.drain()
        waiting = stage.begin(stage.client(), Take((QUEUE,), 1, 60.0))
        stage.world.run_for(5)
        leader.kill()
        stage.fill(1)
        assert stage.finish(waiting, within=1.0)


@pytest.mark.parametrize("skew", [-DAY_SECONDS, DAY_SECONDS])
def test_takeover_moves_no_delay_whatever_the_successors_clock(skew):
    with staged_group() as stage:
        leader, standby = stage.roles()
        standby.kill()
        standby.wall_skew = skew
        standby.start()
        stage.until_in_sync()
        stage.until(lambda: len(stage.etcd.group_record.in_sync) == 2)
        # The last that the standby hears of the leader's clock is seconds old.
        stale = stage.intercept(standby, Shipment)
        stage.until(lambda: stale.events)
        stale.stop()
        stage.world.run_for(3)
        due = stage.world.now + 10
        id = stage.send(b"later", delay=10.0)
        leader.kill()
        stage.world.run_for(0.1)
        stale.release()
        stage.world.run_for(due - 0.3 - stage.world.now)
        assert stage.state_of(id) == "delayed"
        stage.world.run_for(0.6)
        assert stage.state_of(id) == "ready"


@pytest.mark.parametrize("masters", [2, 3])
def test_power_cut_of_everything_recovers_unattended(masters):
    with staged_group(masters) as stage:
        for _ in range(3):
            stage.fill(10)
            stage.etcd.stop()
            for machine in stage.cluster.machines:
                machine.cut_power()
            stage.cluster.start()
            stage.world.after(1.0, stage.etcd.start)
            assert seconds_to_write(stage) < 7
        assert not stage.exits
        stage.require_nothing_lost()


def test_leader_serves_while_etcd_is_down_and_its_standby_answers():
    with staged_group() as stage:
        leader, _ = stage.roles()
        stage.etcd.stop()
        stage.world.run_for(10)
        assert seconds_to_write(stage) < 0.1
        assert any("etcd" in warning for warning in stage.status()["warnings"])
        leader.kill()
        assert stage.stays_leaderless()
        stage.etcd.start()
        assert seconds_to_write(stage) < 5
        stage.require_nothing_lost()


@pytest.mark.parametrize("has_backup", [False, True])
def test_leader_writes_the_record_again_when_etcd_loses_its_data(has_backup):
    with staged_group(3) as stage:
        first, backup = stage.cluster.leader, stage.etcd.text
        first.stop()
        stage.until_succeeded(first)
        first.start()
        stage.until_in_sync()
        leader = stage.cluster.leader
        stage.etcd.lose_data()
        if has_backup:
            stage.etcd.put(backup)
        stage.fill(5, pause=0.2)
        stage.until_in_sync()
        assert stage.cluster.leader is leader
        leader.swap(leader.empty_directory())
        stage.fill(5)
        stage.require_nothing_lost()


def test_it_takes_a_promotion_when_the_record_is_lost_together_with_the_leader():
    with staged_group() as stage:
        leader, standby = stage.roles()
        stage.separate(standby.name, [leader.name, ETCD])
        stage.fill(3)
        leader.kill()
        stage.etcd.lose_data()
        standby.kill()
        stage.network.mend()
        stage.cluster.start()
        assert stage.stays_leaderless()
        leader.promote()
        stage.require_nothing_lost()


def test_single_master_becomes_the_first_of_a_group_with_its_data():
    with staged_group(begins_single=True) as stage:
        stage.fill(30)
        stage.cluster.form_group()
        stage.until_in_sync()
        first, _ = stage.roles()
        assert first is stage.cluster.members[0]
        first.swap(first.empty_directory())
        stage.fill(3)
        stage.require_nothing_lost()


def test_power_cut_at_each_step_of_installing_a_snapshot():
    with staged_group(tail_bytes=100) as stage:
        _, standby = stage.roles()
        for step in range(1, 30):
            standby.kill()
            stage.fill(5)
            standby.start()
            parts = stage.intercept(standby, SnapshotPart)
            stage.until(lambda parts=parts: parts.events)
            standby.at_disk_step(step, standby.cut_power)
            parts.release()
            stage.until(lambda: not standby.process or stage.cluster.is_listed(standby))
            standby.disk.fuse.put_out()
            standby.start()
        assert stage.world.counts["crashes in a turn"] > 10
        stage.require_nothing_lost()
