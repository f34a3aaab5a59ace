"""What a master must still do when it is slow, has many waiters, or has had a long history."""

from collections import Counter

import pytest

from blizzard.actors.client.core.calls import Take, Write
from blizzard.wire import commands, messages
from blizzard.wire.ids import parse_message_id
from blizzard.wire.values import Settlement
from tests.harness.simulator.group.stage import staged_group
from tests.harness.simulator.stage import QUEUE, staged


def keep_pausing(stage, machine):
    """Each turn takes longer than the silence for which a master blames itself."""
    machine.process.pause(0.7)
    stage.world.after(0.71, keep_pausing, stage, machine)


def test_recurring_pauses_hide_no_dead_node_holder_or_deadline():
    with staged() as stage:
        timed = stage.send(b"timed")
        holder = stage.client()
        held = stage.finish(stage.take(holder))[0].span.first_id
        stage.finish(stage.begin(stage.admin, Take((QUEUE,), 1, 0.0, term=1.0)))
        keep_pausing(stage, stage.cluster.master)
        holder.kill()
        stage.cluster.nodes[0].kill()
        stage.world.run_for(15)
        assert sorted(node["state"] for node in stage.status()["nodes"]) == ["dead", "up", "up"]
        assert stage.state_of("{}-{}".format(*held)) == stage.state_of(timed) == "ready"


def test_recurring_pauses_hide_no_dead_standby():
    with staged_group() as stage:
        leader, standby = stage.roles()
        keep_pausing(stage, leader)
        standby.kill()
        stage.finish(stage.create("later"), within=25)
        assert stage.cluster.leader is leader


def test_parked_dequeues_are_not_sent_again_unless_the_master_lacks_one():
    with staged() as stage:
        stage.drain()
        worker, sent = stage.client(), Counter()
        takes = [stage.begin(worker, Take((QUEUE,), 1, 600.0)) for _ in range(20)]
        stage.world.run_for(3)

        def count(_sender, _receiver, message):
            sent[type(message)] += 1
            sent["slots"] += type(message) is messages.Ping and len(message.changed_slots)
            return False

        stage.cluster.network.drops = count
        stage.world.run_for(20)
        assert sent[messages.Ping] > 20
        assert sent[messages.Lease] == sent["slots"] == 0

        stage.lose(messages.Granted, 3)
        stage.fill(20)
        stage.until(lambda: all(take.done() for take in takes), within=3)


def test_a_move_keeps_what_remains_of_a_delay_and_a_ttl():
    with staged() as stage:
        stage.command(commands.CreateQueue("other", {}))
        delayed, mortal = stage.send(b"delayed", delay=5.0), stage.send(b"mortal", ttl=5.0)
        stage.world.run_for(2)
        stage.command(commands.StartMove(QUEUE, "other"))
        stage.world.run_for(2)
        assert stage.queue_status()["bytes"] == 0
        assert [stage.state_of(id) for id in (delayed, mortal)] == ["delayed", "ready"]
        stage.world.run_for(1.5)
        assert [stage.state_of(id) for id in (delayed, mortal)] == ["ready", "expired"]


def test_a_message_is_only_as_old_as_it_has_been_ready():
    with staged() as stage:
        stage.drain()
        stage.send(b"later", delay=10.0)
        stage.world.run_for(5)
        assert stage.queue_status()["oldest_ready_age"] is None
        stage.world.run_for(7)
        status = stage.queue_status()
        assert status["oldest_age"] == pytest.approx(12, abs=0.2)
        assert status["oldest_ready_age"] == pytest.approx(2, abs=0.2)


def test_a_new_standby_is_sent_the_archive():
    with staged_group(plan={"sheet_rows": 4}, tail_bytes=500) as stage:
        leader, standby = stage.roles()
        standby.swap(standby.empty_directory())
        stage.drain()
        ids = [stage.send(b"%d" % number) for number in range(40)]
        for id in ids[::2]:
            stage.command(commands.Cancel(parse_message_id(id)))
        acks = (
            Settlement(each.lease, each.span.position, 1)
            for each in stage.finish(stage.take(stage.admin, 20))
        )
        stage.finish(stage.begin(stage.admin, Write(settlements=tuple(acks))))
        stage.world.run_for(8)
        assert len(leader.store.archived_keys()) > 5
        standby.start()
        stage.until_in_sync()
        leader.kill()
        stage.until_succeeded(leader)
        assert [stage.state_of(id) for id in ids] == ["cancelled", "done"] * 20
