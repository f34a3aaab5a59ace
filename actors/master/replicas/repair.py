"""Bringing every batch to the right nodes: fewest copies first, and from the head of the queue."""

from itertools import islice, starmap

from blizzard.actors.master.replicas.balance import Balance
from blizzard.actors.master.replicas.copying import Copying
from blizzard.actors.master.replicas.membership import Health, Membership
from blizzard.actors.master.replicas.placement import Placer
from blizzard.actors.master.state.catalog import LANDING, BatchRow, PlacementGroup
from blizzard.actors.master.state.tables import State
from blizzard.actors.runtime.storage.volume import Tuning

# A placement group's urgency is its number of living copies, or one of these. Lowest goes first.
_DRAINING, _SURPLUS, _CROWDED, _UNEVEN = 100, 101, 102, 103

_ROWS_A_STEP = 2000
_ORDERS_MAX = 1024
_ORDERS_A_TICK_UNDER_LOAD = 128
_REVIEW_SECONDS = 0.5
_LOAD_LINGERS_SECONDS = 1.0


class Repair:
    def __init__(
        self,
        state: State,
        membership: Membership,
        placer: Placer,
        copying: Copying,
        tuning: Tuning,
    ) -> None:
        self._catalog = state.catalog
        self._membership = membership
        self._placer = placer
        self._copying = copying
        self._balance = Balance(state.catalog, membership, tuning.segment_bytes // 64)
        self._window_bytes = 2 * tuning.segment_bytes
        self._bytes_a_tick_under_load = tuning.segment_bytes // 16
        self._writable: list[str] = []
        self._urgencies: dict[tuple[tuple[str, ...], int], int | None] = {}
        self._levels: set[int] = set()
        self._level: int | None = None
        self._cursor = 0
        self._reviewed = float("-inf")
        self._reviewed_version = -1
        self.last_client_work = float("-inf")

    def on_tick(self, now: float) -> None:
        changed = self._membership.version != self._reviewed_version
        if changed or now - self._reviewed >= _REVIEW_SECONDS:
            self._review(now)
        if self._is_under_load(now):
            self._sweep(self._bytes_a_tick_under_load, _ORDERS_A_TICK_UNDER_LOAD, now)
        else:
            self.on_progress(now)

    def on_progress(self, now: float) -> None:
        """With no clients to serve, each finished copy makes way for the next at once."""
        if not self._is_under_load(now) and self._membership.version == self._reviewed_version:
            self._sweep(self._window_bytes, _ORDERS_MAX, now)

    def _is_under_load(self, now: float) -> bool:
        return now - self.last_client_work < _LOAD_LINGERS_SECONDS

    def _review(self, now: float) -> None:
        self._reviewed, self._reviewed_version = now, self._membership.version
        self._writable = self._placer.writable(0)
        self._urgencies.clear()
        before = self._levels
        urgencies = starmap(self._judge, self._catalog.tallies)
        self._levels = {urgency for urgency in urgencies if urgency is not None}
        if self._level is not None:
            # Only a new urgency interrupts a pass, so an unmendable batch starves no others.
            if min(self._levels - before, default=self._level) < self._level:
                self._begin(min(self._levels))
        elif self._levels:
            self._begin(min(self._levels))
        elif not self._copying.orders and self._balance.plan(now):
            self._begin(_UNEVEN)

    def _begin(self, level: int | None) -> None:
        self._level, self._cursor = level, 0

    def _urgency(self, placement_group: PlacementGroup) -> int | None:
        key = placement_group.nodes, placement_group.copies_wanted
        if key not in self._urgencies:
            self._urgencies[key] = self._judge(*key)
        return self._urgencies[key]

    def _judge(self, nodes: tuple[str, ...], wanted: int) -> int | None:
        """None if nothing is wrong, or nothing can be done yet."""
        membership = self._membership
        living = [node for node in nodes if membership.health(node) is not Health.DEAD]
        steady = [node for node in nodes if membership.is_steady(node)]
        others = [node for node in self._writable if node not in nodes]
        if len(steady) >= wanted:
            if len(nodes) > wanted:
                return _SURPLUS
            zones = {membership.zone(node) for node in nodes}
            can_spread = any(membership.zone(node) not in zones for node in others)
            return _CROWDED if len(zones) < wanted and can_spread else None
        readable = any(membership.health(node) is Health.UP for node in nodes)
        if readable and others and len(self._staying(nodes)) < wanted:
            return len(living) if len(living) < wanted else _DRAINING
        return None

    def _staying(self, nodes: tuple[str, ...]) -> list[str]:
        return [node for node in nodes if self._membership.is_staying(node)]

    def _sweep(self, size_allowed: int, count_allowed: int, now: float) -> None:
        if self._level is None:
            return
        copying = self._copying
        size_allowed = min(size_allowed, self._window_bytes - copying.bytes_flying.total())
        count_allowed = min(count_allowed, _ORDERS_MAX - len(copying.orders))
        if size_allowed <= 0 or count_allowed <= 0:
            return
        rows = list(islice(self._catalog.batches.items(self._cursor), _ROWS_A_STEP))
        trimmed: dict[tuple[str, ...], list[int]] = {}
        for batch, batch_row in rows:
            self._cursor = batch + 1
            if batch not in copying.orders and self._mend(batch, batch_row, trimmed, now):
                size_allowed -= batch_row.size
                count_allowed -= 1
                if size_allowed <= 0 or count_allowed <= 0:
                    break
        else:
            if len(rows) < _ROWS_A_STEP:
                self._begin(
                    min((each for each in self._levels if each > self._level), default=None)
                )
        copying.place(trimmed)
        copying.send_copies()

    def _mend(
        self, batch: int, batch_row: BatchRow, trimmed: dict[tuple[str, ...], list[int]], now: float
    ) -> bool:
        """Returns whether it ordered a copy."""
        if batch_row.placement_group == LANDING:
            return False
        placement_group = self._catalog.placement_groups[batch_row.placement_group]
        urgency = self._urgency(placement_group)
        if urgency is None and self._level == _UNEVEN:
            move = self._balance.move(placement_group.nodes, batch_row.size)
            if move is not None:
                self._copying.start(batch, *move, now)
            return move is not None
        if urgency != self._level:
            return False
        if urgency == _SURPLUS:
            kept = self._copying.trim(placement_group.nodes, placement_group.copies_wanted, None)
            trimmed.setdefault(kept, []).append(batch)
            return False
        flying, room = self._copying.bytes_flying, self._membership.room
        candidates = [
            node
            for node in self._writable
            if node not in placement_group.nodes and room(node) - flying[node] > batch_row.size
        ]
        if urgency == _CROWDED:
            zones = {self._membership.zone(node) for node in placement_group.nodes}
            candidates = [node for node in candidates if self._membership.zone(node) not in zones]
        target = self._placer.choose(candidates, self._staying(placement_group.nodes))
        if target is not None:
            self._copying.start(batch, target, None, now)
        return target is not None
