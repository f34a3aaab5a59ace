"""Who may read a result, or wait for a message."""

import pytest

import blizzard
from blizzard.actors.client.api.handles import operations_of
from blizzard.wire import messages
from tests.harness.processes import large


def test_a_key_has_the_results_of_its_own_queues_only(rig):
    shared, foreign = rig.new_queue(), rig.new_queue()
    name = rig.new_queue(dead_queue=shared.name).name
    key = rig.new_key(rig.admin.queue(name))
    theirs = foreign.enqueue(b"")
    waiting = foreign.enqueue(b"")
    foreign.dequeue().ack(result=large(b"secret"))
    with rig.client(key) as client:
        own = client.queue(name)
        done, dead = own.enqueue_many([b"", b""])
        own.dequeue().ack(result=large(b"mine"))
        own.dequeue().reject("no")
        own.enqueue(b"", after=[done])
        assert client.result(done) == large(b"mine")
        assert client.results([dead])[dead].error == "no"
        operations = operations_of(client)
        for call in (
            lambda: client.result(theirs),
            lambda: client.finished([done, waiting]),
            lambda: client.read(waiting),
            lambda: client.read(dead),
            lambda: own.enqueue(b"", after=[theirs]),
            lambda: own.redrive(ids=[dead]),
            lambda: operations.result(operations.clients()),
        ):
            with pytest.raises(blizzard.NotAllowed):
                call()

    ids = ((*map(int, theirs.split("-")), 1),)
    ended = rig.dial(rig.address, rig.admin_key).ask(messages.Await(1, ids, 0.0))
    [(batch, addresses)] = ended.batches.items()
    node, address = addresses.popitem()
    assert type(rig.dial(address, key).ask(messages.Fetch(batch, node))) is messages.Denied


def test_a_result_that_outlasts_its_queue_is_still_that_queues(rig):
    first, second = rig.new_queue(), rig.new_queue()
    id = first.enqueue(b"")
    second.enqueue(b"", after=[id])
    first.dequeue().ack(result=b"secret")
    both, only_second = rig.new_key(first, second), rig.new_key(second)
    first.delete()
    with rig.client(both) as client:
        assert client.result(id) == b"secret"
    with rig.client(only_second) as client, pytest.raises(blizzard.NotAllowed):
        client.result(id)
