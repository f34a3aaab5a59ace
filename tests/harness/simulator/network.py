"""ZeroMQ as the actors see it, on a network that loses, repeats, delays and reorders."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product

from blizzard.actors.runtime.contract import Event, Peer, Publish, Received, Send, Undeliverable
from blizzard.wire.errors import MalformedFrame
from blizzard.wire.frames import decode_message, encode_message
from blizzard.wire.messages import Echo, Keep, Message
from tests.harness.simulator.breach import Breach
from tests.harness.simulator.released import as_released, is_unknown_to_release
from tests.harness.simulator.world import World

_RECONNECT_SECONDS = 0.1
_QUEUED_MESSAGES_MAX = 32
_CUT_NOTICED_SECONDS = 2.5


@dataclass(frozen=True)
class Weather:
    """Each message's chances. Every message has its own latency, so any two may swap."""

    loss: float = 0.0
    repeat: float = 0.0
    straggle: float = 0.0
    latency: float = 0.002
    straggle_seconds: float = 3.0


class Port:
    """The sockets of one run of one process."""

    def __init__(self, name: str, deliver: Callable[[Event], None]) -> None:
        self.name = name
        self.deliver = deliver
        self.is_released = False
        """It says and hears only what the first release would."""
        self.address: str | None = None
        self.publisher: str | None = None
        self.links: dict[str, _Link] = {}


class _Link:
    """A DEALER, or with a `topic` a SUB. It outlives a restart of the far end."""

    def __init__(self, owner: Port, address: str, routing_id: bytes, topic: bytes | None) -> None:
        self.owner = owner
        self.address = address
        self.routing_id = routing_id
        self.topic = topic
        self.listener: Port | None = None
        self.queued: list[tuple[bytes, bytes]] = []


