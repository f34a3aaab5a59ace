"""Which nodes are alive. Kept only in memory: after a restart, timeouts start afresh."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import structlog

from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.records import NodeForgotten, NodeSeen
from blizzard.actors.runtime.contract import Outbox, Peer, Send
from blizzard.actors.runtime.storage.volume import Volume
from blizzard.wire.errors import CannotStart
from blizzard.wire.messages import Denied, Dismiss, Heartbeat, Order, Welcome
from blizzard.wire.versions import too_old

_DEAD_LISTED_SECONDS = 3600.0

logger = structlog.get_logger()


class Health(StrEnum):
    UP = "up"
    SUSPECT = "suspect"
    DEAD = "dead"


# Looking a member up on its enum costs more than the rest of a check.
_UP, _DEAD = Health.UP, Health.DEAD


@dataclass(slots=True)
class NodeState:
    heard: float
    health: Health = Health.SUSPECT
    peer: Peer = b""
    beat: Heartbeat | None = None
    arrivals: int = 0


class Membership:
    def __init__(
        self, volume: Volume, journal: Journal, outbox: Outbox, dead_after: float, now: float
    ) -> None:
        self._volume = volume
        self._journal = journal
        self._state = journal.state
        self._nodes = journal.state.root.nodes
        self._outbox = outbox
        self.dead_after = dead_after
        self.suspect_after = min(1.0, dead_after / 2)
        self.states = {node: NodeState(now) for node in self._nodes}
        self.slow: set[str] = set()
        """Nodes that are healthy, but are used only where no other will do."""
        self.version = 0
        """Changes whenever a node's health does, or whether it is slow."""
        self.keeps_nodes = False
        """While a backup runs, a node may hold copies that the catalog no longer lists."""
        self._next_farewell = now

    def health(self, node: str) -> Health:
        node_state = self.states.get(node)
        return Health.DEAD if node_state is None else node_state.health

    def is_awaited(self, node: str) -> bool:
        """Whether the node has yet to call on this start of the master, and still has time to."""
        return self.health(node) is not _DEAD and self.states[node].beat is None

    def is_staying(self, node: str) -> bool:
        """Whether the node's copies still count towards a queue's tolerance."""
        node_state = self.states.get(node)
        return not (node_state is None or node_state.health is _DEAD or self._nodes[node].retiring)

    def is_steady(self, node: str) -> bool:
        """Whether the node can be given a copy, or be relied on in place of another."""
        return self.are_steady((node,))

    def are_steady(self, nodes: tuple[str, ...]) -> bool:
        for node in nodes:
            node_state = self.states.get(node)
            if node_state is None or node_state.health is not _UP or self._nodes[node].retiring:
                return False
        return True

    def room(self, node: str) -> int:
        node_state = self.states.get(node)
        return 0 if node_state is None or node_state.beat is None else node_state.beat.free_bytes

    def zone(self, node: str) -> str:
        return self._nodes[node].zone

    def alive(self, nodes: tuple[str, ...]) -> tuple[str, ...]:
        """The nodes worth reading from: those that are up or, failing that, the suspects."""
        up = tuple(node for node in nodes if self.health(node) is Health.UP)
        return up or tuple(node for node in nodes if self.health(node) is Health.SUSPECT)

    def without_slow(self, nodes: Sequence[str]) -> Sequence[str]:
        """Or all of them, if all are slow."""
        return (self.slow and [node for node in nodes if node not in self.slow]) or nodes

    def set_slow(self, slow: set[str]) -> None:
        for node in sorted(slow ^ self.slow):
            self.version += 1
            if node in slow:
                logger.warning("node slow", node=node, address=self.address(node))
            elif self.health(node) is Health.UP:
                logger.info("node no longer slow", node=node, address=self.address(node))
        self.slow = slow

    def address(self, node: str) -> str:
        return self._nodes[node].address

    def order(self, order: Order, early: bool = False) -> None:
        node_state = self.states.get(order.node)
        if node_state is not None and node_state.peer:
            self._outbox.add(Send(node_state.peer, order, b"", early))

    @property
    def cluster(self) -> str:
        return self._volume.identity.cluster

    def on_heartbeat(self, peer: Peer, beat: Heartbeat, now: float) -> None:
        if beat.cluster not in ("", self.cluster):
            self._outbox.send(peer, self._welcome(beat))
            return
        if beat.version < (version := self._state.root.version):
            self._outbox.send(peer, Denied(too_old("node", beat.version, version)))
            return
        self._check_history(beat)
        if beat.node in self._state.root.retired:
            self._outbox.send(peer, self._welcome(beat))
            self._outbox.send(peer, Dismiss(beat.node, self._state.stamp))
            return
        node_row = self._nodes.get(beat.node)
        if node_row is None or (node_row.address, node_row.zone) != (
            beat.contact.address,
            beat.zone,
        ):
            self._journal.record(NodeSeen(beat.node, beat.contact.address, beat.zone))
        node_state = self.states.setdefault(beat.node, NodeState(now))
        arrived = node_state.beat is None or node_state.beat.boot != beat.boot
        arrived |= node_state.health is Health.DEAD
        if not beat.free_bytes and self.room(beat.node):
            self.version += 1
        node_state.heard, node_state.peer, node_state.beat = now, peer, beat
        self._set_health(beat.node, Health.UP)
        if arrived:
            node_state.arrivals += 1
            self._on_arrival(beat)
        else:
            self._outbox.send(peer, self._welcome(beat))

    def on_tick(self, now: float) -> None:
        for node, node_state in self.states.items():
            silence = now - node_state.heard
            if silence > self.dead_after:
                self._set_health(node, Health.DEAD)
            elif silence > self.suspect_after and node_state.health is Health.UP:
                self._set_health(node, Health.SUSPECT)
        if now >= self._next_farewell and not self.keeps_nodes:
            self._next_farewell = now + self.suspect_after / 4
            self._forget_emptied(now)

    def _forget_emptied(self, now: float) -> None:
        leaving = [
            node
            for node, node_state in self.states.items()
            if self._nodes[node].retiring
            or now - node_state.heard > _DEAD_LISTED_SECONDS + self.dead_after
        ]
        held = self._state.catalog.bytes_by_node() if leaving else {}
        for node in leaving:
            if node not in held:
                logger.info("node left", node=node, address=self.address(node))
                self._journal.record(NodeForgotten(node))
                del self.states[node]
                self.version += 1

    def excuse_pause(self, seconds: float) -> None:
        for node_state in self.states.values():
            node_state.heard += seconds

    def _check_history(self, beat: Heartbeat) -> None:
        if beat.cluster and beat.seen is not None and not self._state.has_history(beat.seen):
            raise CannotStart(
                f"the master's state in {self._volume.where} is older than what node {beat.node} "
                "has seen, as if restored from a backup. The nodes keep their data; "
                "start the master from its current directory, or run `blizzard recover`. If this "
                "is the current one, that node has followed an old copy of it: stop that node"
            )

    def _on_arrival(self, beat: Heartbeat) -> None:
        for node, node_row in self._nodes.items():
            if node != beat.node and node_row.address == beat.contact.address:
                self._set_health(node, Health.DEAD)
        # Tell every node now, so that they subscribe to the newcomer before it publishes.
        for node_state in self.states.values():
            if node_state.beat is not None and node_state.health is not Health.DEAD:
                self._outbox.send(node_state.peer, self._welcome(node_state.beat))

    def _welcome(self, beat: Heartbeat) -> Welcome:
        roster = {
            node: node_state.beat.contact
            for node, node_state in self.states.items()
            if node_state.beat is not None and node_state.health is not Health.DEAD
        }
        return Welcome(self.cluster, self._state.stamp, beat.seen, roster, self.suspect_after / 4)

    def _set_health(self, node: str, health: Health) -> None:
        node_state = self.states[node]
        if node_state.health is not health:
            node_state.health = health
            self.version += 1
            report = logger.info if health is Health.UP else logger.warning
            report(f"node {health}", node=node, address=self.address(node))
