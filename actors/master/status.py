"""The cluster as `status` shows it."""

from typing import Any

from blizzard.actors.master.backlog import Backlog
from blizzard.actors.master.membership import Health, Membership
from blizzard.actors.master.state import State
from blizzard.actors.master.waiters import Waiters


class Status:
    def __init__(self, state: State, membership: Membership, waiters: Waiters, address: str):
        self._state = state
        self._membership = membership
        self._waiters = waiters
        self._address = address

    def cluster(self) -> dict[str, Any]:
        under_replicated = unavailable = 0
        for shard in self._state.catalog.shards.values():
            alive = sum(self._membership.health(node) is not Health.DEAD for node in shard.nodes)
            if alive == 0:
                unavailable += shard.messages
            elif alive < shard.copies_wanted:
                under_replicated += shard.messages
        return {
            "masters": [{"address": self._address, "role": "leader"}],
            "nodes": [self._node(node) for node in self._state.root.members],
            "queues": [self.queue(queue) for _, queue in sorted(self._state.named.items())],
            "under_replicated": under_replicated,
            "unavailable": unavailable,
        }

    def queue(self, queue: Backlog) -> dict[str, Any]:
        ledger = queue.ledger
        head = queue.runs.ceiling(0)
        now_ms = self._state.root.time_ms
        return {
            "name": ledger.name,
            "tolerate": ledger.settings.tolerate,
            "ready": ledger.unfinished - ledger.leased,
            "leased": ledger.leased,
            "bytes": ledger.size,
            "oldest_age": None if head is None else (now_ms - head[1].enqueued_ms) / 1000,
            "waiting_consumers": self._waiters.count(ledger.id),
        }

    def _node(self, node: str) -> dict[str, Any]:
        member, vitals = self._state.root.members[node], self._membership.vitals[node]
        return {
            "id": node,
            "address": member.address,
            "zone": member.zone,
            "state": vitals.health.value,
            "bytes": vitals.beat.used_bytes if vitals.beat else 0,
            "free_bytes": vitals.beat.free_bytes if vitals.beat else 0,
        }
