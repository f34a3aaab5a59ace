"""Choosing the nodes for new batches."""

from random import Random

from blizzard.actors.master.membership import Health, Membership
from blizzard.wire.errors import NotEnoughNodes

_PLACEMENTS_OFFERED = 8


class Placer:
    def __init__(self, membership: Membership, random: Random) -> None:
        self._membership = membership
        self._random = random

    def offer(self, copies: int, avoid: tuple[str, ...]) -> tuple[tuple[str, ...], ...]:
        """Sets of nodes for a client to take turns with. Nodes to `avoid` are a last resort."""
        up = [
            node for node, vitals in self._membership.vitals.items() if vitals.health is Health.UP
        ]
        if len(up) < copies:
            raise NotEnoughNodes(
                f"the queue keeps {copies} {'copy' if copies == 1 else 'copies'} of each message "
                f"but {len(up)} of the nodes are up; start more nodes, or use a lower tolerate"
            )
        return tuple(
            tuple(sorted(up, key=lambda node: (node in avoid, self._random.random()))[:copies])
            for _ in range(_PLACEMENTS_OFFERED)
        )
