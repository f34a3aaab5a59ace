"""Getting gathered batches onto their nodes, and holding back the answers that vouch for them.

A batch leaves while the master still syncs its log. So it has only an id and a stamp that were
confirmed before, which no restart or successor can give to other bytes.
"""

from collections import deque
from dataclasses import dataclass
from itertools import filterfalse

from blizzard.actors.master.replicas.copying import Copying
from blizzard.actors.master.replicas.membership import Membership
from blizzard.actors.master.replicas.placement import Placer
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.records import GatheredBatch, InlineIdsReserved, Landed
from blizzard.actors.runtime.contract import Outbox, Send
from blizzard.wire.limits import MIB
from blizzard.wire.messages import Decided, Keep, Kept
from blizzard.wire.values import Stamp
from blizzard.wire.versions import SMALL_MESSAGES

_IDS_A_BLOCK = 4096
# Every checkpoint and snapshot carries the batches that are landing.
_BATCHES_MAX = 256
_BYTES_MAX = 4 * MIB
_ANSWERS_A_BATCH_MAX = 4096
_RESEND_SECONDS = 0.1
_REPLACE_SECONDS = 0.25
_AVOID_SECONDS = 2.0
_PLACEMENTS_FRESH_SECONDS = 1.0


@dataclass(slots=True)
class _IdBlock:
    next: int
    end: int
    stamp: Stamp
    """Where the log reserved it."""


@dataclass(slots=True)
class _Flight:
    asked: dict[str, float]
    """Each node that has been sent the batch, and when it first was."""
    sent: float
    kept: list[str]
    answers: dict[tuple[int, int], tuple[Decided, int]]
    """By session and request, each with the log index that it rests on."""
    copies: int = 0
    """How many it was sent with. Only a tick looks whether fewer would now do."""


