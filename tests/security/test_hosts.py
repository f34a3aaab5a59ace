"""Where servers listen and say they are, and a whole cluster with keys."""

import socket
import socketserver
import threading
from contextlib import closing, contextmanager, suppress

import pytest
from structlog.testing import capture_logs

import blizzard
from blizzard.actors.client.core.calls import Take
from blizzard.actors.runtime.net.endpoints import Endpoints
from blizzard.actors.runtime.security.keyring import Keyring
from tests.harness.ports import free_port
from tests.harness.processes import drain, wait_until

from .rig import Rig


@pytest.fixture
def keyring(tmp_path):
    keyring = Keyring(tmp_path / "keys")
    keyring.create()
    return keyring


class Unbound:
    """Stands in for the network, so that no test listens beyond loopback."""

    def listen(self, address, probing):
        return address.replace(":0", ":41000")

    def open_publisher(self, address):
        return address.replace(":0", ":42000")


@pytest.mark.parametrize(
    ("listen", "advertise", "publish_port", "address", "publisher"),
    [
        ("192.0.2.1:7701", None, 0, "192.0.2.1:7701", "192.0.2.1:42000"),
        ("0.0.0.0:0", "a.example", 7702, "a.example:41000", "a.example:7702"),
        ("0.0.0.0:7701", "tcp://a.example:17701", 0, "a.example:17701", "a.example:42000"),
        ("[::]:7701", "[2001:db8::1]", 7702, "[2001:db8::1]:7701", "[2001:db8::1]:7702"),
    ],
)
def test_what_is_advertised(listen, advertise, publish_port, address, publisher):
    endpoints = Endpoints(listen, advertise, publish_port, insecure=True)
    assert endpoints.open(Unbound(), publisher=True) == (f"tcp://{address}", f"tcp://{publisher}")


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ({"listen": "192.0.2.1:7700"}, "--key-file, or accept that with --insecure"),
        ({"advertise": "192.0.2.1"}, "--key-file, or accept that with --insecure"),
        ({"listen": "0.0.0.0:7700", "advertise": "127.0.0.1"}, "--insecure"),
        ({"listen": "0.0.0.0:7700", "insecure": True}, "with --advertise"),
        ({"listen": "[::]:7700", "key_file": "member"}, "with --advertise"),
        ({"advertise": "0.0.0.0", "insecure": True}, "cannot dial"),
        ({"advertise": "a b"}, "write it like"),
        ({"key_file": "member", "insecure": True}, "either"),
        ({"key_file": "admin"}, "not a member's key"),
    ],
)
def test_unsafe_or_senseless_flags_are_refused(keyring, flags, advice):
    flags = {"listen": "127.0.0.1:0", **flags}
    if "key_file" in flags:
        flags["key_file"] = keyring.path_of(flags["key_file"])
    with pytest.raises(blizzard.BlizzardError, match=advice):
        Endpoints(**flags)


@pytest.mark.parametrize(
    ("listen", "master", "warnings"),
    [("127.0.0.1", "192.0.2.1", 1), ("127.0.0.1", "127.0.0.1", 0), ("192.0.2.2", "192.0.2.1", 0)],
)
def test_a_node_on_loopback_is_warned_of_a_master_elsewhere(listen, master, warnings):
    with capture_logs() as logged:
        Endpoints(f"{listen}:0", insecure=True).warn_if_hidden_from([f"tcp://{master}:7700"])
    assert len(logged) == warnings


def test_a_server_does_not_start_without_its_own_list(keyring, tmp_path):
    Endpoints("192.0.2.1:7700", key_file=keyring.path_of("member"))
    Keyring(tmp_path / "foreign").create()
    (tmp_path / "foreign" / "allowed.json").replace(keyring.allow_list)
    with pytest.raises(blizzard.InvalidArgument, match="from another cluster"):
        Endpoints("192.0.2.1:7700", key_file=keyring.path_of("member"))
    keyring.allow_list.unlink()
    with pytest.raises(blizzard.InvalidArgument, match="cannot read the list"):
        Endpoints("192.0.2.1:7700", key_file=keyring.path_of("member"))


@contextmanager
def forwarding(port):
    """A NAT's forwarded port. Like Docker's, it accepts even when nothing is behind it."""

    def pump(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def forward(outer, _address, server):
        server.accepted += 1
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as inner:
            threading.Thread(target=pump, args=(inner, outer), daemon=True).start()
            pump(outer, inner)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), forward) as server:
        server.daemon_threads, server.accepted = True, 0
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()


def test_a_forwarded_port_with_nothing_behind_it_is_no_refusal(keyring):
    with forwarding(free_port()) as nat:
        address = f"127.0.0.1:{nat.server_address[1]}"
        with blizzard.Client(address, key_file=keyring.path_of("admin")) as client:
            waiting = client._operations.connection.submit(Take(("any",), 1, 0))
            wait_until(lambda: nat.accepted > 10 or waiting.done())
            assert not waiting.done()


def test_a_cluster_with_keys_repairs_through_a_nat_and_restarts(tmp_path):
    port, bodies = free_port(), [b"%d" % number for number in range(100)]
    with closing(Rig(tmp_path, 2, ["--dead-after", "700ms"])) as rig, forwarding(port) as nat:
        queue = rig.new_queue(tolerate=1)
        queue.enqueue_many(bodies)
        with rig.client(rig.new_key(queue)) as client:
            held = client.queue(queue.name).dequeue()
            rig.processes.kill("master", "node-1")
            rig.processes.start("master")
            public = f"tcp://127.0.0.1:{nat.server_address[1]}"
            flags = ["--listen", f"127.0.0.1:{port}", "--advertise", public]
            rig.processes.start("node-3", node_flags=flags)

            def is_repaired():
                status = rig.admin.status()
                return status["safe"] and "dead" in [node["state"] for node in status["nodes"]]

            wait_until(is_repaired)
            assert public in rig.nodes().values()
            rig.processes.kill("node-2")
            held.ack()
            assert drain(client.queue(queue.name)) == bodies[1:]
