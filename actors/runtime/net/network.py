"""An actor's sockets: frames in become events, and effects become frames out."""

import logging
import socket as sockets
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import zmq

from blizzard.actors.runtime.contract import (
    Event,
    Publish,
    Received,
    Rejected,
    Send,
    Undeliverable,
)
from blizzard.actors.runtime.net.channel import Channel, notice_subscribers, write
from blizzard.actors.runtime.net.handshake import Handshakes
from blizzard.actors.runtime.net.poller import READABLE, new_poller
from blizzard.actors.runtime.net.replies import Replies
from blizzard.actors.runtime.net.sockets import Socket, SocketFactory
from blizzard.actors.runtime.security.keys import REVIEW_SECONDS, Key
from blizzard.wire.address import split_address
from blizzard.wire.errors import MalformedFrame, NotAllowed
from blizzard.wire.frames import encode_message
from blizzard.wire.limits import MIB
from blizzard.wire.messages import Denied

if TYPE_CHECKING:
    from blizzard.actors.runtime.security.guard import Guard

_TURN_MESSAGES_MAX = 256
_TURN_BYTES_MAX = 4 * MIB
_RESUBSCRIBE_SECONDS = 0.5
_READY_MAX = 32


def _warn_the_program(event: str, **details: object) -> None:
    """Not with structlog, which is slow to import, and would write to a program's output."""
    logging.getLogger("blizzard").warning("%s: %s", event, details)


