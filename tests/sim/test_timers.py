"""Delays, lifetimes and deadlines while clocks jump, masters pause and traffic passes."""

import pytest

from blizzard.actors.client.core.calls import Take, Write
from blizzard.wire.commands import CreateQueue, Redrive
from blizzard.wire.errors import OutcomeUnknown, Unreachable
from blizzard.wire.messages import Decided
from blizzard.wire.values import Settlement, Verdict
from tests.harness.simulator.client import SimClient
from tests.harness.simulator.inspection import held
from tests.harness.simulator.stage import QUEUE, TUNING, staged

DAY = 86_400
SEGMENT = TUNING.segment_bytes


def settle(stage, delivery, verdict):
    settlement = Settlement(delivery.lease, delivery.span.position, 1, verdict)
    stage.finish(stage.begin(stage.admin, Write(settlements=(settlement,))))


def start_timers(stage, client):
    """The ids of a leased, a delayed and a mortal message, each with 10 s to go."""
    leased = stage.send(b"leased", client)
    stage.consume(1)
    stage.finish(stage.begin(client, Take((QUEUE,), 1, 0.0, term=10.0)))
    return leased, stage.send(b"delayed", client, delay=10), stage.send(b"mortal", client, ttl=10)


def assert_timers_run_their_time(stage, ids):
    stage.world.run_for(9)
    assert list(map(stage.state_of, ids)) == ["leased", "delayed", "ready"]
    stage.world.run_for(2)
    assert list(map(stage.state_of, ids)) == ["ready", "ready", "expired"]


@pytest.mark.parametrize("jump", [-DAY, DAY])
def test_a_clients_wall_clock_moves_no_delay_ttl_or_lease(stage, jump):
    client = SimClient(stage.cluster, stage.history, "skewed", 30.0, skew=jump)
    assert_timers_run_their_time(stage, start_timers(stage, client))


def test_master_restarted_a_day_back_keeps_delays_ttl_and_leases(stage):
    ids, master = start_timers(stage, stage.admin), stage.cluster.master
    master.cut_power()
    master.wall_skew = -DAY
    master.start()
    assert_timers_run_their_time(stage, ids)


@pytest.mark.parametrize("absence", ["pause", "restart a day ahead"])
def test_holder_can_still_settle_a_lease_that_ran_out_while_the_master_was_away(stage, absence):
    master = stage.cluster.master
    (delivery,) = stage.finish(stage.begin(stage.admin, Take((QUEUE,), 1, 0.0, term=2.0)))
    if absence == "pause":
        master.process.pause(10)
        stage.world.run_for(10)
    else:
        master.kill()
        master.wall_skew = DAY
        master.start()
    stage.world.run_for(1)
    settle(stage, delivery, Verdict.ACK)
    assert stage.state_of(stage.first_id) == "done"


def test_a_write_to_a_silent_master_ends_on_time_and_says_whether_it_may_have_happened(stage):
    stage.lose(Decided)
    with pytest.raises(OutcomeUnknown):
        stage.finish(stage.enqueue(stage.client(timeout=1.0), b"sent"), within=1.2)
    stage.lose_nothing()
    stage.cluster.master.process.pause(10)
    with pytest.raises(Unreachable):
        stage.finish(stage.enqueue(stage.client(timeout=1.0), b"never sent"), within=1.2)
    stage.world.run_for(10)
    assert stage.drain() == [b"first", b"sent"]


def test_delayed_message_keeps_its_window_slot_and_its_key_across_a_restart(stage):
    stage.command(CreateQueue("strict", {"window": 1}))
    stage.consume(1)
    for queue, key in [("strict", ""), (QUEUE, "k")]:
        stage.send(b"delayed", queue=queue, key=key, delay=3)
        stage.send(b"successor", queue=queue, key=key)
    stage.cluster.master.cut_power()
    stage.cluster.master.start()

    def take(queue, wait):
        taken = stage.finish(stage.begin(stage.admin, Take((queue,), 5, wait)))
        return [each.batch.bodies[0] for each in taken]

    assert take("strict", 0) == take(QUEUE, 0) == []
    assert take("strict", 5) == take(QUEUE, 5) == [b"delayed"]
    assert take("strict", 0) == take(QUEUE, 0) == []


def test_leased_delayed_and_dead_messages_pin_no_disk():
    with staged(nodes=2) as stage:
        ids = [stage.first_id]
        stage.finish(stage.take(stage.client()))
        for body, options in [(b"delayed", {"delay": 60}), (b"dead", {})]:
            stage.fill(4, size=SEGMENT // 4)
            stage.consume(4)
            ids.append(stage.send(body, **options))
        settle(stage, *stage.finish(stage.take(stage.admin)), Verdict.REJECT)
        for _ in range(100):
            stage.fill(2, size=SEGMENT // 2, pause=0.02)
            stage.consume(2)
        stage.world.run_for(4)
        assert list(map(stage.state_of, ids)) == ["leased", "delayed", "dead"]
        for node in stage.cluster.nodes:
            assert node.batch_store.storage.log.end.segment > 100
            assert len(held(node)) == 3
        assert all(each.disk.used_bytes() < 16 * SEGMENT for each in stage.cluster.machines)
        stage.command(Redrive(QUEUE))
        assert stage.drain() == [b"dead"]
