"""One socket's frames, read and written."""

import os
import socket as sockets
from contextlib import suppress

import zmq

from blizzard.actors.runtime.contract import Received
from blizzard.actors.runtime.net.handshake import Handshakes
from blizzard.actors.runtime.net.sockets import Socket
from blizzard.wire.address import split_address
from blizzard.wire.errors import MalformedFrame
from blizzard.wire.frames import decode_message

# Plain integers: pyzmq's flag enums cost a microsecond for each operation on them.
_EVENTS, _POLLIN, _SRCFD = int(zmq.EVENTS), int(zmq.POLLIN), int(zmq.SRCFD)
_NOWAIT, _NOWAIT_MORE = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE)
_get = zmq.backend.Socket.get
_send = zmq.backend.Socket.send


class Channel:
    """A socket that is read. `prefixed` ones put a routing id or a topic before the message."""

    def __init__(self, socket: Socket, address: str | None, prefixed: bool) -> None:
        self.socket = socket
        self.address = address
        self.prefixed = prefixed
        self.descriptor = socket.fileno()
        self.is_open = True
        self.handshakes: Handshakes | None = None
        self.last_frame: zmq.Frame | None = None
        """Tells which connection the last message came by. Never a batch, which may be large."""
        self._head = int(prefixed)

    def readable(self) -> bool:
        return bool(_get(self.socket, _EVENTS) & _POLLIN)  # type: ignore[operator]

    def read(self) -> list[bytes]:
        frames: list[bytes] = []
        while True:
            frame = self.socket.recv(_NOWAIT, copy=False)
            if len(frames) == self._head:
                self.last_frame = frame
            frames.append(frame.bytes)
            if not frame.more:
                return frames

    def parse(self, frames: list[bytes]) -> Received:
        prefix = frames[0]
        parts = frames[1:] if self.prefixed else frames
        if not 1 <= len(parts) <= 2:
            raise MalformedFrame(f"a message has one or two frames, not {len(parts)}")
        payload = parts[1] if len(parts) == 2 else b""
        return Received(self.address or prefix, decode_message(parts[0]), payload)

    def disown(self) -> None:
        """Drop a forked child's copy of the connection, which makes a dead parent look alive."""
        if self.last_frame is not None and self.address is not None:
            with suppress(OSError, zmq.ZMQError):
                _disown(int(self.last_frame.get(_SRCFD)), split_address(self.address)[1])


def write(socket: Socket, prefix: bytes | None, frame: bytes, payload: bytes) -> None:
    if prefix is not None:
        _send(socket, prefix, _NOWAIT_MORE)
    if payload:
        _send(socket, frame, _NOWAIT_MORE)
        frame = payload
    _send(socket, frame, _NOWAIT)


def write_tracked(socket: Socket, peer: bytes, frame: bytes, payload: bytes) -> zmq.MessageTracker:
    """The tracker is done once ZeroMQ has passed the message on, or dropped it."""
    _send(socket, peer, _NOWAIT_MORE)
    if payload:
        _send(socket, frame, _NOWAIT_MORE)
    last = zmq.Frame(payload or frame, track=True, copy=False)
    _send(socket, last, _NOWAIT, copy=False)
    tracker: zmq.MessageTracker = last.tracker
    return tracker


def notice_subscribers(publisher: Socket) -> None:
    """A PUB socket learns of new subscribers only when it is asked something."""
    _get(publisher, _EVENTS)


def _disown(descriptor: int, port: int) -> None:
    # The number may have been reused since the frame came, so its far end is checked first.
    with sockets.fromfd(descriptor, sockets.AF_INET6, sockets.SOCK_STREAM) as connection:
        is_ours = connection.getpeername()[1:2] == (port,)
    if is_ours:
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), descriptor, inheritable=False)
