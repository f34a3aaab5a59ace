"""Evening out how full the nodes are, as after one joins."""

from blizzard.actors.master.replicas.membership import Membership
from blizzard.actors.master.state.catalog import Catalog

_TOLERANCE = 0.2


class Balance:
    def __init__(self, catalog: Catalog, membership: Membership, slack_bytes: int) -> None:
        self._catalog = catalog
        self._membership = membership
        self._slack_bytes = slack_bytes
        self._excess: dict[str, float] = {}
        self._uneven_since: float | None = None
        self._fruitless: tuple[int, float] = (-1, 0.0)

    def plan(self, now: float) -> bool:
        """Work out what each node should shed or gain. Returns whether that is worth doing."""
        membership = self._membership
        held = self._catalog.bytes_by_node()
        capacity = {
            node: held[node] + membership.room(node)
            for node in membership.states
            if membership.is_steady(node) and node not in membership.slow
        }
        fill = sum(held[node] for node in capacity) / max(1, sum(capacity.values()))
        self._excess = {node: held[node] - fill * size for node, size in capacity.items()}
        if not any(
            -self._excess[node] > max(self._slack_bytes, _TOLERANCE * fill * size)
            for node, size in capacity.items()
        ):
            self._uneven_since = None
            return False
        if self._uneven_since is None:
            self._uneven_since = now
        # A short backlog is uneven by chance, and will be gone before a move could pay.
        if now - self._uneven_since < membership.dead_after / 2:
            return False
        # Zones or copy counts may forbid every move, which takes a whole pass to find out.
        if self._fruitless[0] == membership.version and now < self._fruitless[1]:
            return False
        self._fruitless = membership.version, now + 12 * membership.dead_after
        return True

    def move(self, nodes: tuple[str, ...], size: int) -> tuple[str, str] | None:
        """A node to take this batch and the node that it would replace, if that evens things."""
        excess, zone = self._excess, self._membership.zone
        zones = len({zone(node) for node in nodes})
        # The plan is as old as the pass, and a node may have died or left since.
        steady = filter(self._membership.is_steady, excess)
        takers = [node for node in steady if node not in nodes and -excess[node] > size / 2]
        givers = [node for node in nodes if excess.get(node, 0) > 0]
        for taker in sorted(takers, key=excess.__getitem__):
            for giver in sorted(givers, key=excess.__getitem__, reverse=True):
                after = {zone(node) for node in (*nodes, taker) if node != giver}
                if (
                    excess[giver] - excess[taker] > size
                    and len(after) >= zones
                    and self._membership.room(taker) > size
                ):
                    excess[giver] -= size
                    excess[taker] += size
                    self._fruitless = -1, 0.0
                    return taker, giver
        return None
