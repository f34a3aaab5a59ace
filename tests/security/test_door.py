"""Who gets a connection at all: to the master, to a node, and to a node's PUB socket."""

import asyncio

import pytest
import zmq

import blizzard
from blizzard.actors.runtime.security.keyring import Keyring
from blizzard.actors.runtime.security.keys import read_allow_list, read_key, write_private
from blizzard.wire import messages
from blizzard.wire.permits import Role
from tests.harness.processes import PATIENCE_SECONDS, large, run_blizzard, wait_until


@pytest.fixture(scope="module")
def bad_keys(shared_rig, tmp_path_factory):
    """Each is a member's, the role that could do the most."""
    directory = tmp_path_factory.mktemp("bad-keys")
    Keyring(directory).create()
    unlisted = read_key(shared_rig.member_key)
    unlisted.secret = bytes(range(32))
    write_private(directory / "unknown.key", unlisted)
    revoked = shared_rig.new_key(role=Role.MEMBER)
    shared_rig.revoke(revoked)
    unknown, foreign = directory / "unknown.key", directory / "member.key"
    return {"unknown": unknown, "revoked": revoked, "foreign": foreign, "none": ""}


REASONS = {
    "unknown": "unknown there or revoked",
    "revoked": "unknown there or revoked",
    "foreign": "not a server of the cluster that the key was made for",
    "none": "needs a key",
}


@pytest.mark.parametrize("bad", REASONS)
def test_every_socket_refuses_a_bad_key(rig, bad_keys, bad):
    routers = [(address, zmq.DEALER) for address in (rig.address, *rig.nodes().values())]
    for address, kind in [*routers, (rig.publisher, zmq.SUB)]:
        assert rig.dial(address, rig.member_key, kind, watched=True).is_admitted()
        assert not rig.dial(address, bad_keys[bad], kind, watched=True).is_admitted()


@pytest.mark.parametrize("bad", REASONS)
def test_a_client_is_told_why(rig, bad_keys, bad):
    with rig.client(bad_keys[bad]) as client:
        queue = client.queue("any")
        for call in (client.status, lambda: queue.enqueue(b""), queue.dequeue):
            with pytest.raises(blizzard.NotAllowed, match=REASONS[bad]):
                call()


@pytest.mark.parametrize("bad", ["revoked", "none"])
def test_a_node_is_told_why(rig, bad_keys, bad, tmp_path):
    flags = ["--key-file", bad_keys[bad]] if bad_keys[bad] else []
    result = run_blizzard("node", "--dir", tmp_path, "--master", rig.address, *flags)
    assert result.returncode == 1
    assert REASONS[bad] in result.stderr.decode().splitlines()[-1]


def test_a_cluster_without_keys_says_so(shared_cluster, rig):
    for _ in range(10):
        with (
            blizzard.Client(shared_cluster.address, key_file=rig.admin_key) as client,
            pytest.raises(blizzard.NotAllowed, match="runs without keys"),
        ):
            client.status()


def test_only_members_may_subscribe(rig):
    for key in (rig.admin_key, rig.new_key(rig.new_queue())):
        assert not rig.dial(rig.publisher, key, zmq.SUB, watched=True).is_admitted()


def test_a_revoked_subscriber_gets_nothing_more(rig):
    queue, key = rig.new_queue(), rig.new_key(role=Role.MEMBER)
    revoked, kept = (
        rig.dial(rig.publisher, each, zmq.SUB, watched=True, subscribe=b"")
        for each in (key, rig.member_key)
    )

    def hears(line, body):
        while line.socket.poll(0):
            if body in line.socket.recv_multipart()[-1]:
                return True
        return False

    assert revoked.is_admitted()
    wait_until(lambda: queue.enqueue(large(b"before")) and hears(revoked, b"before"))
    rig.revoke(key)
    assert not revoked.is_admitted()
    wait_until(lambda: queue.enqueue(large(b"secret")) and hears(kept, b"secret"))
    assert not hears(revoked, b"secret")


def test_revocation_cuts_open_connections_and_no_others(rig):
    queue = rig.new_queue()
    key = rig.new_key(queue)
    node, address = next(iter(rig.nodes().items()))
    spoke, silent = (rig.dial(address, key, watched=True) for _ in range(2))
    other = rig.dial(address, rig.admin_key, watched=True)
    assert spoke.is_admitted() and silent.is_admitted() and other.is_admitted()
    for line in (spoke, other):
        assert line.ask(messages.Fetch(0, node)) == messages.Fetched(0)
    rig.revoke(key)
    assert not spoke.is_admitted() and not silent.is_admitted()
    assert other.ask(messages.Fetch(0, node)) == messages.Fetched(0)
    assert not other._monitor.poll(0)


def test_a_revoked_worker_is_stopped_and_its_message_returns(rig):
    queue = rig.new_queue()
    key = rig.new_key(queue)
    queue.enqueue(b"held")

    async def work():
        async with blizzard.AsyncClient(rig.address, key_file=key) as client:
            own = client.queue(queue.name)
            held = await own.dequeue()
            waiting = asyncio.create_task(own.dequeue(wait=PATIENCE_SECONDS))
            await asyncio.to_thread(rig.revoke, key)
            for call in (waiting, held.ack(), own.enqueue(b"late")):
                with pytest.raises(blizzard.NotAllowed, match="revoked"):
                    await call

    asyncio.run(work())
    assert queue.dequeue(wait=PATIENCE_SECONDS).body == b"held"


@pytest.mark.parametrize("harm", ["cut", "delete", "expose"])
def test_a_bad_list_changes_nothing(rig, bad_keys, harm):
    path = rig.keyring.allow_list
    good, whole = path.read_bytes(), read_allow_list(path)
    harms = {
        "cut": lambda: path.write_bytes(good[:-40]),
        "delete": path.unlink,
        "expose": lambda: path.chmod(0o666),
    }
    rig.change_keys(harms[harm], logged="the last good list of keys stays in force")
    try:
        assert rig.dial(rig.address, rig.admin_key, watched=True).is_admitted()
        for key in bad_keys.values():
            assert not rig.dial(rig.address, key, watched=True).is_admitted()
    finally:
        rig.hang_up()
        rig.change_keys(lambda: write_private(path, whole))
