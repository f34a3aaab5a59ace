"""One socket's frames, read and written."""

import os
import socket as sockets
from contextlib import suppress
from typing import Any

import zmq

from blizzard.actors.runtime.contract import Peer, Received
from blizzard.actors.runtime.net.handshake import Handshakes
from blizzard.actors.runtime.net.sockets import Socket
from blizzard.wire.address import split_address
from blizzard.wire.errors import MalformedFrame
from blizzard.wire.frames import decode_message

# Plain integers: pyzmq's flag enums cost a microsecond for each operation on them.
_POLLIN, _SRCFD = int(zmq.POLLIN), int(zmq.SRCFD)
_NOWAIT, _NOWAIT_MORE = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE)
_EVENTS = zmq.EVENTS
_get = zmq.backend.Socket.get
_send = zmq.backend.Socket.send
_receive: Any = zmq.backend.Socket.recv


class Channel:
    """A socket that is read. `prefixed` ones put a routing id or a topic before the message."""

    def __init__(self, socket: Socket, address: str | None, prefixed: bool) -> None:
        self.socket = socket
        self.address = address
        self.prefixed = prefixed
        self.descriptor = socket.fileno()
        self.handshakes: Handshakes | None = None
        self.last_frame: zmq.Frame | None = None
        """Tells which connection the last message came by. Never a batch, which may be large."""
        self.bytes_read = 0

    def readable(self) -> bool:
        return bool(_get(self.socket, _EVENTS) & _POLLIN)  # type: ignore[operator]

    def read(self) -> Received:
        """Ask `readable` first. Raises `MalformedFrame`, having read the whole message."""
        socket = self.socket
        peer: Peer = self.address or b""
        if self.prefixed:
            if peer:
                # A publisher may have sent its topic alone, but a ROUTER adds the id itself.
                if not _receive(socket, _NOWAIT, False).more:
                    raise MalformedFrame("a message has one or two frames, not 0")
            else:
                peer = _receive(socket, _NOWAIT)
        frame = self.last_frame = _receive(socket, _NOWAIT, False)
        head, payload = frame.bytes, b""
        if frame.more:
            frame, count = _receive(socket, _NOWAIT, False), 2
            payload = frame.bytes
            while frame.more:
                frame, count = _receive(socket, _NOWAIT, False), count + 1
                self.bytes_read += len(frame)
            self.bytes_read += len(payload)
            if count > 2:
                raise MalformedFrame(f"a message has one or two frames, not {count}")
        self.bytes_read += len(head)
        return Received(peer, decode_message(head), payload)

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