class Network:
    """Any thread may call `wake`. The rest is for one thread at a time."""

    def __init__(self, warn: Callable[..., object] = _warn_the_program) -> None:
        self._warn = warn
        self._poller = new_poller()
        self._signalling: dict[int, Channel] = {}
        self._callbacks: dict[int, Callable[[], object]] = {}
        self._woken, self._waker = sockets.socketpair()
        self._woken.setblocking(False)
        self._waker.setblocking(False)
        self._on_readable(self._woken.fileno(), partial(self._woken.recv, 4096))
        self._factory = SocketFactory()
        self._guard: Guard | None = None
        self._zap: Socket | None = None
        self._router: Channel | None = None
        self._replies: Replies | None = None
        self._publisher: Socket | None = None
        self._dialled: dict[str, Channel] = {}
        self._topics: dict[str, bytes] = {}
        # A descriptor signals only on an edge, which any use of its socket can swallow. These
        # channels were signalled or used, and must be asked whether they have input.
        self._unchecked: dict[Channel, None] = {}
        self._bounced: list[Event] = []
        self._has_handshakes = False
        self._next_review = float("-inf")
        self._refused: dict[str, float] = {}
        """Publishers that refused this subscriber, and when to try each again."""

    def fileno(self) -> int:
        """Readable whenever `wait` would return at once, provided that `has_input` was false."""
        return self._poller.fileno()

    def wake(self) -> None:
        # It fails if it is full, and so awake already, or closed.
        with suppress(OSError):
            self._waker.send(b"!")

    def wait(self, timeout: float) -> bool:
        """Returns whether a socket signalled, or `wake` was called. Ask `has_input` first."""
        ready = self._poller.poll(timeout if timeout > 0 else 0, _READY_MAX)
        for descriptor, _ in ready:
            if descriptor in self._signalling:
                self._unchecked[self._signalling[descriptor]] = None
            # An earlier callback may have hung up on it.
            elif descriptor in self._callbacks:
                self._callbacks[descriptor]()
        return bool(ready)

    def tend(self, now: float) -> None:
        if self._guard is not None and now >= self._next_review:
            self._next_review = now + 0.9 * REVIEW_SECONDS
            self._guard.review()
        for address in [address for address, due in self._refused.items() if now >= due]:
            del self._refused[address]
            if address in self._topics and address not in self._dialled:
                self.subscribe(address, self._topics[address])

    def dial_with(self, key: Key | None) -> None:
        self._factory.key = key

    def guard_with(self, guard: "Guard") -> None:
        """From here on, every socket uses the guard's key, and listeners admit whom it says."""
        self._guard, self._factory.key = guard, guard.key
        self._zap = self._factory.zap_handler()
        self._on_readable(self._zap.fileno(), self._answer_handshakes)
        self._has_handshakes = True

    def listen(self, address: str, probing: bool = False) -> str:
        socket, bound = self._factory.router(address, probing)
        self._router = self._watch(Channel(socket, None, prefixed=True))
        self._replies = Replies(socket)
        if self._guard is not None:
            self._guard.router_port = split_address(bound)[1]
        return bound

    def open_publisher(self, address: str) -> str:
        self._publisher, bound = self._factory.publisher(address)
        if self._guard is not None:
            self._guard.publisher_port = split_address(bound)[1]
        return bound

    def subscribe(self, address: str, topic: bytes) -> None:
        self.hang_up(address)
        self._topics[address] = topic
        self._dial(self._factory.subscriber(address, topic), address, prefixed=True)

    def hang_up(self, address: str) -> None:
        self._topics.pop(address, None)
        channel = self._dialled.pop(address, None)
        if channel is not None:
            self._ignore_handshakes(channel)
            self._poller.unregister(channel.descriptor)
            del self._signalling[channel.descriptor]
            self._unchecked.pop(channel, None)
            channel.socket.close()

    def send(self, effect: Send) -> None:
        peer, frame = effect.peer, encode_message(effect.message)
        try:
            if isinstance(peer, str):
                channel = self._dialled.get(peer) or self._dial(self._factory.dealer(peer), peer)
                self._unchecked[channel] = None
                write(channel.socket, None, frame, effect.payload)
            else:
                assert self._router is not None and self._replies is not None
                self._unchecked[self._router] = None
                tag = None if self._guard is None else self._guard.tag_of(peer)
                self._replies.send(peer, tag, frame, effect.payload)
        except zmq.ZMQError as error:
            # To a full peer the message is simply lost; whoever needs it asks again.
            if error.errno == zmq.EHOSTUNREACH:
                self._bounced.append(Undeliverable(peer, effect.message))
            elif error.errno != zmq.EAGAIN:
                self._warn("cannot send", peer=peer, error=str(error))

    def publish(self, effect: Publish) -> None:
        assert self._publisher is not None
        notice_subscribers(self._publisher)
        write(self._publisher, effect.topic, encode_message(effect.message), effect.payload)

    def has_input(self) -> bool:
        for channel in self._unchecked:
            if channel.readable():
                return True
        self._unchecked.clear()
        return bool(self._bounced) or self._has_handshakes

    def receive(self) -> list[Event]:
        """A bounded amount from each socket, so that none can starve another."""
        events, self._bounced = self._bounced, []
        if self._has_handshakes:
            self._answer_handshakes()
        for channel in list(self._unchecked):
            channel.bytes_read, left = 0, _TURN_MESSAGES_MAX
            while channel.readable():
                try:
                    event = channel.read()
                    if self._guard is None or self._admit(self._guard, event, channel):
                        events.append(event)
                except MalformedFrame as error:
                    self._warn("malformed frame dropped", reason=str(error))
                if not (left := left - 1) or channel.bytes_read >= _TURN_BYTES_MAX:
                    break
            else:
                del self._unchecked[channel]
        return events

    def disown_connections(self) -> None:
        for channel in self._dialled.values():
            channel.disown()

    def close(self) -> None:
        for address in list(self._dialled):
            self.hang_up(address)
        if self._router is not None:
            self._router.socket.close()
        if self._publisher is not None:
            self._publisher.close()
        # The ZAP handler goes last: a listener without one may admit anyone.
        self._factory.close()
        self._poller.close()
        self._woken.close()
        self._waker.close()

    def _admit(self, guard: "Guard", event: Received, channel: Channel) -> bool:
        if isinstance(peer := event.peer, str):
            return True
        assert channel.last_frame is not None
        try:
            event.permit = guard.admit(peer, channel.last_frame, event.message)
        except NotAllowed as error:
            self.send(Send(peer, Denied(str(error))))
        return event.permit is not None

    def _dial(self, socket: Socket, address: str, prefixed: bool = False) -> Channel:
        channel = self._dialled[address] = self._watch(Channel(socket, address, prefixed))
        channel.handshakes = Handshakes(socket, address, self._factory.key)
        on_signal = partial(self._on_handshake, channel, address)
        self._on_readable(channel.handshakes.descriptor, on_signal)
        on_signal()  # The descriptor signals nothing until its socket has been found empty.
        socket.connect(address)
        return channel

    def _on_handshake(self, channel: Channel, address: str) -> None:
        if channel.handshakes is None:
            return
        reason = channel.handshakes.refusal()
        if reason is not None:
            # ZeroMQ never tries again after a refusal, but the server's list may change.
            topic = self._topics.get(address)
            self.hang_up(address)
            if topic is not None:
                self._topics[address] = topic
                self._refused[address] = time.monotonic() + _RESUBSCRIBE_SECONDS
            self._bounced.append(Rejected(address, reason))
        elif channel.handshakes.has_succeeded and self._factory.key is None:
            # With no key there is nothing to revoke, and watching costs two descriptors.
            self._ignore_handshakes(channel)

    def _answer_handshakes(self) -> None:
        assert self._guard is not None and self._zap is not None
        self._has_handshakes = self._guard.answer_handshakes(self._zap)

    def _ignore_handshakes(self, channel: Channel) -> None:
        if channel.handshakes is not None:
            self._poller.unregister(channel.handshakes.descriptor)
            del self._callbacks[channel.handshakes.descriptor]
            channel.handshakes.close()
            channel.handshakes = None

    def _watch(self, channel: Channel) -> Channel:
        self._poller.register(channel.descriptor, READABLE)
        self._signalling[channel.descriptor] = channel
        self._unchecked[channel] = None
        return channel

    def _on_readable(self, descriptor: int, callback: Callable[[], object]) -> None:
        self._poller.register(descriptor, READABLE)
        self._callbacks[descriptor] = callback
