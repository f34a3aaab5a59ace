"""The one place where ZeroMQ sockets are made, so that each gets the same safe options."""

import errno
import os
from contextlib import suppress

import zmq

from blizzard.actors.runtime.security.keys import PUBLISHER_DOMAIN, ROUTER_DOMAIN, Key, public_of
from blizzard.wire.address import split_address
from blizzard.wire.errors import CannotStart
from blizzard.wire.limits import FRAME_BYTES_MAX

Socket = zmq.Socket[bytes]


_QUEUED_MESSAGES_MAX = 4096
# Beyond this, TCP makes the sender wait, and nothing is lost.
_UNREAD_REQUESTS_MAX = 256
_UNACKNOWLEDGED_MS_MAX = 2000


class SocketFactory:
    def __init__(self) -> None:
        self._context: zmq.Context[Socket] = zmq.Context()
        self.key: Key | None = None

    def zap_handler(self) -> Socket:
        """With a key, this must come before any listener: without it, CURVE admits anyone."""
        socket = self._context.socket(zmq.REP)
        socket.bind("inproc://zeromq.zap.01")
        return socket

    def router(self, address: str, probing: bool) -> tuple[Socket, str]:
        """A listening ROUTER and its address. `probing` makes a cut network show in seconds."""
        socket = self._create(zmq.ROUTER, address)
        socket.set(zmq.ROUTER_MANDATORY, 1)
        socket.set(zmq.RCVHWM, _UNREAD_REQUESTS_MAX)
        if probing:
            socket.set(zmq.TCP_MAXRT, _UNACKNOWLEDGED_MS_MAX)
        return socket, self._listen(socket, address, ROUTER_DOMAIN, "--listen")

    def publisher(self, address: str) -> tuple[Socket, str]:
        socket = self._create(zmq.PUB, address)
        return socket, self._listen(socket, address, PUBLISHER_DOMAIN, "--publish-port")

    def dealer(self, address: str) -> Socket:
        """Like a subscriber, it is not yet connected, so that its handshake can be watched."""
        socket = self._create_dialler(zmq.DEALER, address)
        # Fresh for each socket, yet kept across ZeroMQ's own reconnects: a restarted master can
        # find a client that is too busy to speak. Ids that start with a zero byte are reserved.
        socket.set(zmq.ROUTING_ID, b"b" + os.urandom(11))
        return socket

    def subscriber(self, address: str, topic: bytes) -> Socket:
        socket = self._create_dialler(zmq.SUB, address)
        socket.set(zmq.SUBSCRIBE, topic)
        return socket

    def close(self) -> None:
        self._context.destroy(linger=0)

    def _listen(self, socket: Socket, address: str, domain: bytes, flag: str) -> str:
        if self.key is not None:
            assert self.key.cluster_secret is not None
            socket.set(zmq.CURVE_SERVER, 1)
            socket.set(zmq.CURVE_SECRETKEY, self.key.cluster_secret)
            socket.set(zmq.ZAP_DOMAIN, domain)
            # Not every libzmq has this option. It is a backstop: the ZAP handler is closed last.
            with suppress(zmq.ZMQError):
                socket.set(zmq.ZAP_ENFORCE_DOMAIN, 1)
        return _bind(socket, address, flag)

    def _create_dialler(self, kind: int, address: str) -> Socket:
        socket = self._create(kind, address)
        if self.key is not None:
            socket.set(zmq.CURVE_SERVERKEY, self.key.cluster)
            socket.set(zmq.CURVE_PUBLICKEY, public_of(self.key.secret))
            socket.set(zmq.CURVE_SECRETKEY, self.key.secret)
        return socket

    def _create(self, kind: int, address: str) -> Socket:
        # ZMTP heartbeats stay off: in libzmq 4.3 they can abort the process.
        socket = self._context.socket(kind)
        socket.set(zmq.LINGER, 0)
        socket.set(zmq.MAXMSGSIZE, FRAME_BYTES_MAX)
        socket.set(zmq.SNDHWM, _QUEUED_MESSAGES_MAX)
        socket.set(zmq.RCVHWM, _QUEUED_MESSAGES_MAX)
        socket.set(zmq.RECONNECT_IVL, 50)
        socket.set(zmq.BACKLOG, 1024)
        socket.set(zmq.TCP_KEEPALIVE, 1)
        socket.set(zmq.TCP_KEEPALIVE_IDLE, 10)
        socket.set(zmq.TCP_KEEPALIVE_INTVL, 2)
        socket.set(zmq.IPV6, "[" in address)
        return socket


def _bind(socket: Socket, address: str, flag: str) -> str:
    host, port = split_address(address)
    try:
        socket.bind(f"tcp://{host}:{port or '*'}")
    except zmq.ZMQError as error:
        if error.errno == errno.EADDRINUSE:
            raise CannotStart(
                f"port {port} on {host} is already in use; stop what has it, "
                f"or choose another with {flag}"
            ) from None
        raise CannotStart(f"cannot listen on {address}: {os.strerror(error.errno or 0)}") from None
    return socket.get_string(zmq.LAST_ENDPOINT)
