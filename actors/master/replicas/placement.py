"""Choosing nodes: in different zones where possible, and in proportion to their free space."""

from collections import Counter
from collections.abc import Sequence
from random import Random

from blizzard.actors.master.replicas.membership import Health, Membership
from blizzard.wire.errors import ClusterTooSmall, NotEnoughNodes, QueueFull

_PLACEMENTS_OFFERED = 8


class Placer:
    def __init__(self, membership: Membership, random: Random, is_one_node: bool = False) -> None:
        self._membership = membership
        self._random = random
        self._is_one_node = is_one_node

    def writable(self, size: int) -> list[str]:
        """The nodes that could take a batch of that size now."""
        membership = self._membership
        return [
            node
            for node in membership.states
            if membership.is_steady(node) and membership.room(node) > size
        ]

    def offer(self, copies: int, size: int, avoid: tuple[str, ...]) -> tuple[tuple[str, ...], ...]:
        """Sets of nodes for a client to take turns with. Nodes to `avoid` are a last resort."""
        nodes = self.writable(size)
        if len(nodes) < copies:
            raise self._shortage(copies, size)
        preferred = [node for node in nodes if node not in avoid]
        placements = []
        for _ in range(_PLACEMENTS_OFFERED):
            chosen: list[str] = []
            for _ in range(copies):
                chosen.append(self.choose(preferred, chosen) or self.choose(nodes, chosen) or "")
            # The first node of a set does the most work, so that role goes round.
            self._random.shuffle(chosen)
            placements.append(tuple(chosen))
        return tuple(placements)

    def choose(self, candidates: Sequence[str], beside: Sequence[str]) -> str | None:
        """One more node for a batch that the nodes in `beside` have."""
        membership = self._membership
        others = [node for node in candidates if node not in beside]
        if len(others) <= 1:
            return others[0] if others else None
        crowding = Counter(membership.zone(node) for node in beside)
        least = min(crowding[membership.zone(node)] for node in others)
        others = [node for node in others if crowding[membership.zone(node)] == least]
        # After the zones, since a far zone is slow by nature and is there to be used.
        others = list(membership.without_slow(others))
        return self._random.choices(others, [1 + membership.room(node) for node in others])[0]

    def _shortage(self, copies: int, size: int) -> NotEnoughNodes | QueueFull:
        membership = self._membership
        steady = [node for node in membership.states if membership.is_steady(node)]
        may_return = [
            node
            for node, node_state in membership.states.items()
            if node_state.health is Health.SUSPECT
        ]
        needs = f"the queue keeps {copies} {'copy' if copies == 1 else 'copies'} of each message"
        if self._is_one_node and copies > 1 and len(membership.states) <= 1:
            return ClusterTooSmall(
                f"{needs} but the cluster was started with one node; "
                "give the queue tolerate=0, or start more nodes"
            )
        with_room = len(self.writable(size))
        if len(steady) >= copies > with_room + len(may_return):
            return QueueFull(
                f"{needs} but only {with_room} of the nodes have room; "
                "drain some queues, add nodes, or free disk space"
            )
        return NotEnoughNodes(
            f"{needs} but {len(steady)} of the nodes are up; "
            "start more nodes, or use a lower tolerate"
        )