class Landing:
    def __init__(
        self,
        journal: Journal,
        membership: Membership,
        placer: Placer,
        copying: Copying,
        outbox: Outbox,
        now: float,
    ) -> None:
        self._journal = journal
        self._state = journal.state
        self._catalog = journal.state.catalog
        self._membership = membership
        self._placer = placer
        self._copying = copying
        self._outbox = outbox
        self._blocks: deque[_IdBlock] = deque()
        self._flights = {
            batch: _Flight({}, now - _RESEND_SECONDS, [], {}) for batch in self._catalog.landing
        }
        self._bytes = sum(len(each.block) for each in self._catalog.landing.values())
        self.unrecorded: list[tuple[Landed, tuple[str, ...]]] = []
        """Batches that have landed, each with the other nodes that may have got a copy."""
        self._avoided: dict[str, float] = {}
        self._placements: dict[int, deque[tuple[str, ...]]] = {}
        self._placed_at = now
        self._placed_version = -1

    def room(self) -> int:
        """How many more batches may be gathered just now."""
        if self._bytes >= _BYTES_MAX or not self._blocks:
            return 0
        confirmed = self._journal.confirmed
        ids = 0
        for block in self._blocks:
            if block.stamp.index <= confirmed:
                ids += block.end - block.next
        return min(ids, _BATCHES_MAX - len(self._catalog.landing))

    def take_id(self) -> tuple[int, Stamp]:
        block = self._blocks[0]
        block.next += 1
        if block.next == block.end:
            self._blocks.popleft()
        return block.next - 1, block.stamp

    def keep_ids_ready(self) -> None:
        root = self._state.root
        while len(self._blocks) < 2 and root.version >= SMALL_MESSAGES.since:
            first = root.next_batch
            self._journal.record(InlineIdsReserved(_IDS_A_BLOCK))
            self._blocks.append(_IdBlock(first, root.next_batch, self._state.stamp))

    def place(self, copies: int) -> tuple[str, ...]:
        """Nodes for a new batch. Raises a `NotDone` if there are too few."""
        if self._placed_version != self._membership.version:
            self._placed_version = self._membership.version
            self._placements.clear()
        placements = self._placements.get(copies)
        if placements is None or not self._membership.are_steady(placements[0]):
            offered = self._placer.offer(copies, _BYTES_MAX // _BATCHES_MAX, tuple(self._avoided))
            placements = self._placements[copies] = deque(offered)
        placements.rotate(-1)
        return placements[-1]

    def send(
        self, batches: list[tuple[GatheredBatch, tuple[str, ...]]], stamp: Stamp, now: float
    ) -> None:
        """Send newly logged batches to their nodes, without waiting for the turn's sync."""
        by_node: dict[str, tuple[tuple[int, bytes], ...]] = {}
        for gathered, nodes in batches:
            self._flights[gathered.batch] = _Flight(
                dict.fromkeys(nodes, now), now, [], {}, len(nodes)
            )
            self._bytes += len(gathered.block)
            copy = ((gathered.batch, gathered.block),)
            for node in nodes:
                by_node[node] = by_node.get(node, ()) + copy
        for node, copies in by_node.items():
            self._membership.order(Keep(node, stamp, copies), early=True)
        self.keep_ids_ready()

    def answer(self, session: int, reply: Decided, index: int) -> None:
        """Send a commit's answer as soon as every message that it names is on its nodes."""
        if self._flights and reply.outcome.ids:
            for batch, flight in self._flights.items():
                if self._catalog.landing[batch].has_any(reply.outcome.ids):
                    # Beyond the limit it is lost, and the client asks again.
                    if len(flight.answers) < _ANSWERS_A_BATCH_MAX:
                        flight.answers[session, reply.request] = reply, index
                    return
        if (row := self._state.root.sessions.get(session)) is not None:
            self._outbox.add(Send(row.peer, reply, b"", index <= self._journal.confirmed))

    def on_kept(self, receipt: Kept, now: float) -> None:
        if receipt.refused:
            self.avoid(receipt.node, now)
        for batch in receipt.batches:
            flight = self._flights.get(batch)
            if flight is not None and receipt.node not in flight.kept:
                flight.kept.append(receipt.node)
                if len(flight.kept) >= flight.copies:
                    self._finish_if_kept(batch, flight)

    def avoid(self, node: str, now: float) -> None:
        self._avoided[node] = now + _AVOID_SECONDS
        self._placements.clear()

    def record_landings(self) -> None:
        """No answer waits for these records, so they go with the next turn that needs a sync."""
        for record, surplus in self.unrecorded:
            self._bytes -= len(self._catalog.landing[record.batch].block)
            self._journal.record(record)
            if surplus:
                self._copying.delete_soon([(record.batch, surplus)])
        self.unrecorded.clear()

    def on_tick(self, now: float) -> None:
        self.keep_ids_ready()
        if now - self._placed_at > _PLACEMENTS_FRESH_SECONDS:
            self._avoided = {node: until for node, until in self._avoided.items() if until > now}
            self._placements, self._placed_at = {}, now
        by_node: dict[str, list[tuple[int, bytes]]] = {}
        for batch, flight in list(self._flights.items()):
            if now - flight.sent >= _RESEND_SECONDS and not self._finish_if_kept(batch, flight):
                flight.sent = now
                for node in self._still_to_ask(batch, flight, now):
                    flight.asked.setdefault(node, now)
                    by_node.setdefault(node, []).append((batch, self._catalog.landing[batch].block))
        for node, copies in by_node.items():
            self._membership.order(Keep(node, self._state.stamp, tuple(copies)))

    def _still_to_ask(self, batch: int, flight: _Flight, now: float) -> list[str]:
        """Those that have not answered, and others in place of any that are taking too long."""
        membership = self._membership
        awaited = [
            node for node in flight.asked if node not in flight.kept and membership.is_steady(node)
        ]
        for node in awaited:
            if now - flight.asked[node] > _REPLACE_SECONDS:
                self.avoid(node, now)
        hopeful = [node for node in flight.kept if membership.is_staying(node)]
        hopeful += (node for node in awaited if node not in self._avoided)
        landing = self._catalog.landing[batch]
        others = [each for each in self._placer.writable(0) if each not in flight.asked]
        while len(hopeful) < self._state.copies_wanted(landing.queues):
            if (node_chosen := self._placer.choose(others, hopeful)) is None:
                break
            hopeful.append(node_chosen)
            awaited.append(node_chosen)
        return awaited

    def _finish_if_kept(self, batch: int, flight: _Flight) -> bool:
        copies = self._state.copies_wanted(self._catalog.landing[batch].queues)
        nodes = tuple(filter(self._membership.is_staying, flight.kept))[:copies]
        if len(nodes) < copies:
            return False
        del self._flights[batch]
        surplus = tuple(filterfalse(nodes.__contains__, flight.asked))
        self.unrecorded.append((Landed(batch, nodes), surplus))
        for (session, _), (reply, index) in flight.answers.items():
            self.answer(session, reply, index)
        return True
