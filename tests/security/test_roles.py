"""What an admitted key may do, and every way to another's queue or session."""

from types import SimpleNamespace
from typing import get_args

import pytest

import blizzard
from blizzard.actors.master.sessions.access import RULES
from blizzard.wire import commands, messages
from blizzard.wire.frames import MESSAGE_TYPES
from blizzard.wire.permits import OPEN_TO_EVERY_KEY, Permit, Role
from blizzard.wire.values import Entry, Settlement, Stamp, Verdict
from tests.harness.processes import call_blizzard, drain, run_blizzard

from .rig import block_for, is_refusal


@pytest.fixture(scope="module")
def world(shared_rig):
    """A client of `own`, and a queue `other` with one message held and one waiting."""
    own, other = shared_rig.new_queue(), shared_rig.new_queue()
    key = shared_rig.new_key(own)
    _, waiting = other.enqueue_many([b"held", blizzard.Item(b"waiting", dedup_id="w")])
    with shared_rig.client(key) as client:
        yield SimpleNamespace(
            key=key,
            client=client,
            own=client.queue(own.name),
            other=client.queue(other.name),
            held=other.dequeue(),
            waiting=waiting,
        )
    counts = other.stats()
    assert (counts["leased"], counts["ready"]) == (1, 1)


def test_every_request_and_command_has_a_rule():
    requests = {kind for kind in MESSAGE_TYPES if issubclass(kind, messages.Request)}
    assert set(RULES) == requests | set(get_args(commands.Command))
    assert requests <= OPEN_TO_EVERY_KEY


def test_a_client_has_its_queue_and_the_dead_queue(world):
    client, own = world.client, world.own
    client.create_queue(own.name)
    first, second = own.enqueue_many([b"first", b"second"])
    assert client.cancel(second) and own.peek()[0].body == b"first"
    client.message(own.dequeue().receipt).reject("no")
    assert client.track(first).state == "dead" and own.stats()["dead"] == 1
    client.queue(own.name + ".dead").dequeue().ack(then=[(own, b"again")])
    assert drain(own) == [b"again"]


BEYOND_A_CLIENT = {
    "enqueue": lambda w: w.other.enqueue(b""),
    "enqueue_many": lambda w: w.other.enqueue_many([b""] * 5000),
    "dequeue": lambda w: w.other.dequeue(),
    "priority": lambda w: w.client.dequeue([w.own, w.other]),
    "dead queue": lambda w: w.client.queue(w.other.name + ".dead").dequeue(),
    "longer name": lambda w: w.client.create_queue(w.own.name + "0"),
    "peek": lambda w: w.other.peek(),
    "stats": lambda w: w.other.stats(),
    "receipt": lambda w: w.client.message(w.held.receipt),
    "track": lambda w: w.client.track(w.waiting),
    "dedup id": lambda w: w.other.track("w"),
    "unused dedup id": lambda w: w.other.track("unused"),
    "cancel": lambda w: w.client.cancel(w.waiting),
    "revoke": lambda w: w.client.revoke(w.held.id),
    "then": lambda w: w.own.ack_many([], then=[(w.other, b"")]),
    "chosen dead queue": lambda w: w.client.create_queue(w.own.name, dead_queue=w.other.name),
    "schedule": lambda w: w.client.schedule("theirs", w.other, b"", every=3600),
    "status": lambda w: w.client.status(),
    "configure": lambda w: w.own.configure(tolerate=0),
    "pause": lambda w: w.own.pause(),
    "purge": lambda w: w.own.purge(),
    "redrive": lambda w: w.own.redrive(),
    "delete": lambda w: w.own.delete(),
}


@pytest.mark.parametrize("call", BEYOND_A_CLIENT)
def test_a_call_beyond_the_key_is_refused(world, call):
    with pytest.raises(blizzard.NotAllowed, match=world.key.stem):
        BEYOND_A_CLIENT[call](world)


def test_a_client_lists_only_its_own_queues(rig, world):
    assert world.client.queues() == [world.own.name]
    assert world.client.queues(world.other.name) == []
    assert {world.own.name, world.other.name} <= set(rig.admin.queues())
    table = call_blizzard("queue", "list", "--master", rig.address, "--key-file", world.key).stdout
    assert [line.split()[0] for line in table.decode().splitlines()[1:]] == [world.own.name]
    assert is_refusal(rig.dial(rig.address, world.key).ask(messages.GetStatus(1)))


def test_a_client_sees_and_changes_only_the_schedules_of_its_queues(rig, world):
    client, own, other = world.client, world.own.name, world.other.name
    rig.admin.schedule("another's", other, b"secret", every=3600)
    client.schedule("its own", own, b"", every=3600)
    assert [each["name"] for each in client.schedules()] == ["its own"]
    with pytest.raises(blizzard.NotAllowed):
        client.schedule("another's", own, b"", every=3600)
    with pytest.raises(blizzard.NotAllowed) as refusal:
        client.unschedule("another's")
    assert other not in str(refusal.value)
    assert client.unschedule("its own") and rig.admin.unschedule("another's")


