"""The cluster as `status` shows it, apart from its queues."""

from collections import Counter
from collections.abc import Callable
from itertools import islice
from operator import itemgetter
from typing import Any

from blizzard.actors.master.replicas.copying import Copying
from blizzard.actors.master.replicas.inventory import Inventory
from blizzard.actors.master.replicas.membership import Health, Membership
from blizzard.actors.master.replicas.upgrade import Upgrade
from blizzard.actors.master.sessions.releases import Releases
from blizzard.actors.master.state.catalog import Tally
from blizzard.actors.master.state.journal import Journal
from blizzard.wire.limits import BATCH_BYTES_TARGET
from blizzard.wire.topics import topic_in
from blizzard.wire.versions import RELEASE, VERSION

_LOST_GROUPS_NAMED = 100


class Status:
    def __init__(
        self,
        journal: Journal,
        membership: Membership,
        copying: Copying,
        inventory: Inventory,
        upgrade: Upgrade,
        releases: Releases,
        master: dict[str, str],
    ) -> None:
        self._journal = journal
        self._state = journal.state
        self._membership = membership
        self._copying = copying
        self._inventory = inventory
        self._upgrade = upgrade
        self._releases = releases
        self._leader = {**master, "role": "leader", "in_sync": True, "lag": 0}
        self._leader |= {"release": RELEASE, "version": VERSION}
        self.group: Callable[[], tuple[list[dict[str, Any]], list[str]]] = lambda: ([], [])
        """Gives the standbys, and the warnings about them."""
        self.more_warnings: list[Callable[[], list[str]]] = []

    def cluster(self) -> dict[str, Any]:
        under_replicated = bytes_left = 0
        unavailable: list[Tally] = []
        unheard = {
            node
            for node, node_state in self._membership.states.items()
            if node_state.beat is None and node_state.health is not Health.DEAD
        }
        in_doubt = False
        for tally in self._state.catalog.tallies.values():
            living = sum(self._membership.health(node) is not Health.DEAD for node in tally.nodes)
            staying = sum(map(self._membership.is_staying, tally.nodes))
            in_doubt |= not unheard.isdisjoint(tally.nodes)
            if not living:
                unavailable.append(tally)
                continue
            under_replicated += tally.messages if living < tally.copies_wanted else 0
            bytes_left += tally.size * max(0, tally.copies_wanted - staying)
        standbys, group_warnings = self.group()
        return {
            "safe": not (under_replicated or unavailable or in_doubt),
            "under_replicated": under_replicated,
            "unavailable": sum(tally.messages for tally in unavailable),
            "repair": {"bytes_left": bytes_left, "bytes_copied": self._copying.bytes_copied},
            "warnings": self._warnings(unavailable, under_replicated) + group_warnings,
            "masters": [self._leader, *standbys],
            "nodes": [self._node(node) for node in self._state.root.nodes],
            "clients": self._releases.describe(),
            "upgrade": self._upgrade.describe(),
        }

    def _node(self, node: str) -> dict[str, Any]:
        node_row, node_state = self._state.root.nodes[node], self._membership.states[node]
        leaving = node_row.retiring and node_state.health is not Health.DEAD
        return {
            "id": node,
            "address": node_row.address,
            "zone": node_row.zone,
            "state": "retiring" if leaving else node_state.health.value,
            "bytes": node_state.beat.used_bytes if node_state.beat else 0,
            "free_bytes": self._membership.room(node),
            "release": node_state.beat.release if node_state.beat else None,
            "version": node_state.beat.version if node_state.beat else None,
        }

    def _losses(self, unavailable: list[Tally]) -> list[str]:
        groups = (group for tally in unavailable for group in tally.groups.values())
        lost: Counter[tuple[str, ...]] = Counter()
        for group in islice(groups, _LOST_GROUPS_NAMED):
            lost[tuple(queue_row.name for queue_row in self._state.owners(group))] += group.messages
        warnings = [
            f"{count} messages of {' or '.join(names)} have no living copy; bring their nodes "
            "back, or give them up with "
            + " and ".join(f"`blizzard abandon {n}`" for n in names)
            + (", and the same for its queues" if names and topic_in(names[0]) else "")
            for names, count in sorted(lost.items())
        ]
        if others := sum(tally.messages for tally in unavailable) - lost.total():
            warnings.append(
                f"{others} more messages have no living copy, in these queues or others"
            )
        return warnings

    def _warnings(self, unavailable: list[Tally], under_replicated: int) -> list[str]:
        membership = self._membership
        warnings = self._losses(unavailable)
        if under_replicated:
            warnings.append(f"{under_replicated} messages have fewer copies than their queue keeps")
        zones = [membership.zone(node) for node in membership.states if membership.is_staying(node)]
        staying = len(zones)
        indexes = self._state.queue_index, self._state.topics.index
        needy, copies = max((each.neediest() for each in indexes), key=itemgetter(1))
        if copies > staying:
            warnings.append(
                f"{needy} keeps {copies} copies but only {staying} nodes can "
                "take one, so enqueues fail and repair waits; add nodes"
            )
        elif copies > 1 and zones[0] and len(set(zones)) == 1:
            warnings.append(f"all copies must go to the zone {zones[0]!r}; add nodes in another")
        if self._journal.storage.is_full:
            warnings.append("the master's disk is full, so enqueues fail; free some space")
        for node, node_state in membership.states.items():
            if node_state.health is Health.UP and membership.room(node) < BATCH_BYTES_TARGET:
                warnings.append(f"node {node} is full; drain some queues, or add nodes")
            if node in membership.slow:
                warnings.append(
                    f"node {node} is slow, so it is used only where no other will do; "
                    "check its disk, CPU and network"
                )
            if node_state.beat is None and node_state.health is not Health.DEAD:
                warnings.append(f"node {node} has not been heard from since the master started")
            if unknown := self._inventory.unknown.get(node):
                warnings.append(f"node {node} has {unknown} batches that the master never knew")
        warnings += self._upgrade.warnings()
        return warnings + [each for more in self.more_warnings for each in more()]
