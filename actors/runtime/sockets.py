"""The one place where ZeroMQ sockets are made, so that each gets the same safe options."""

import errno
import os

import zmq

from blizzard.wire.address import is_loopback, split_address
from blizzard.wire.errors import CannotStart
from blizzard.wire.limits import FRAME_BYTES_MAX

Socket = zmq.Socket[bytes]

_QUEUED_MESSAGES_MAX = 4096
_UNACKNOWLEDGED_MS_MAX = 2000


class SocketFactory:
    def __init__(self) -> None:
        self._context: zmq.Context[Socket] = zmq.Context()

    def router(self, address: str, probing: bool) -> tuple[Socket, str]:
        """A listening ROUTER and its address. `probing` makes a cut network show in seconds."""
        socket = self._create(zmq.ROUTER, address)
        socket.set(zmq.ROUTER_MANDATORY, 1)
        if probing:
            socket.set(zmq.TCP_MAXRT, _UNACKNOWLEDGED_MS_MAX)
        return socket, _bind(socket, address)

    def publisher(self, address: str) -> tuple[Socket, str]:
        socket = self._create(zmq.PUB, address)
        return socket, _bind(socket, address)

    def dealer(self, address: str) -> Socket:
        socket = self._create(zmq.DEALER, address)
        # Fresh for each socket, yet kept across ZeroMQ's own reconnects: a restarted master can
        # find a client that is too busy to speak. Ids that start with a zero byte are reserved.
        socket.set(zmq.ROUTING_ID, b"b" + os.urandom(11))
        socket.connect(address)
        return socket

    def subscriber(self, address: str, topic: bytes) -> Socket:
        socket = self._create(zmq.SUB, address)
        socket.set(zmq.SUBSCRIBE, topic)
        socket.connect(address)
        return socket

    def close(self) -> None:
        self._context.destroy(linger=0)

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


def _bind(socket: Socket, address: str) -> str:
    if not is_loopback(address):
        raise CannotStart(
            f"{address} is not a loopback address, and Blizzard's traffic is neither encrypted "
            "nor authenticated; listen on 127.0.0.1"
        )
    host, port = split_address(address)
    try:
        socket.bind(f"tcp://{host}:{port or '*'}")
    except zmq.ZMQError as error:
        if error.errno == errno.EADDRINUSE:
            raise CannotStart(
                f"port {port} on {host} is already in use; stop what has it, "
                "or choose another with --listen"
            ) from None
        raise CannotStart(f"cannot listen on {address}: {os.strerror(error.errno or 0)}") from None
    return socket.get_string(zmq.LAST_ENDPOINT)
