"""Finding the nodes that live, but answer much later than the rest.

Heartbeats cannot show that, and a node that is avoided has no work to be timed by. So all nodes are
sent an `Echo` together, which each answers after a sync, as it would a write.
"""

from collections import deque
from dataclasses import dataclass, field
from statistics import median_low

from blizzard.actors.master.replicas.membership import Health, Membership
from blizzard.actors.master.state.tables import State
from blizzard.wire.messages import Echo, Echoed
from blizzard.wire.versions import AVOIDING_SLOW_NODES

_DELAYS_KEPT = 24
# A node that falls silent is sent five more echoes at most, which must not be a third of these.
_DELAYS_MIN = 18
_SLOW_SECONDS_MIN = 0.04
_SLOW_FACTOR = 3


@dataclass(slots=True)
class _Timings:
    arrivals: int
    awaited: dict[int, float] = field(default_factory=dict)
    """When each unanswered round was sent."""
    delays: deque[float] = field(default_factory=lambda: deque(maxlen=_DELAYS_KEPT))

    def quantile(self, share: float) -> float:
        return sorted(self.delays)[int(share * len(self.delays))]


class Slowness:
    def __init__(self, state: State, membership: Membership, now: float) -> None:
        self._state = state
        self._membership = membership
        self._timings: dict[str, _Timings] = {}
        self._round = 0
        self._next_round = now

    def on_echoed(self, echoed: Echoed, now: float) -> None:
        timings = self._timings.get(echoed.node)
        if timings is not None and (sent := timings.awaited.pop(echoed.round, None)) is not None:
            timings.delays.append(now - sent)

    def on_tick(self, now: float) -> None:
        if now >= self._next_round and self._state.root.version >= AVOIDING_SLOW_NODES.since:
            self._next_round = now + self._membership.suspect_after / 4
            self._follow_membership()
            self._count_unanswered(now)
            self._judge()
            self._send_round(now)

    def _follow_membership(self) -> None:
        """A node that has restarted, or is back from the dead, begins with a clean record."""
        earlier, self._timings = self._timings, {}
        for node, node_state in self._membership.states.items():
            if node_state.health is not Health.DEAD:
                timings = earlier.get(node)
                is_same = timings is not None and timings.arrivals == node_state.arrivals
                self._timings[node] = earlier[node] if is_same else _Timings(node_state.arrivals)

    def _count_unanswered(self, now: float) -> None:
        longest = self._membership.suspect_after
        for timings in self._timings.values():
            for number in [each for each, sent in timings.awaited.items() if now - sent > longest]:
                del timings.awaited[number]
                timings.delays.append(longest)

    def _judge(self) -> None:
        """The bar follows the typical node, so a cluster that is busy all over has no slow one."""
        known = {
            node: each for node, each in self._timings.items() if len(each.delays) >= _DELAYS_MIN
        }
        typical = median_low([each.quantile(0.9) for each in known.values()] or [0.0])
        bar = max(_SLOW_SECONDS_MIN, _SLOW_FACTOR * typical)
        was_slow = self._membership.slow
        # Slow once a third of its answers miss the bar, and until only a tenth do.
        self._membership.set_slow(
            {
                node
                for node, timings in known.items()
                if timings.quantile(0.9 if node in was_slow else 2 / 3) > bar
            }
        )

    def _send_round(self, now: float) -> None:
        self._round += 1
        for node, timings in self._timings.items():
            if self._membership.health(node) is Health.UP:
                timings.awaited[self._round] = now
                self._membership.order(Echo(node, self._state.stamp, self._round))
