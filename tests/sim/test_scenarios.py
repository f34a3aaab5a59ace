"""Races that random runs once found, each played on purpose. All times here are virtual."""

import pytest

import blizzard
from blizzard.actors.client.core.calls import Abandoned, Write
from blizzard.actors.runtime.contract import Received
from blizzard.wire.batch import Batch, encode_batch
from blizzard.wire.commands import CreateQueue
from blizzard.wire.errors import OutcomeUnknown
from blizzard.wire.messages import Commit, Granted, Hello, Store
from blizzard.wire.values import Stamp
from tests.harness.simulator.stage import QUEUE, staged


def commit(stage, client):
    """A write that needs no node."""
    return stage.begin(client, Write(command=CreateQueue(QUEUE, {})))


def test_empty_answer_to_a_take_is_given_again_if_lost(stage):
    stage.finish(stage.take(stage.admin))
    stage.lose(Granted, 1)
    assert stage.finish(stage.take(stage.admin), within=1) == []


def test_reordered_commits_need_no_resend(stage):
    client = stage.client()
    calls = [commit(stage, client) for _ in range(50)]
    for call in calls:
        stage.finish(call, within=0.1)


def test_commit_that_timed_out_does_not_hold_up_the_next(stage):
    client = stage.client(timeout=1.0)
    stage.lose(Commit, sequence=1)
    first = commit(stage, client)
    stage.world.run_for(0.5)
    second = commit(stage, client)
    with pytest.raises(OutcomeUnknown):
        stage.finish(first)
    stage.finish(second, within=0.05)


def test_abandoned_messages_return_even_if_the_first_release_times_out(stage):
    client = stage.client(timeout=0.5)
    call = stage.take(client)
    stage.finish(call)
    stage.lose(Commit)
    client.process.post(Abandoned(call))
    stage.world.run_for(1)
    assert stage.queue_status()["leased"] == 1
    stage.lose_nothing()
    stage.world.run_for(3)
    assert stage.queue_status()["leased"] == 0


def test_dead_clients_messages_return_after_a_repeated_hello_and_a_restart(stage):
    client, master = stage.client(), stage.cluster.master
    stage.finish(stage.take(client))
    (peer,) = [
        session.peer
        for session in master.process.actor.state.root.sessions.values()
        if session.name == client.name
    ]
    master.process.post(Received(peer, Hello(1, client.name)))
    stage.world.run_for(0.1)
    client.kill()
    master.kill()
    master.start()
    stage.world.run_for(5)
    assert stage.queue_status()["leased"] == 0


def test_store_with_a_made_up_stamp_does_not_stop_the_master(stage):
    node = stage.cluster.nodes[0].process
    stage.world.run_for(1)
    incarnation = stage.cluster.master.actor.state.stamp.incarnation
    store = Store(10**6, (node.actor._link.id,), Stamp(incarnation, index=10**9))
    node.post(Received(b"stranger", store, encode_batch(10**6, Batch(QUEUE, 0, 0, 0.0, [b""]))))
    stage.world.run_for(1)
    assert stage.finish(stage.enqueue(stage.admin, b"second"))
    assert not stage.exits


def test_a_client_with_no_timeout_waits_out_a_long_outage():
    timeout = blizzard.Client(timeout=None)._operations.connection._timeout
    with staged() as stage:
        client = stage.client(timeout)
        stage.finish(stage.enqueue(client, b"before"))
        for machine in stage.cluster.machines:
            machine.kill()
        write, take = stage.enqueue(client, b"during"), stage.take(client)
        stage.world.run_for(400)
        assert not write.done()
        assert not take.done()
        stage.cluster.start()
        stage.finish(write)
        assert len(stage.finish(take)) == 1
        assert stage.drain() == [b"before", b"during"]
