"""One key reaches its limit, and another is served all the same."""

import threading
from contextlib import closing

import pytest

from blizzard import NotAllowed
from blizzard.actors.node.deferred import Deferred
from blizzard.actors.runtime.contract import Received, Send
from blizzard.actors.runtime.net.endpoints import Endpoints
from blizzard.actors.runtime.process import raise_descriptor_limit
from blizzard.actors.runtime.security import connections
from blizzard.actors.runtime.shell import Shell
from blizzard.wire import commands, limits, messages
from blizzard.wire.limits import MIB
from blizzard.wire.values import Stamp
from tests.harness.processes import wait_until

from .rig import block_for, is_refusal


@pytest.fixture
def queue(rig):
    return rig.new_queue(tolerate=0)


@pytest.fixture
def key(rig, queue):
    return rig.new_key(queue)


def test_a_thousand_clients_share_a_key(rig, queue, key):
    raise_descriptor_limit()
    lines = [rig.dial(rig.address, key) for _ in range(1000)]
    for line in lines:
        line.send(messages.Hello(1, "one of many"))
    for line in lines:
        line.send(messages.Lease(2, line.receive().session, 0, 0, (queue.name,), 1, 60.0, 600.0))
    queue.enqueue_many([b""] * len(lines))
    assert {line.receive().spans[0].position for line in lines} == set(range(len(lines)))


class Echo:
    def handle(self, event, now):
        return [Send(event.peer, event.message)] if isinstance(event, Received) else []

    def sync(self):
        pass

    def tick_interval(self):
        return 1.0


def test_connections(rig, key, monkeypatch):
    # A server in this process, since thousands of handshakes take too long.
    monkeypatch.setattr(connections, "CLIENT_CONNECTIONS_MAX", 3)
    with closing(Shell()) as shell:
        address = Endpoints("127.0.0.1:0", key_file=rig.member_key).open(shell.network).address
        thread = threading.Thread(target=shell.run, args=[Echo()])
        thread.start()
        try:
            hello = messages.Hello(1, "")
            *admitted, extra = (rig.dial(address, key) for _ in range(4))
            assert [line.ask(hello) for line in admitted] == [hello] * 3
            assert "connections to this server" in extra.ask(hello).text
            assert rig.dial(address, rig.admin_key).ask(hello) == hello
            admitted[0].close()
            wait_until(lambda: extra.ask(hello) == hello)
        finally:
            shell.stop()
            thread.join()


