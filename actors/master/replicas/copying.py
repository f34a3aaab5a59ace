"""Orders to copy and to delete. A copy is deleted only after its replacement is logged."""

from collections import Counter
from dataclasses import dataclass

from blizzard.actors.master.replicas.holds import Deletes, Holds
from blizzard.actors.master.replicas.membership import Health, Membership
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.records import Placed
from blizzard.wire.limits import INVENTORY_BATCHES_MAX
from blizzard.wire.messages import Copied, Delete, MakeCopies

_QUIET_SECONDS = 3.0
_ORDER_SECONDS_MAX = 15.0
_RELEASES_A_TICK = 256


@dataclass(slots=True)
class CopyOrder:
    target: str
    size: int
    replaces: str | None
    started: float
    generation: int = -1


class Copying:
    def __init__(self, journal: Journal, membership: Membership) -> None:
        self._journal = journal
        self._state = journal.state
        self._catalog = journal.state.catalog
        self._membership = membership
        self.orders: dict[int, CopyOrder] = {}
        self.bytes_flying: Counter[str] = Counter()
        self.bytes_copied = 0
        self.holds = Holds()
        self._unsent: dict[str, list[tuple[int, tuple[str, ...]]]] = {}
        self._unwanted: dict[str, list[int]] = {}
        self._heard: dict[str, float] = {}

    def start(self, batch: int, target: str, replaces: str | None, now: float) -> None:
        batch_row = self._catalog.batches[batch]
        sources = self._membership.alive(self._catalog.nodes(batch_row))
        first = batch % max(1, len(sources))
        self.orders[batch] = CopyOrder(target, batch_row.size, replaces, now)
        self.bytes_flying[target] += batch_row.size
        self._unsent.setdefault(target, []).append((batch, sources[first:] + sources[:first]))

    def send_copies(self) -> None:
        stamp = self._state.stamp
        for target, batches in self._unsent.items():
            for batch, _ in batches:
                if batch in self.orders:
                    self.orders[batch].generation = stamp.index
            self._membership.order(MakeCopies(target, stamp, tuple(batches)))
        self._unsent.clear()

    def delete_soon(self, deletes: Deletes) -> None:
        """At the next tick, unless a backup may need them."""
        self._add_unwanted(self.holds.put_off(deletes) if self.holds.active else deletes)

    def send_deletes(self) -> None:
        self._add_unwanted(self.holds.release(_RELEASES_A_TICK))
        for node in list(self._unwanted):
            if self._membership.is_awaited(node):
                # No order reaches it yet. One order's worth waits; an inventory finds the rest.
                del self._unwanted[node][INVENTORY_BATCHES_MAX:]
                continue
            batches = self._unwanted.pop(node)
            doomed = [batch for batch in batches if not self.is_wanted(batch, node)]
            for start in range(0, len(doomed), INVENTORY_BATCHES_MAX):
                some = tuple(doomed[start : start + INVENTORY_BATCHES_MAX])
                self._membership.order(Delete(node, self._state.stamp, some))

    def is_wanted(self, batch: int, node: str) -> bool:
        """Checked as a delete is sent, since the node may have been given a new copy meanwhile."""
        batch_row = self._catalog.batches.get(batch)
        if batch_row is None:
            return False
        order = self.orders.get(batch)
        return node in self._catalog.nodes(batch_row) or (bool(order and order.target == node))

    def on_copied(self, report: Copied, now: float) -> None:
        placed: dict[tuple[str, ...], list[int]] = {}
        for batch, generation, stored in report.batches:
            order = self.orders.get(batch)
            if report.node not in self._membership.states:
                break
            if order is None or (order.target, order.generation) != (
                report.node,
                generation,
            ):
                continue
            self._heard[report.node] = now
            self._end(batch)
            batch_row = self._catalog.batches.get(batch)
            if stored and batch_row is None:
                self.delete_soon([(batch, (report.node,))])
            elif stored and batch_row is not None:
                self.bytes_copied += order.size
                placement_group = self._catalog.placement_groups[batch_row.placement_group]
                # The new copy goes first, so that a tie is settled against an older one.
                nodes = tuple(dict.fromkeys((report.node, *placement_group.nodes)))
                kept = self.trim(nodes, placement_group.copies_wanted, order.replaces)
                if report.node not in kept:
                    self.delete_soon([(batch, (report.node,))])
                placed.setdefault(kept, []).append(batch)
        self.place(placed)

    def place(self, placed: dict[tuple[str, ...], list[int]]) -> None:
        for nodes, batches in placed.items():
            self._journal.record(Placed(tuple(batches), nodes))

    def trim(self, nodes: tuple[str, ...], wanted: int, leaving: str | None) -> tuple[str, ...]:
        """The nodes to keep. None is let go until enough others are up and staying."""
        steady = [node for node in nodes if self._membership.is_steady(node)]
        if len(steady) < wanted:
            return nodes
        zones: Counter[str] = Counter()
        ranked: list[tuple[bool, int, int, str]] = []
        for node in sorted(steady, key=lambda node: node == leaving):
            ranked.append((node == leaving, zones[self._membership.zone(node)], len(ranked), node))
            zones[self._membership.zone(node)] += 1
        return tuple(sorted(node for *_, node in sorted(ranked)[:wanted]))

    def on_tick(self, now: float) -> None:
        began = len(self.orders)
        for batch, order in list(self.orders.items()):
            heard = max(order.started, self._heard.get(order.target, order.started))
            if (
                now - heard > _QUIET_SECONDS
                or now - order.started > _ORDER_SECONDS_MAX
                or self._membership.health(order.target) is not Health.UP
            ):
                self._end(batch)
        if len(self.orders) < began:
            # Advance the log: the copy may yet be made, and only a later index can delete it.
            self._journal.record(Placed((), ()))

    def _add_unwanted(self, deletes: Deletes) -> None:
        for batch, nodes in deletes:
            for node in nodes:
                self._unwanted.setdefault(node, []).append(batch)

    def _end(self, batch: int) -> None:
        order = self.orders.pop(batch)
        self.bytes_flying[order.target] -= order.size
