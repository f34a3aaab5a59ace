"""Keys on the short route, where bodies travel in commits and grants, and are fetched together."""

from types import SimpleNamespace

import pytest

import blizzard
from blizzard.wire import messages
from tests.harness.processes import drain, is_in_log, large, wait_until

BOTH_ROUTES = pytest.mark.parametrize("size", [bytes, large], ids=["small", "large"])


@pytest.fixture(scope="module")
def world(shared_rig):
    """A client whose key covers `own`, but not `other`, whose dead letters go to `inherited`."""
    own, inherited = shared_rig.new_queue(), shared_rig.new_queue()
    other = shared_rig.new_queue(dead_queue=inherited.name)
    key = shared_rig.new_key(own, inherited)
    with shared_rig.client(key) as client:
        yield SimpleNamespace(
            key=key, client=client, own=client.queue(own.name), other=other, inherited=inherited
        )


def test_a_key_uses_the_short_route_for_its_own_queue(rig, world):
    world.own.enqueue(b"a small body of its own")
    assert is_in_log(rig.processes.directory / "master", b"a small body of its own")
    assert drain(world.own) == [b"a small body of its own"]


@BOTH_ROUTES
def test_a_write_beyond_the_key_is_refused_whole_and_stored_nowhere(rig, world, size):
    body = size(b"not for that queue")
    world.own.enqueue(b"source")
    message = world.own.dequeue()
    with pytest.raises(blizzard.NotAllowed, match=world.key.stem):
        world.client.queue(world.other.name).enqueue(body)
    with pytest.raises(blizzard.NotAllowed, match=world.key.stem):
        message.ack(then=[(world.own, b"allowed"), (world.other.name, body)])
    message.ack()
    assert drain(world.own) == drain(world.other) == []
    assert not any(is_in_log(rig.processes.directory / name, body) for name in rig.processes.names)


def test_a_grant_carries_no_body_that_was_written_for_another_queue(rig, world):
    world.other.enqueue(b"of another queue")
    world.other.dequeue().reject("no")
    peek = messages.Peek(1, world.inherited.name, 1)
    (carried,) = rig.dial(rig.address, rig.admin_key).ask(peek).bodies
    assert carried.bodies == [b"of another queue"]

    grant = rig.dial(rig.address, world.key).ask(peek)
    assert len(grant.spans) == 1 and not grant.bodies
    with pytest.raises(blizzard.NotAllowed, match="was written for"):
        world.client.queue(world.inherited.name).dequeue()


def test_fetching_many_gives_only_the_batches_of_the_key(rig, world):
    admin = rig.dial(rig.address, rig.admin_key)

    def landed(queue):
        queue.enqueue(queue.name)
        peek = messages.Peek(1, queue.name, 1)
        return wait_until(lambda: (span := admin.ask(peek).spans[0]).nodes and span)

    ours, theirs = landed(world.own), landed(world.other)
    node = ours.nodes[0]
    assert node in theirs.nodes
    line = rig.dial(rig.nodes()[node], world.key)
    line.send(messages.FetchMany((theirs.batch, ours.batch), node))
    replies = {type(reply): reply for reply in (line.receive(), line.receive())}
    assert replies[messages.Denied].batch == theirs.batch
    ((batch, block),) = replies[messages.FetchedMany].batches
    assert batch == ours.batch and world.own.name.encode() in block
    assert len(drain(world.own)) == len(drain(world.other)) == 1


@pytest.mark.parametrize("count", [2, 100], ids=["small", "in pieces"])
def test_fetching_parts_gives_only_the_batches_of_the_key(rig, world, count):
    admin = rig.dial(rig.address, rig.admin_key)

    def landed(queue):
        queue.enqueue_many([bytes(1000)] * count)
        peek = messages.Peek(1, queue.name, 1)
        return wait_until(lambda: (span := admin.ask(peek).spans[0]).nodes and span)

    ours, theirs = landed(world.own), landed(world.other)
    node = ours.nodes[0]
    fetch = messages.FetchParts(1, node, ((theirs.batch, 0, 1), (ours.batch, 0, 1)))
    for key, expected in [(world.key, [ours]), (rig.admin_key, [theirs, ours])]:
        reply = rig.dial(rig.nodes()[node], key).ask(fetch)
        assert [each[0] for each in reply.small + reply.pieces] == [s.batch for s in expected]
        assert bool(reply.pieces) == (count == 100)
    assert len(drain(world.own)) == len(drain(world.other)) == count
