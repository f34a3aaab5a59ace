"""What must hold of the batches that a master gathers, judged as each message is sent.

Clients cannot see these faults until a second one strikes at the right moment.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from blizzard.actors.master.state.tables import State
from blizzard.actors.runtime.contract import Send
from blizzard.wire import messages
from blizzard.wire.batch import NO_OPTIONS, decode_batch
from blizzard.wire.values import Span, Verdict
from tests.harness.simulator.breach import Breach

if TYPE_CHECKING:
    from tests.harness.simulator.cluster import Cluster, MasterMachine


_NONE: set[int] = set()


@dataclass(slots=True)
class _Unsafe:
    """A gathered batch that too few nodes have synced so far."""

    block: bytes
    tolerate: int
    sources: set[int]
    """The batches whose acks enqueued its messages."""
    synced: set[str] = field(default_factory=set)


class LandingAudit:
    def __init__(self, cluster: "Cluster") -> None:
        self._cluster = cluster
        self._counts = cluster.world.counts
        self._blocks: dict[int, bytes] = {}
        self._unsafe: dict[int, _Unsafe] = {}
        self._gathered: set[int] = set()
        self._spans: dict[int, tuple[Span, ...]] = {}
        """By lease."""
        self._sources: dict[bytes, set[int]] = {}
        """By the body of a successor."""
        self._routes: dict[int, set[str]] = defaultdict(set)
        """By session."""
        self._carried: dict[str, tuple[State, set[int]]] = {}
        """By master, the batches that were landing after its last turn."""
        self._checks: dict[type[messages.Message], Callable[[str, Any, bytes], None]] = {
            messages.Keep: self._on_keep,
            messages.Kept: self._on_kept,
            messages.Store: self._on_store,
            messages.Decided: self._on_decided,
            messages.Granted: self._on_granted,
            messages.Delete: self._on_delete,
            messages.InlineCommit: self._on_inline_commit,
            messages.Commit: self._on_commit,
            messages.AckEach: lambda *_: self._counts.update(["shared acks"]),
            messages.FetchedParts: lambda _, sent, __: self._counts.update(
                ["batches read in part"] * len(sent.pieces)
            ),
            messages.FetchedMany: lambda *_: self._counts.update(["fetches of many"]),
        }

    def on_send(self, sender: str, send: Send) -> None:
        if (check := self._checks.get(type(send.message))) is not None:
            check(sender, send.message, send.payload)

    def after_turn(self, master: "MasterMachine", state: State) -> None:
        landing = state.catalog.landing
        for batch in landing:
            if state.catalog.batches.get(batch) is None:
                raise Breach("deleted early", f"{master.name} forgot batch {batch} as it landed")
        last_state, carried = self._carried.get(master.name, (None, _NONE))
        if last_state is not state:
            self._counts["landings resumed"] += len(landing)
            carried = set(landing)
        elif carried == landing.keys():
            return
        self._carried[master.name] = state, set(landing)
        for batch in carried - landing.keys():
            if batch in self._unsafe and not self._is_discarded(batch, state):
                raise Breach("freed early", f"{master.name} let go of {self._describe(batch)}")
        if landing.keys() - carried:
            # What one turn gathers may go beyond the bytes, but only if there was room before it.
            size = sum(len(landing[batch].block) for batch in carried & landing.keys())
            plan = self._cluster.plan
            if size >= plan.landing_bytes or len(landing) > plan.landing_batches:
                text = f"{master.name} has {len(landing)} batches landing, and had {size} bytes"
                raise Breach("unbounded", text)

    def _is_discarded(self, batch: int, state: State) -> bool:
        """With its queue deleted, nothing says any longer how many copies it needs."""
        queue = decode_batch(batch, self._unsafe[batch].block).queue
        is_deleted = queue not in state.named and queue not in state.topics.named
        return is_deleted and state.catalog.batches.get(batch) is None

    def _on_keep(self, sender: str, keep: messages.Keep, _payload: bytes) -> None:
        for batch, block in keep.batches:
            self._require_one_content(sender, batch, block)
            if batch not in self._gathered:
                self._gathered.add(batch)
                self._begin_landing(batch, block)

    def _begin_landing(self, number: int, block: bytes) -> None:
        batch, sources = decode_batch(number, block), set[int]()
        for body, options in zip(
            batch.bodies, batch.options or [None] * len(batch.bodies), strict=True
        ):
            # A repeat stands for an earlier message, which may have landed long ago.
            if not (options or NO_OPTIONS).dedup_id:
                sources |= self._sources.get(body, set())
        tolerate = self._cluster.plan.tolerance_of(batch.queue)
        self._unsafe[number] = _Unsafe(block, tolerate, sources)
        self._counts["gathered batches"] += 1
        self._counts["batches shared by clients"] += len({of[0] for of in batch.origins or ()}) > 1
        self._counts["inline successors"] += bool(sources)

    def _on_kept(self, sender: str, kept: messages.Kept, _payload: bytes) -> None:
        disk = next(each for each in self._cluster.nodes if each.name == sender).disk
        for batch in kept.batches:
            unsafe = self._unsafe.get(batch)
            if unsafe is not None and disk.holds_durably(unsafe.block):
                unsafe.synced.add(kept.node)
                if len(unsafe.synced) > unsafe.tolerate:
                    del self._unsafe[batch]

    def _on_store(self, sender: str, store: messages.Store, block: bytes) -> None:
        self._require_one_content(sender, store.batch, block)

    def _on_decided(self, sender: str, decided: messages.Decided, _payload: bytes) -> None:
        if self._unsafe and decided.outcome.ids:
            queues = self._state_of(sender).queues
            for queue, start, count in decided.outcome.ids:
                runs = queues[queue].overlapping(start, start + count) if queue in queues else ()
                for _, run in runs:
                    if run.batch in self._unsafe:
                        text = f"{sender} vouched for {self._describe(run.batch)}"
                        raise Breach("too few copies", text)

    def _on_granted(self, sender: str, grant: messages.Granted, _payload: bytes) -> None:
        if len(grant.spans) > len(self._spans.get(grant.lease, ())):
            self._spans[grant.lease] = grant.spans
        self._counts["hints to read ahead"] += bool(grant.ahead)
        for index, span in enumerate(grant.spans):
            if grant.bodies and grant.bodies[index]:
                self._counts["bodies in grants"] += 1
                self._counts["grants before landing"] += span.batch in self._unsafe
            elif span.batch in self._unsafe:
                raise Breach("no body", f"{sender} granted {self._describe(span.batch)}")
            else:
                self._counts["gathered batches left to fetch"] += span.batch in self._gathered

    def _on_delete(self, sender: str, delete: messages.Delete, _payload: bytes) -> None:
        for batch in self._state_of(sender).catalog.landing:
            unsafe = self._unsafe.get(batch)
            needed = {batch} if unsafe is None else {batch, *unsafe.sources}
            # Repair deletes single copies of a batch that stays.
            listed = self._state_of(sender).catalog.batches
            for doomed in needed.intersection(delete.batches):
                if doomed == batch or listed.get(doomed) is None:
                    text = f"{sender} deletes batch {doomed} while batch {batch} is landing"
                    raise Breach("deleted early", text)

    def _on_inline_commit(self, _sender: str, commit: messages.InlineCommit, _: bytes) -> None:
        self._note_route(commit.session, "inline")
        self._counts["inline commits after a refusal"] += commit.round > 0
        if sources := {
            span.batch
            for each in commit.settlements
            for span in self._spans.get(each.lease, ())
            if each.verdict is Verdict.ACK
            and span.position < each.position + each.count
            and each.position < span.position + span.count
        }:
            self._sources |= {body: sources for part in commit.inline for body in part.bodies}

    def _on_commit(self, _sender: str, commit: messages.Commit, _payload: bytes) -> None:
        if commit.entries:
            self._note_route(commit.session, "nodes")

    def _note_route(self, session: int, route: str) -> None:
        routes = self._routes[session]
        if route not in routes:
            self._counts["sessions that use both routes"] += len(routes)
            routes.add(route)

    def _require_one_content(self, sender: str, batch: int, block: bytes) -> None:
        if self._blocks.setdefault(batch, block) != block:
            raise Breach("reused id", f"{sender} sent other bytes than before as batch {batch}")

    def _state_of(self, name: str) -> State:
        state = next(each for each in self._cluster.masters if each.name == name).deciding_state
        assert state is not None
        return state

    def _describe(self, batch: int) -> str:
        return f"batch {batch}, which only {sorted(self._unsafe[batch].synced)} have synced"
