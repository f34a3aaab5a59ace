"""Comparing what each node holds with what the catalog says, a page at a time.

A report can take a copy out of the catalog but never put one in: it may be older than a delete.
A copy that is found and needed is made anew, by an order that the node fills from its own disk.
"""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import islice
from random import Random

import structlog

from blizzard.actors.master.replicas.copying import Copying
from blizzard.actors.master.replicas.membership import Health, Membership
from blizzard.actors.master.state.catalog import LANDING, BatchRow
from blizzard.actors.master.state.journal import Journal
from blizzard.wire.limits import INVENTORY_BATCHES_MAX
from blizzard.wire.messages import Holdings, ListHoldings
from blizzard.wire.values import NUMBER_MAX

_ROWS_A_PAGE = INVENTORY_BATCHES_MAX // 2
_REPEAT_SECONDS = 1.0
_ROUTINE_PAGE_SECONDS = 1.0
_DEAD_AFTERS_A_PERIOD = 12.0

logger = structlog.get_logger()


@dataclass(slots=True)
class _Audit:
    """`cause` changes whenever the node may have lost something."""

    cause: tuple[int, int]
    due: float
    urgent: bool = True
    start: int = 0
    asked: ListHoldings | None = None
    unknown: int = 0
    unfinished: bool = False


class Inventory:
    def __init__(
        self, journal: Journal, membership: Membership, copying: Copying, random: Random, now: float
    ) -> None:
        self._state = journal.state
        self._catalog = journal.state.catalog
        self._membership = membership
        self._copying = copying
        self._random = random
        self._period = _DEAD_AFTERS_A_PERIOD * membership.dead_after
        # Time for a node that knows a later history to show that this master is stale.
        self._collect_from = now + self._period
        self._audits: dict[str, _Audit] = {}
        self.unknown: dict[str, int] = {}
        """For each node, how many of its batches the log says nothing about."""

    def on_tick(self, now: float) -> None:
        for node, node_state in self._membership.states.items():
            if node_state.health is not Health.UP or node_state.beat is None:
                continue
            cause = node_state.arrivals, node_state.beat.losses
            audit = self._audits.get(node)
            if audit is None or audit.cause[0] != cause[0]:
                audit = self._audits[node] = _Audit(cause, now)
            elif audit.cause != cause:
                # A pass under way is not begun again, or steady losses would keep it at page one.
                audit.cause, audit.urgent, audit.due = cause, True, now
                audit.unfinished = bool(audit.start or audit.asked)
            if now >= audit.due:
                self._ask(node, audit, now)

    def on_holdings(self, report: Holdings, now: float) -> None:
        audit = self._audits.get(report.node)
        if audit is None or audit.asked is None or audit.asked.token != report.token:
            return
        if self._membership.health(report.node) is Health.DEAD:
            return
        asked, audit.asked = audit.asked, None
        end = min(asked.end, max(asked.start + 1, report.end))
        held = {batch for batch in report.batches if asked.start <= batch < end}
        listed = self._listed(asked.start, end)
        self._strike_missing(report.node, listed, held, asked.stamp.index)
        for batch in sorted(held & listed.keys()):
            audit.unfinished |= not self._judge_copy(report.node, batch, listed[batch], now)
        audit.unknown += self._judge_orphans(report.node, sorted(held - listed.keys()), now)
        self._copying.send_copies()
        if end < NUMBER_MAX:
            audit.start, audit.due = end, now + (0 if audit.urgent else _ROUTINE_PAGE_SECONDS)
        else:
            self.unknown[report.node] = audit.unknown
            due = now + (_REPEAT_SECONDS if audit.unfinished else self._period)
            self._audits[report.node] = _Audit(audit.cause, due, urgent=audit.unfinished)

    def _ask(self, node: str, audit: _Audit, now: float) -> None:
        beyond = next(islice(self._catalog.batches.items(audit.start), _ROWS_A_PAGE, None), None)
        end = NUMBER_MAX if beyond is None else beyond[0]
        token = self._random.getrandbits(62)
        audit.asked = ListHoldings(node, self._state.stamp, token, audit.start, end)
        audit.due = now + _REPEAT_SECONDS
        self._membership.order(audit.asked)

    def _listed(self, start: int, end: int) -> dict[int, BatchRow]:
        listed = {}
        for batch, batch_row in self._catalog.batches.items(start):
            if batch >= end:
                break
            listed[batch] = batch_row
        return listed

    def _strike_missing(
        self, node: str, listed: dict[int, BatchRow], held: set[int], asked_at: int
    ) -> None:
        placed: dict[tuple[str, ...], list[int]] = {}
        for batch, batch_row in listed.items():
            # The report speaks only for copies that were confirmed before it was asked for.
            if batch not in held and batch_row.placed_at <= asked_at:
                nodes = self._catalog.nodes(batch_row)
                if node in nodes:
                    others = tuple(other for other in nodes if other != node)
                    placed.setdefault(others, []).append(batch)
        if placed:
            logger.warning("copies lost", node=node, batches=sum(map(len, placed.values())))
            self._copying.place(placed)

    def _judge_copy(self, node: str, batch: int, batch_row: BatchRow, now: float) -> bool:
        """Returns False if the copy must be looked at again soon."""
        if batch_row.placement_group == LANDING:
            return True
        placement_group = self._catalog.placement_groups[batch_row.placement_group]
        if node in placement_group.nodes:
            return True
        if (
            sum(map(self._membership.is_steady, placement_group.nodes))
            >= placement_group.copies_wanted
        ):
            self._copying.delete_soon([(batch, (node,))])
            return True
        if batch not in self._copying.orders:
            self._copying.start(batch, node, None, now)
        return False

    def _judge_orphans(self, node: str, batches: list[int], now: float) -> int:
        """Delete the batches that the log shows as finished or void. Count those it never knew."""
        if not batches:
            return 0
        root = self._state.root
        lowest = 0 if node in root.recovered_from else root.first_batch
        known = [batch for batch in batches if lowest <= batch < root.next_batch]
        if now >= self._collect_from:
            reserved = sorted(
                each for session in root.sessions.values() for each in session.reserved
            )
            for batch in known:
                before = bisect_right(reserved, (batch, NUMBER_MAX))
                if not before or reserved[before - 1][1] <= batch:
                    self._copying.delete_soon([(batch, (node,))])
        return len(batches) - len(known)