class Network:
    def __init__(self, world: World) -> None:
        self._world = world
        self.weather = Weather()
        self.drops: Callable[[str, str, Message], bool] | None = None
        """Chooses messages to lose, given the names of sender and receiver."""
        self.on_send: Callable[[str, Send], None] = lambda _sender, _send: None
        self._cut_since: dict[tuple[str, str], float] = {}
        self._listeners: dict[str, Port] = {}
        self._links: dict[bytes, _Link] = {}
        self._links_made = 0
        self._last_straggler_due = 0.0

    def is_clear_of_stragglers(self) -> bool:
        return self._world.now > self._last_straggler_due

    def cut(self, senders: Iterable[str], receivers: Iterable[str]) -> None:
        """Nothing gets from these to those. The other direction still works."""
        self._cut_since |= dict.fromkeys(product(senders, receivers), self._world.now)

    def mend(self) -> None:
        self._cut_since.clear()

    def is_cut(self, sender: str, receiver: str) -> bool:
        return (sender, receiver) in self._cut_since

    def is_free(self, address: str) -> bool:
        return address not in self._listeners

    def listen(self, port: Port, address: str, publisher: str | None = None) -> None:
        port.address, port.publisher = address, publisher
        for bound in filter(None, (address, publisher)):
            self._listeners[bound] = port
        for link in self._links.values():
            if link.address in (address, publisher):
                delay = self._world.random.random() * _RECONNECT_SECONDS
                self._world.after(delay, self._connect, link)

    def close(self, port: Port) -> None:
        for address in list(port.links):
            self.hang_up(port, address)
        for bound in filter(None, (port.address, port.publisher)):
            del self._listeners[bound]
        for link in self._links.values():
            if link.listener is port:
                link.listener = None

    def hang_up(self, port: Port, address: str) -> None:
        if address in port.links:
            del self._links[port.links.pop(address).routing_id]

    def subscribe(self, port: Port, address: str, topic: bytes) -> None:
        self.hang_up(port, address)
        # A new subscriber misses whatever is published before it has joined.
        link = self._dial(port, address, topic)
        self._world.after(self._world.spread(0.001, _RECONNECT_SECONDS), self._connect, link)

    def publish(self, port: Port, effect: Publish) -> None:
        frame = encode_message(as_released(effect.message) if port.is_released else effect.message)
        for link in self._links.values():
            if link.listener is port and link.topic and effect.topic.startswith(link.topic):
                self._transmit(port, link, frame, effect.payload)

    def send(self, port: Port, effect: Send) -> None:
        self.on_send(port.name, effect)
        peer, message = effect.peer, effect.message
        frame = encode_message(as_released(message) if port.is_released else message)
        if isinstance(peer, bytes):
            link = self._links.get(peer)
            if (
                link is not None
                and link.listener is port
                and not (self._cut_since and self._has_timed_out(port, link))
            ):
                self._transmit(port, link, frame, effect.payload)
            else:
                port.deliver(Undeliverable(peer, effect.message))
            return
        link = port.links.get(peer)
        if link is None:
            link = self._dial(port, peer, None)
            self._connect(link)
        if link.listener is not None:
            self._transmit(port, link, frame, effect.payload)
        elif len(link.queued) < _QUEUED_MESSAGES_MAX:
            # ZeroMQ keeps these for whoever listens there next, however stale they get.
            link.queued.append((frame, effect.payload))

    def _has_timed_out(self, port: Port, link: _Link) -> bool:
        now = self._world.now
        return now - self._cut_since.get((port.name, link.owner.name), now) > _CUT_NOTICED_SECONDS

    def _dial(self, port: Port, address: str, topic: bytes | None) -> _Link:
        self._links_made += 1
        link = _Link(port, address, f"{port.name}/{self._links_made}".encode(), topic)
        port.links[address] = self._links[link.routing_id] = link
        return link

    def _connect(self, link: _Link) -> None:
        link.listener = self._listeners.get(link.address)
        if link.listener is not None and link.routing_id in self._links:
            queued, link.queued = link.queued, []
            for frame, payload in queued:
                self._transmit(link.owner, link, frame, payload)

    def _transmit(self, sender: Port, link: _Link, frame: bytes, payload: bytes) -> None:
        world, weather, random = self._world, self.weather, self._world.random.random
        peer: Peer = link.routing_id if sender is link.owner else link.address
        receiver = link.listener if sender is link.owner else link.owner
        assert receiver is not None
        route = sender.name, receiver.name
        if (
            random() < weather.loss
            or route in self._cut_since
            or (self.drops is not None and self.drops(*route, decode_message(frame)))
        ):
            world.counts["messages lost"] += 1
            if world.tracer is not None:
                world.note(sender.name, f"loses {decode_message(frame)}")
            return
        delay = weather.latency * (0.1 + random())
        if random() < weather.straggle:
            world.counts["messages delayed"] += 1
            delay = self._straggle()
        world.after(delay, self._arrive, link, receiver, peer, frame, payload)
        if random() < weather.repeat:
            world.counts["messages repeated"] += 1
            world.after(self._straggle(), self._arrive, link, receiver, peer, frame, payload)

    def _straggle(self) -> float:
        delay = self._world.spread(self.weather.latency, self.weather.straggle_seconds)
        self._last_straggler_due = max(self._last_straggler_due, self._world.now + delay)
        return delay

    def _arrive(self, link: _Link, receiver: Port, peer: Peer, frame: bytes, body: bytes) -> None:
        # What a closed socket had already sent still arrives; what was coming to it does not.
        if receiver is link.owner and link.routing_id not in self._links:
            return
        try:
            message = decode_message(frame)
        except MalformedFrame:
            self._world.counts["malformed frames"] += 1
            return
        if receiver.is_released:
            if type(message) in (Keep, Echo):
                raise Breach("too new", f"{receiver.name} cannot read {message}")
            # The others may be meant for a new leader, or for whoever had this address before.
            if is_unknown_to_release(message):
                return
            message = as_released(message)
        receiver.deliver(Received(peer, message, body))