def test_sessions(rig, key):
    per_line = limits.CONNECTION_SESSIONS_MAX
    lines = [rig.dial(rig.address, key) for _ in range(limits.CLIENT_SESSIONS_MAX // per_line)]
    for line in lines:
        for request in range(per_line + 1):
            line.send(messages.Hello(request, ""))
    for line in lines:
        *opened, last = (line.receive() for _ in range(per_line + 1))
        assert "the connection has" in last.text
    with rig.client(key) as client, pytest.raises(NotAllowed, match="sessions, which is the limit"):
        client.queue("any").dequeue()
    assert rig.dial(rig.address, rig.admin_key).hello()

    lines[-1].ask(messages.Ping(99, opened[0].session, 0, (), last=True))
    assert rig.dial(rig.address, key).hello()


def test_parked_requests(rig, queue, key):
    def lease_in_last_slot(line, session):
        last = limits.LEASE_SLOTS_MAX - 1
        return line.ask(messages.Lease(2, session, last, 0, (queue.name,), 1, 0.0))

    line, other = rig.dial(rig.address, key), rig.dial(rig.address, rig.admin_key)
    count = limits.CLIENT_LEASE_SLOTS_MAX // limits.LEASE_SLOTS_MAX + 1
    *sessions, extra = (line.hello() for _ in range(count + 1))
    for session in sessions:
        assert isinstance(lease_in_last_slot(line, session), messages.Granted)
    assert is_refusal(lease_in_last_slot(line, extra))
    assert isinstance(lease_in_last_slot(other, other.hello()), messages.Granted)

    line.ask(messages.Ping(3, sessions[0], 0, (), last=True))
    assert isinstance(lease_in_last_slot(line, extra), messages.Granted)


def test_early_commits(rig, queue, key):
    command = commands.CreateQueue(queue.name, {}, {"padding": "x" * MIB})
    kept = limits.CLIENT_WAITING_COMMIT_BYTES_MAX // MIB

    def send_early(line, count):
        session = line.hello()
        for sequence in range(2, 2 + count):
            line.send(messages.Commit(sequence, session, sequence, 1, command=command))
        assert isinstance(line.ask(messages.Ping(0, session, 0, ())), messages.Pong)
        return session

    def count_until_pong(line, session):
        line.send(messages.Ping(0, session, 0, ()))
        replies = iter(line.receive, None)
        return next(n for n, reply in enumerate(replies) if isinstance(reply, messages.Pong))

    def count_kept(line, session):
        line.send(messages.Commit(1, session, 1, 1))
        # Those that were held are decided at the end of the turn that answers the first ping.
        return sum(count_until_pong(line, session) for _ in range(2)) - 1

    line, other = rig.dial(rig.address, key), rig.dial(rig.address, rig.admin_key)
    session = send_early(line, kept + 4)
    assert count_kept(other, send_early(other, 2)) == 2
    assert count_kept(line, session) == kept
    assert count_kept(line, send_early(line, 2)) == 2


def test_replies_that_are_not_read(rig, queue, key):
    size = 8 * MIB
    queue.enqueue(bytes(size))
    grant = rig.dial(rig.address, key).ask(messages.Peek(1, queue.name, 1))
    [(node, address)] = grant.addresses.items()
    fetch, fence = messages.Fetch(grant.spans[0].batch, node), messages.Fetch(0, node)
    deaf, other = rig.dial(address, key, rcvhwm=1), rig.dial(address, key)
    kept = limits.CONNECTION_UNREAD_BYTES_MAX // size
    deaf.ask(fence)
    for _ in range(2 * kept):
        deaf.send(fetch)
        other.ask(fence)
    assert other.ask(fetch).batch and len(other.payload[0]) > size

    deaf.send(fence)
    received = len(list(iter(lambda: deaf.receive().batch, 0)))
    # A few are on their way, in the kernel and in the reader's own socket.
    assert kept <= received <= kept + 6
    assert deaf.ask(fetch).batch and deaf.payload


def test_stores_that_await_their_copies(rig, queue, key):
    node, address = next(iter(rig.nodes().items()))
    line, size = rig.dial(address, key), 16 * MIB
    count = limits.CLIENT_PENDING_STORE_BYTES_MAX // size
    reserved = rig.reserve(key, queue.name, count + 1)

    def store(line, batch, nodes, body):
        message = messages.Store(batch, nodes, reserved.stamp, reserved.voucher)
        line.send(message, block_for(batch, queue.name, body))

    for number in range(count + 1):
        store(line, reserved.first + number, (node, "silent"), bytes(size if number < count else 0))
    refused = next(reply for reply in iter(line.receive, None) if reply.failed == (node,))
    assert refused.batch == reserved.first + count
    other = rig.dial(address, rig.admin_key)
    store(other, 2**52, (node,), b"")
    assert other.receive() == messages.Stored(2**52)


def test_requests_that_a_node_puts_off():
    deferred, block = Deferred(), bytes(MIB)
    for peer in [b"greedy"] * 1000 + [b"modest"]:
        deferred.add(Received(peer, messages.Store(1, ("a",), Stamp(0, 0)), block), 0.0)
    *greedy, (_, modest) = deferred.take(0.0)
    assert len(greedy) == limits.CLIENT_DEFERRED_BYTES_MAX // MIB and modest.peer == b"modest"
