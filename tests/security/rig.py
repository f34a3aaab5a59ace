"""A cluster with keys, and bare sockets that can say anything to it."""

import itertools

import zmq

import blizzard
from blizzard.actors.runtime.security.keyring import Keyring
from blizzard.actors.runtime.security.keys import public_of, read_key
from blizzard.wire import messages
from blizzard.wire.batch import Batch, encode_batch
from blizzard.wire.frames import decode_message, encode_message
from blizzard.wire.permits import Role
from tests.harness.processes import PATIENCE_SECONDS, local_cluster, wait_until

_numbers = itertools.count(1)


class Rig:
    def __init__(self, directory, nodes=2, master_flags=()):
        self.keyring = Keyring(directory / "keys")
        self.keyring.create()
        self.member_key = self.keyring.path_of("member")
        self.admin_key = self.keyring.path_of("admin")
        self.cluster = local_cluster(directory / "data", nodes, master_flags, (), self.member_key)
        self.address, self.processes = self.cluster.address, self.cluster._processes
        self.admin = self.client(self.admin_key)
        self._context = zmq.Context()
        self._context.set(zmq.MAX_SOCKETS, 8192)
        self._lines = []

    def client(self, key):
        # So long that only a prompt refusal can end a call with `NotAllowed`.
        return blizzard.Client(self.address, timeout=PATIENCE_SECONDS, key_file=key)

    def nodes(self):
        return {node["id"]: node["address"] for node in self.admin.status()["nodes"]}

    def new_queue(self, **settings):
        return self.admin.create_queue(f"queue-{next(_numbers)}", **settings)

    def new_key(self, *queues, role=Role.CLIENT, **topics):
        """Returns once every server has read the new list."""
        names = [queue.name for queue in queues]
        return self.change_keys(
            lambda: self.keyring.add(f"key-{next(_numbers)}", role, names, **topics)
        )

    def revoke(self, key):
        self.change_keys(lambda: self.keyring.revoke(key.stem))

    def change_keys(self, change, logged="list of keys read"):
        running = [
            name for name in self.processes.names if self.processes.exit_status(name) is None
        ]
        before = {name: self.log(name).count(logged) for name in running}
        result = change()
        wait_until(lambda: all(self.log(name).count(logged) > before[name] for name in running))
        return result

    def log(self, name):
        return (self.processes.directory / f"{name}.log").read_text()

    def dial(self, address, key, kind=zmq.DEALER, watched=False, **options):
        socket = self._context.socket(kind)
        for name, value in {"linger": 0, **options}.items():
            setattr(socket, name, value)
        if key:
            key = read_key(key)
            socket.curve_serverkey = key.cluster
            socket.curve_publickey, socket.curve_secretkey = public_of(key.secret), key.secret
        self._lines.append(Line(socket, address, watched))
        return self._lines[-1]

    def reserve(self, key, queue, ids=1):
        line = self.dial(self.address, key)
        return line.ask(messages.Reserve(2, line.hello(), queue, ids, 0))

    def hang_up(self):
        while self._lines:
            self._lines.pop().close()

    def close(self):
        self.hang_up()
        self._context.destroy(linger=0)
        self.admin.close()
        self.cluster.close()


class Line:
    def __init__(self, socket, address, watched):
        self.socket = socket
        self._monitor = watched and socket.get_monitor_socket(addr=f"inproc://{next(_numbers)}")
        socket.connect(address)

    def close(self):
        if self._monitor and not self._monitor.closed:
            self.socket.disable_monitor()
            self._monitor.close()
        self.socket.close()

    def send(self, message, *payload):
        self.socket.send_multipart([encode_message(message), *payload])

    def receive(self):
        """The next message; its batch is left in `payload`."""
        while True:
            assert self.socket.poll(1000 * PATIENCE_SECONDS)
            head, *self.payload = self.socket.recv_multipart()
            if not isinstance(message := decode_message(head), messages.Probe):
                return message

    def ask(self, message, *payload):
        self.send(message, *payload)
        return self.receive()

    def hello(self):
        return self.ask(messages.Hello(1, "test")).session

    def is_admitted(self):
        """How the next handshake ends."""
        while True:
            assert self._monitor.poll(1000 * PATIENCE_SECONDS)
            event = zmq.Event(int.from_bytes(self._monitor.recv_multipart()[0][:2], "little"))
            if event.name.startswith("HANDSHAKE"):
                return event == zmq.Event.HANDSHAKE_SUCCEEDED


def block_for(batch, queue, body=b"body"):
    return encode_batch(batch, Batch(queue, 1, 0, 0.0, [body]))


def is_refusal(reply):
    return getattr(reply, "outcome", reply).error == "NotAllowed"
