"""An actor's sockets: frames in become events, and effects become frames out."""

import select
from collections.abc import Callable
from functools import partial

import structlog
import zmq
from tornado.ioloop import IOLoop
from tornado.platform.asyncio import BaseAsyncIOLoop

from blizzard.actors.runtime.contract import (
    Event,
    Peer,
    Publish,
    Received,
    Rejected,
    Send,
    Undeliverable,
)
from blizzard.actors.runtime.net.channel import Channel, notice_subscribers, write
from blizzard.actors.runtime.net.handshake import Handshakes
from blizzard.actors.runtime.net.replies import Replies
from blizzard.actors.runtime.net.sockets import Socket, SocketFactory
from blizzard.actors.runtime.security.guard import REVIEW_SECONDS, Guard
from blizzard.actors.runtime.security.keys import Key
from blizzard.wire.address import split_address
from blizzard.wire.errors import MalformedFrame, NotAllowed
from blizzard.wire.frames import encode_message
from blizzard.wire.limits import MIB
from blizzard.wire.messages import Denied

_TURN_MESSAGES_MAX = 256
_TURN_BYTES_MAX = 4 * MIB
_RESUBSCRIBE_SECONDS = 0.5

logger = structlog.get_logger()


class Network:
    def __init__(self, loop: BaseAsyncIOLoop, on_input: Callable[[], None]) -> None:
        self._loop = loop
        self._on_input = on_input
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
        self._watched: dict[int, Channel] = {}
        self._poller = select.poll()
        self._bounced: list[Event] = []

    def dial_with(self, key: Key | None) -> None:
        self._factory.key = key

    def guard_with(self, guard: Guard) -> None:
        """From here on, every socket uses the guard's key, and listeners admit whom it says."""
        self._guard, self._factory.key = guard, guard.key
        self._zap = zap = self._factory.zap_handler()
        timers = self._loop.asyncio_loop

        def answer(*_: object) -> None:
            if guard.answer_handshakes(zap):
                timers.call_soon(answer)

        def review() -> None:
            timers.call_later(REVIEW_SECONDS, review)
            guard.review()

        self._loop.add_handler(zap.fileno(), answer, IOLoop.READ)
        timers.call_soon(answer)
        timers.call_soon(review)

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
            self._loop.remove_handler(channel.descriptor)
            self._poller.unregister(channel.descriptor)
            del self._watched[channel.descriptor]
            self._unchecked.pop(channel, None)
            channel.is_open = False
            channel.socket.close()

    def send(self, effect: Send) -> None:
        peer, frame = effect.peer, encode_message(effect.message)
        try:
            channel = self._channel_to(peer)
            self._unchecked[channel] = None
            if isinstance(peer, str):
                write(channel.socket, None, frame, effect.payload)
            elif self._replies is not None:
                tag = None if self._guard is None else self._guard.tag_of(peer)
                self._replies.send(peer, tag, frame, effect.payload)
        except zmq.ZMQError as error:
            # To a full peer the message is simply lost; whoever needs it asks again.
            if error.errno == zmq.EHOSTUNREACH:
                self._bounced.append(Undeliverable(peer, effect.message))
            elif error.errno != zmq.EAGAIN:
                logger.warning("cannot send", peer=peer, error=str(error))

    def publish(self, effect: Publish) -> None:
        assert self._publisher is not None
        notice_subscribers(self._publisher)
        write(self._publisher, effect.topic, encode_message(effect.message), effect.payload)

    def has_input(self) -> bool:
        for channel in self._unchecked:
            if channel.readable():
                return True
        self._unchecked.clear()
        return bool(self._bounced)

    def receive(self) -> list[Event]:
        """A bounded amount from each socket, so that none can starve another."""
        events, self._bounced = self._bounced, []
        if len(self._watched) > 1:
            # The loop tells of one socket at a time, but all that have input should share a sync.
            for descriptor, _ in self._poller.poll(0):
                self._unchecked[self._watched[descriptor]] = None
        for channel in list(self._unchecked):
            size, guard = 0, self._guard if channel is self._router else None
            for _ in range(_TURN_MESSAGES_MAX):
                if not channel.readable():
                    del self._unchecked[channel]
                    break
                frames = channel.read()
                try:
                    event = channel.parse(frames)
                    if guard is None or self._admit(guard, event, channel, frames[0]):
                        events.append(event)
                except MalformedFrame as error:
                    logger.warning("malformed frame dropped", reason=str(error))
                size += len(frames[-1])
                if size >= _TURN_BYTES_MAX:
                    break
        return events

    def disown_connections(self) -> None:
        for channel in self._dialled.values():
            channel.disown()

    def close(self) -> None:
        for address in list(self._dialled):
            self.hang_up(address)
        if self._router is not None:
            self._loop.remove_handler(self._router.descriptor)
            self._router.socket.close()
        if self._publisher is not None:
            self._publisher.close()
        # Only now: a listener with no handler may admit anyone.
        if self._zap is not None:
            self._loop.remove_handler(self._zap.fileno())
        self._factory.close()

    def _admit(self, guard: Guard, event: Received, channel: Channel, peer: bytes) -> bool:
        assert channel.last_frame is not None
        try:
            event.permit = guard.admit(peer, channel.last_frame, event.message)
        except NotAllowed as error:
            self.send(Send(peer, Denied(str(error))))
        return event.permit is not None

    def _channel_to(self, peer: Peer) -> Channel:
        if not isinstance(peer, str):
            assert self._router is not None
            return self._router
        return self._dialled.get(peer) or self._dial(self._factory.dealer(peer), peer, False)

    def _dial(self, socket: Socket, address: str, prefixed: bool) -> Channel:
        channel = self._dialled[address] = self._watch(Channel(socket, address, prefixed))
        channel.handshakes = Handshakes(socket, address, self._factory.key)
        on_signal = partial(self._on_handshake, channel, address)
        self._loop.add_handler(channel.handshakes.descriptor, on_signal, IOLoop.READ)
        on_signal()  # The descriptor signals nothing until its socket has been found empty.
        socket.connect(address)
        return channel

    def _on_handshake(self, channel: Channel, address: str, *_: object) -> None:
        if channel.handshakes is None:
            return
        reason = channel.handshakes.refusal()
        if reason is not None:
            # ZeroMQ never tries again after a refusal, but the server's list may change.
            topic = self._topics.get(address)
            self.hang_up(address)
            if topic is not None:
                self._topics[address] = topic
                self._loop.asyncio_loop.call_later(_RESUBSCRIBE_SECONDS, self._resubscribe, address)
            self._bounced.append(Rejected(address, reason))
            self._on_input()
        elif channel.handshakes.has_succeeded and self._factory.key is None:
            # With no key there is nothing to revoke, and watching costs two descriptors.
            self._ignore_handshakes(channel)

    def _resubscribe(self, address: str) -> None:
        if address in self._topics and address not in self._dialled:
            self.subscribe(address, self._topics[address])
            self._on_input()

    def _ignore_handshakes(self, channel: Channel) -> None:
        if channel.handshakes is not None:
            self._loop.remove_handler(channel.handshakes.descriptor)
            channel.handshakes.close()
            channel.handshakes = None

    def _watch(self, channel: Channel) -> Channel:
        def on_signal(_descriptor: int, _events: int) -> None:
            if channel.is_open:
                self._unchecked[channel] = None
                self._on_input()

        self._loop.add_handler(channel.descriptor, on_signal, IOLoop.READ)
        self._poller.register(channel.descriptor, select.POLLIN)
        self._watched[channel.descriptor] = channel
        self._unchecked[channel] = None
        return channel