def test_the_master_refuses_what_only_a_bare_socket_can_ask(rig, world):
    other = world.other.name
    span = rig.dial(rig.address, rig.admin_key).ask(messages.Peek(1, other, 1)).spans[0]
    lease = int(world.held.receipt[1:].partition(".")[0], 16)
    line = rig.dial(rig.address, world.key)
    session = line.hello()
    for request in (messages.Locate(2, span.batch), messages.Replay(3, other, "token")):
        assert is_refusal(line.ask(request))
    reserved = line.ask(messages.Reserve(4, session, world.own.name, 1, 0))
    changes = [
        {"entries": (Entry(other, reserved.first, 1, 9, reserved.placements[0]),)},
        *({"settlements": (Settlement(lease, 0, 1, verdict),)} for verdict in Verdict),
        {"command": commands.Settle(other, (Settlement(lease, 0, 1),))},
        {"command": commands.StartMove(world.own.name, other)},
        {"command": commands.Retire(span.nodes[0])},
    ]
    for number, change in enumerate(changes, start=1):
        assert is_refusal(line.ask(messages.Commit(9 + number, session, number, number, **change)))


def test_a_session_works_only_with_its_key(rig, world):
    line = rig.dial(rig.address, rig.admin_key)
    session = line.hello()
    assert is_refusal(rig.dial(rig.address, world.key).ask(messages.Ping(1, session, 0, (), True)))
    assert isinstance(line.ask(messages.Ping(2, session, 0, ())), messages.Pong)


def test_a_node_keeps_a_client_to_its_queues(rig, world):
    grant = rig.dial(rig.address, rig.admin_key).ask(messages.Peek(1, world.other.name, 1))
    batch, (node, address) = grant.spans[0].batch, next(iter(grant.addresses.items()))
    line = rig.dial(address, world.key)
    assert isinstance(line.ask(messages.Fetch(batch, node)), messages.Denied) and not line.payload

    reserved = rig.reserve(world.key, world.own.name)
    store = messages.Store(reserved.first, (node,), reserved.stamp, reserved.voucher)
    for block in (block_for(store.batch, world.other.name), b"not a batch"):
        assert isinstance(line.ask(store, block), messages.Denied)
    assert line.ask(store, block_for(store.batch, world.own.name)) == messages.Stored(store.batch)


def test_a_node_keeps_a_client_to_the_ids_that_its_key_was_given(rig, world):
    node, address = next(iter(rig.nodes().items()))
    ours = rig.reserve(world.key, world.own.name, 2)
    theirs = rig.reserve(rig.new_key(world.other), world.other.name)
    widened = ours.voucher[:8] + theirs.voucher[8:16] + ours.voucher[16:]
    line = rig.dial(address, world.key)

    def store(batch, voucher):
        message = messages.Store(batch, (node,), ours.stamp, voucher)
        return line.ask(message, block_for(batch, world.own.name))

    for batch in (ours.first - 1, theirs.first, 2**50):
        for voucher in (None, b"short", ours.voucher, theirs.voucher, widened):
            assert "was not reserved" in store(batch, voucher).text
    assert store(ours.first + 1, ours.voucher) == messages.Stored(ours.first + 1)


def test_a_voucher_is_void_in_another_cluster_with_the_same_keys():
    permit = Permit("shop", Role.CLIENT, frozenset(), 1, secret=b"secret")
    voucher = permit.voucher("one", 5, 6)
    assert permit.may_store("one", 5, voucher) and not permit.may_store("another", 5, voucher)


def test_a_client_hears_at_once_that_the_nodes_refuse_a_batch(rig, world):
    source = rig.new_queue(dead_queue=(target := rig.new_queue()).name)
    source.enqueue(b"of another queue")
    source.dequeue().reject("no")
    with (
        rig.client(rig.new_key(target)) as client,
        pytest.raises(blizzard.NotAllowed, match="was written for"),
    ):
        client.queue(target.name).dequeue()


def test_only_members_speak_as_servers(rig, world):
    node, address = next(iter(rig.nodes().items()))
    contact = messages.Contact("tcp://127.0.0.1:1", "tcp://127.0.0.1:2")
    said = [
        messages.Heartbeat("intruder", 1, "", None, contact, "", 0, 2**40),
        messages.Copied(node, ()),
        messages.Holdings(node, 1, 1, ()),
        messages.Replicate(1, node, Stamp(0, 0)),
        messages.Replicated(1, node),
        messages.Fetched(1),
        messages.FetchedMany(()),
        messages.FetchedParts(1, (), ()),
        messages.Echo(node, Stamp(0, 0), 1),
        messages.Echoed(node, 1),
        messages.Keep(node, Stamp(0, 0), ()),
        messages.Kept(node, ()),
        messages.Dismiss(node, Stamp(0, 0)),
    ]
    for key in (world.key, rig.admin_key):
        for line in (rig.dial(rig.address, key), rig.dial(address, key)):
            for message in said:
                assert "only a member may send" in line.ask(message).text
    assert "intruder" not in rig.nodes()


def test_commands_take_a_key_from_a_flag_or_the_environment(rig, world):
    environment = {"BLIZZARD_MASTER": rig.address, "BLIZZARD_KEY_FILE": str(world.key)}
    refused = run_blizzard("status", env=environment)
    assert refused.returncode == 1 and refused.stderr.count(b"\n") == 1
    assert b"needs an administrator's key" in refused.stderr
    assert run_blizzard("status", "--key-file", rig.admin_key, env=environment).returncode == 0
