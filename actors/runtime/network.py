"""An actor's sockets: frames in become events, and effects become frames out."""

import os
import socket as sockets
from collections.abc import Callable
from contextlib import suppress

import structlog
import zmq
from tornado.ioloop import IOLoop

from blizzard.actors.runtime.contract import Event, Peer, Publish, Received, Send, Undeliverable
from blizzard.actors.runtime.sockets import Socket, SocketFactory
from blizzard.wire.address import split_address
from blizzard.wire.errors import MalformedFrame
from blizzard.wire.frames import decode_message, encode_message
from blizzard.wire.limits import MIB

# Plain integers: pyzmq's flag enums cost a microsecond for each operation on them.
_EVENTS, _POLLIN, _SRCFD = int(zmq.EVENTS), int(zmq.POLLIN), int(zmq.SRCFD)
_NOWAIT, _NOWAIT_MORE = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE)
_get = zmq.backend.Socket.get
_send = zmq.backend.Socket.send

_TURN_MESSAGES_MAX = 256
_TURN_BYTES_MAX = 4 * MIB

logger = structlog.get_logger()


class _Channel:
    """A socket that is read. `prefixed` ones put a routing id or a topic before the message."""

    def __init__(self, socket: Socket, address: str | None, prefixed: bool) -> None:
        self.socket = socket
        self.address = address
        self.prefixed = prefixed
        self.descriptor = socket.fileno()
        self.is_open = True
        self.last_frame: zmq.Frame | None = None

    def readable(self) -> bool:
        return bool(_get(self.socket, _EVENTS) & _POLLIN)  # type: ignore[operator]

    def read(self) -> list[bytes]:
        frames = []
        while True:
            frame = self.socket.recv(_NOWAIT, copy=False)
            frames.append(frame.bytes)
            if not frame.more:
                if len(frames) == 1:
                    self.last_frame = frame
                return frames


class Network:
    def __init__(self, loop: IOLoop, on_input: Callable[[], None]) -> None:
        self._loop = loop
        self._on_input = on_input
        self._factory = SocketFactory()
        self._router: _Channel | None = None
        self._publisher: Socket | None = None
        self._dialled: dict[str, _Channel] = {}
        # A descriptor signals only on an edge, which any use of its socket can swallow. These
        # channels were signalled or used, and must be asked whether they have input.
        self._unchecked: dict[_Channel, None] = {}
        self._bounced: list[Event] = []

    @property
    def has_publisher(self) -> bool:
        return self._publisher is not None

    def listen(self, address: str, probing: bool = False) -> str:
        socket, bound = self._factory.router(address, probing)
        self._router = self._watch(_Channel(socket, None, prefixed=True))
        return bound

    def open_publisher(self, address: str) -> str:
        self._publisher, bound = self._factory.publisher(address)
        return bound

    def subscribe(self, address: str, topic: bytes) -> None:
        self.hang_up(address)
        socket = self._factory.subscriber(address, topic)
        self._dialled[address] = self._watch(_Channel(socket, address, prefixed=True))

    def hang_up(self, address: str) -> None:
        channel = self._dialled.pop(address, None)
        if channel is not None:
            self._loop.remove_handler(channel.descriptor)
            self._unchecked.pop(channel, None)
            channel.is_open = False
            channel.socket.close()

    def send(self, effect: Send) -> None:
        peer = effect.peer
        try:
            channel = self._channel_to(peer)
            self._unchecked[channel] = None
            prefix = None if isinstance(peer, str) else peer
            _write(channel.socket, prefix, effect)
        except zmq.ZMQError as error:
            # To a full peer the message is simply lost; whoever needs it asks again.
            if error.errno == zmq.EHOSTUNREACH:
                self._bounced.append(Undeliverable(peer, effect.message))
            elif error.errno != zmq.EAGAIN:
                logger.warning("cannot send", peer=peer, error=str(error))

    def publish(self, effect: Publish) -> None:
        assert self._publisher is not None
        # A PUB socket learns of new subscribers only when it is asked something.
        _get(self._publisher, _EVENTS)
        _write(self._publisher, effect.topic, effect)

    def has_input(self) -> bool:
        self._unchecked = {channel: None for channel in self._unchecked if channel.readable()}
        return bool(self._unchecked or self._bounced)

    def receive(self) -> list[Event]:
        """A bounded amount from each socket, so that none can starve another."""
        events, self._bounced = self._bounced, []
        for channel in list(self._unchecked):
            size = 0
            for _ in range(_TURN_MESSAGES_MAX):
                if not channel.readable():
                    del self._unchecked[channel]
                    break
                frames = channel.read()
                try:
                    events.append(_parse(channel, frames))
                except MalformedFrame as error:
                    logger.warning("malformed frame dropped", reason=str(error))
                size += len(frames[-1])
                if size >= _TURN_BYTES_MAX:
                    break
        return events

    def disown_connections(self) -> None:
        """In a forked child: its copy of a connection would make a dead parent look alive."""
        for address, channel in self._dialled.items():
            if channel.last_frame is not None:
                with suppress(OSError, zmq.ZMQError):
                    _disown(int(channel.last_frame.get(_SRCFD)), split_address(address)[1])

    def close(self) -> None:
        for address in list(self._dialled):
            self.hang_up(address)
        if self._router is not None:
            self._loop.remove_handler(self._router.descriptor)
        self._factory.close()

    def _channel_to(self, peer: Peer) -> _Channel:
        if not isinstance(peer, str):
            assert self._router is not None
            return self._router
        if peer not in self._dialled:
            socket = self._factory.dealer(peer)
            self._dialled[peer] = self._watch(_Channel(socket, peer, prefixed=False))
        return self._dialled[peer]

    def _watch(self, channel: _Channel) -> _Channel:
        def on_signal(_descriptor: int, _events: int) -> None:
            if channel.is_open:
                self._unchecked[channel] = None
                self._on_input()

        self._loop.add_handler(channel.descriptor, on_signal, IOLoop.READ)
        self._unchecked[channel] = None
        return channel


def _disown(descriptor: int, port: int) -> None:
    # The number may have been reused since the frame came, so its far end is checked first.
    with sockets.fromfd(descriptor, sockets.AF_INET6, sockets.SOCK_STREAM) as connection:
        is_ours = connection.getpeername()[1:2] == (port,)
    if is_ours:
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), descriptor, inheritable=False)


def _write(socket: Socket, prefix: bytes | None, effect: Send | Publish) -> None:
    frame = encode_message(effect.message)
    if prefix is not None:
        _send(socket, prefix, _NOWAIT_MORE)
    if effect.payload:
        _send(socket, frame, _NOWAIT_MORE)
        frame = effect.payload
    _send(socket, frame, _NOWAIT)


def _parse(channel: _Channel, frames: list[bytes]) -> Received:
    prefix = frames[0]
    parts = frames[1:] if channel.prefixed else frames
    if not 1 <= len(parts) <= 2:
        raise MalformedFrame(f"a message has one or two frames, not {len(parts)}")
    return Received(channel.address or prefix, decode_message(parts[0]), *parts[1:])
