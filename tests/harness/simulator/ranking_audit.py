"""Limits, judged as a master sends each grant: clients do not see the grants that get lost."""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from blizzard.actors.master.state.queues.backlog import Backlog
from blizzard.actors.master.state.tables import State
from blizzard.wire.messages import Granted
from tests.harness.simulator.breach import Breach
from tests.harness.simulator.lane_flaws import lane_flaws

if TYPE_CHECKING:
    from tests.harness.simulator.cluster import Cluster, MasterMachine


class RankingAudit:
    def __init__(self, cluster: "Cluster") -> None:
        self._cluster = cluster
        self._counts = cluster.world.counts
        self._grants: dict[int, dict[int, tuple[int, Counter[str]]]] = defaultdict(dict)
        """By queue and lease: its time on the queue clock, and how many messages of each tenant."""
        self._states: dict[str, State] = {}
        self.gathered_at: dict[int, float] = {}
        """By batch: the wall clock of the master that made it, as far as that is known."""

    def on_granted(self, sender: str, grant: Granted) -> None:
        state = next(each for each in self._cluster.masters if each.name == sender).deciding_state
        if state is None or (lease_row := state.leases.get(grant.lease)) is None:
            return
        queue, now_ms = state.queues[lease_row.queue], lease_row.since_ms
        self._counts["ranked grants"] += queue.lanes is not None
        grants = self._grants[lease_row.queue]
        # Only if today's settings were those of the grant.
        if not queue.has_limits or now_ms <= queue.row.configured_ms or grant.lease in grants:
            return
        own = _held(queue, range(grant.lease, grant.lease + 1))
        grants[grant.lease] = now_ms, own
        for setting in ("concurrency", "tenant_concurrency", "rate", "tenant_rate"):
            if (limit := getattr(queue.row.settings, setting)) is None:
                continue
            if setting.endswith("rate"):
                limit, span = limit
                since_ms = max(now_ms - 1000 * span, queue.row.configured_ms)
                recent = (each for at_ms, each in grants.values() if since_ms < at_ms <= now_ms)
                used = sum(recent, Counter[str]())
            else:
                used = _held(queue, range(1, grant.lease + 1))
            is_shared = not setting.startswith("tenant")
            count = used.total() if is_shared else max(map(used.__getitem__, own), default=0)
            self._counts[f"grants up to the {setting}"] += count == limit
            if count > limit:
                text = f"lease {grant.lease} of {sender} makes {count}, for a {setting} of {limit}"
                raise Breach("over " + setting.removeprefix("tenant_"), text)

    def after_turn(self, master: "MasterMachine", state: State) -> None:
        # In its first turn it may carry batches that were made under another clock.
        is_new = self._states.get(master.name) is not state
        self._states[master.name] = state
        wall = self._cluster.world.now + master.wall_skew
        for batch in state.catalog.landing:
            self.gathered_at.setdefault(batch, float("inf") if is_new else wall)
        for queue in state.queues.values():
            if queue.lanes is not None and (is_new or queue.row.is_indexing):
                self._counts["turns while indexing"] += queue.row.is_indexing
                if flaw := next(lane_flaws(queue), None):
                    raise Breach("misindexed", flaw)


def _held(queue: Backlog, leases: range) -> Counter[str]:
    held: Counter[str] = Counter()
    for _, run in queue.runs.items(0):
        if run.lease in leases:
            held[run.tenant] += run.count
    return held
