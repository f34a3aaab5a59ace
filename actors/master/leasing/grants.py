"""Telling a client which messages to read: with their bodies if they are at hand, or from where."""

from collections.abc import Iterable

from msgspec.structs import replace

from blizzard.actors.master.leasing.peeking import runs_to_peek
from blizzard.actors.master.leasing.recent import RecentBatches
from blizzard.actors.master.replicas.membership import Membership
from blizzard.actors.master.state.catalog import LANDING, BatchRow
from blizzard.actors.master.state.lookup import find_live
from blizzard.actors.master.state.queues.backlog import Backlog
from blizzard.actors.master.state.queues.runs import Run
from blizzard.actors.master.state.tables import State
from blizzard.wire import limits
from blizzard.wire.batch import Batch
from blizzard.wire.errors import MessageNotFound
from blizzard.wire.ids import message_id
from blizzard.wire.messages import (
    Granted,
    Lease,
    Locate,
    Located,
    Peek,
    Read,
    ReadReplay,
    Reopen,
    Replay,
)
from blizzard.wire.permits import Permit
from blizzard.wire.topics import topic_in
from blizzard.wire.values import Span

_REPLAY_MS = 300_000
_GROUPS_REMEMBERED_MAX = 256
_AHEAD_BYTES_MAX = limits.BATCH_BYTES_TARGET

Nodes = tuple[str, ...]


class Grants:
    def __init__(self, state: State, membership: Membership, recent: RecentBatches) -> None:
        self._state = state
        self._catalog = state.catalog
        self._membership = membership
        self._recent = recent
        self._readable_by_group: dict[int, Nodes] = {}
        self._membership_version = -1

    def is_readable(self, batch_row: BatchRow) -> bool:
        return bool(self._nodes_with(batch_row))

    def can_deliver(
        self, lease: Lease, permit: Permit | None, batch: int, batch_row: BatchRow
    ) -> bool:
        """A message that is on no node yet goes only in a reply that carries its body."""
        if batch_row.placement_group == LANDING:
            return lease.takes_bodies and self._at_hand(batch, permit) is not None
        return bool(self._nodes_with(batch_row))

    def of_lease(
        self, asked: Lease, lease: int, permit: Permit | None, cursor: int | None = None
    ) -> Granted:
        """`cursor` is where the queue's next lease is likely to start."""
        lease_row = self._state.leases.get(lease)
        if lease_row is None:
            return Granted(asked.request)
        queue = self._state.queues[lease_row.queue]
        spans = self._spans_held(queue, lease, lease_row.ranges)
        bodies = self._bodies(spans, permit) if asked.takes_bodies else ()
        nodes = [] if bodies and all(bodies) else [span.nodes for span in spans]
        upcoming, ahead = None, {}
        if cursor is not None and asked.ahead:
            ahead = self._ahead(queue, cursor, asked.ahead)
            nodes += ahead
        elif cursor is not None and not asked.takes_bodies:
            upcoming = self._upcoming(queue, cursor)
            nodes += upcoming[1:] if upcoming else ()
        head = asked.request, lease, queue.row.name, spans, self._addresses(nodes), upcoming
        return Granted(*head, bodies, tuple([(each, tuple(ahead[each])) for each in ahead]))

    def reopen(self, reopen: Reopen, permit: Permit | None) -> Granted:
        queue = self._state.require_held(reopen.lease, reopen.position, 1)
        start, run = next(queue.overlapping(reopen.position, reopen.position + 1))
        span = self._span(queue, reopen.position, run.after(reopen.position - start), 1)
        return self._show(reopen.request, reopen.lease, queue, (span,), permit)

    def replay(self, replay: Replay, permit: Permit | None) -> Granted:
        state = self._state
        queue = state.queue_named(replay.queue)
        lease = state.tokens.get((queue.row.id, replay.token), 0)
        lease_row = state.leases.get(lease)
        if (
            lease_row is None
            or lease_row.held < sum(count for _, count in lease_row.ranges)
            or state.root.time_ms - lease_row.since_ms >= _REPLAY_MS
        ):
            return Granted(replay.request)
        spans = self._spans_held(queue, lease, lease_row.ranges)
        return self._show(replay.request, lease, queue, spans, permit)

    def peek(self, peek: Peek, permit: Permit | None) -> Granted:
        queue = self._state.queue_named(peek.queue)
        spans: tuple[Span, ...] = ()
        for backlog, runs in runs_to_peek(self._state, queue, peek):
            if spans := self._first_spans(backlog, runs, peek.count):
                queue = backlog
                break
        return self._show(peek.request, 0, queue, spans, permit)

    def read(self, read: Read, permit: Permit | None) -> Granted:
        if (live := find_live(self._state, read.message)) is None:
            raise MessageNotFound(
                f"message {message_id(*read.message)} has ended, and its body is gone; "
                "`track` says how, and `result` gives its result"
            )
        queue = self._state.queues[live.queue]
        start, run = next(queue.overlapping(live.position, live.position + 1))
        span = self._span(queue, live.position, run.after(live.position - start), 1)
        return self._show(read.request, 0, queue, (span,), permit)

    def addresses_of(self, batch_row: BatchRow) -> dict[str, str]:
        return self._addresses([self._nodes_with(batch_row)])

    def read_replay(self, request: ReadReplay, permit: Permit | None) -> Granted:
        topic = self._state.topics.get(request.topic)
        replay = topic.subscription_of(request.queue).replay
        first = replay and next(topic.overlapping(replay.position, replay.end), None)
        if not (replay and first):
            return Granted(request.request)
        start = max(first[0], replay.position)
        end = min(replay.end, start + limits.REPLAY_STEP_MESSAGES_MAX)
        runs = (
            (max(at, start), replace(run, count=min(run.count, end - at)).after(max(0, start - at)))
            for at, run in topic.overlapping(start, end)
        )
        spans = self._first_spans(topic, runs, end - start)
        return self._show(request.request, 0, topic, spans, permit)

    def locate(self, locate: Locate) -> Located:
        batch_row = self._catalog.batches.get(locate.batch)
        if batch_row is None:
            return Located(locate.request, None)
        # Slow nodes too, since the client has tried the others.
        return Located(locate.request, self._addresses([self._living_with(batch_row)]))

    def _first_spans(
        self, queue: Backlog, runs: Iterable[tuple[int, Run]], left: int
    ) -> tuple[Span, ...]:
        """Up to that many messages, within the limits of a grant."""
        spans: list[Span] = []
        batches: set[int] = set()
        size = 0
        for position, run in runs:
            if run.batch not in batches:
                batches.add(run.batch)
                size += self._catalog.batches[run.batch].size
            is_full = len(spans) == limits.LEASE_SPANS_MAX or size > limits.LEASE_BYTES_MAX
            if not left or (spans and is_full):
                break
            spans.append(self._span(queue, position, run, min(left, run.count)))
            left -= spans[-1].count
        return tuple(spans)

    def _show(
        self,
        request: int,
        lease: int,
        queue: Backlog,
        spans: tuple[Span, ...],
        permit: Permit | None,
    ) -> Granted:
        """A client that cannot use the bodies asks for the batches until they have landed."""
        addresses = self._addresses(span.nodes for span in spans)
        bodies = self._bodies(spans, permit)
        return Granted(request, lease, queue.row.name, spans, addresses, None, bodies)

    def _spans_held(
        self, queue: Backlog, lease: int, ranges: tuple[tuple[int, int], ...]
    ) -> tuple[Span, ...]:
        return tuple(
            [
                self._span(queue, position, run, run.count)
                for start, count in ranges
                for position, run in queue.overlapping(start, start + count)
                if run.lease == lease
            ]
        )

    def _span(self, queue: Backlog, position: int, run: Run, count: int) -> Span:
        source = self._state.root.queue_rows.get(run.dead_from) if run.dead_from else None
        return Span(
            position,
            run.batch,
            run.offset,
            count,
            run.attempts,
            self._nodes_with(self._catalog.batches[run.batch]),
            queue.id_of(position, run),
            run.error,
            run.enqueued_ms,
            run.first_leased_ms,
            source.name if source else "",
            run.published,
        )

    def _bodies(self, spans: tuple[Span, ...], permit: Permit | None) -> tuple[Batch | None, ...]:
        bodies = [
            (batch := self._at_hand(span.batch, permit)) and batch.part(span.offset, span.count)
            for span in spans
        ]
        return tuple(bodies) if any(bodies) else ()

    def _at_hand(self, batch_id: int, permit: Permit | None) -> Batch | None:
        """Only for a key that a node, too, would let read the batch, as any receiver's is."""
        batch = self._recent.get(batch_id)
        if batch is None or permit is None or permit.may_use(batch.queue) or topic_in(batch.queue):
            return batch
        return None

    def _ahead(self, queue: Backlog, cursor: int, count: int) -> dict[Nodes, list[int]]:
        ahead: dict[Nodes, list[int]] = {}
        size = last = 0
        for steps, (_, run) in enumerate(queue.runs.items(cursor)):
            if count <= 0 or size >= _AHEAD_BYTES_MAX or steps == limits.LEASE_SPANS_MAX:
                break
            count -= run.count
            # Whoever was given a batch's earlier messages has fetched it already.
            if run.batch != last and not run.offset:
                if run.batch in self._recent or run.due_ms:
                    break
                batch_row, last = self._catalog.batches[run.batch], run.batch
                ahead.setdefault(self._nodes_with(batch_row), []).append(run.batch)
                size += batch_row.size
        return ahead

    def _upcoming(self, queue: Backlog, cursor: int) -> tuple[int, Nodes] | None:
        """The one batch that a client of the first release reads ahead."""
        found = queue.runs.ceiling(cursor)
        if found is None or found[1].offset or found[1].count == 1:
            return None
        return found[1].batch, self._nodes_with(self._catalog.batches[found[1].batch])

    def _nodes_with(self, batch_row: BatchRow) -> Nodes:
        membership, known = self._membership, self._readable_by_group
        if self._membership_version != membership.version or len(known) > _GROUPS_REMEMBERED_MAX:
            self._membership_version = membership.version
            known.clear()
        nodes = known.get(batch_row.placement_group)
        if nodes is None:
            nodes = tuple(membership.without_slow(self._living_with(batch_row)))
            known[batch_row.placement_group] = nodes
        return nodes

    def _living_with(self, batch_row: BatchRow) -> Nodes:
        # After a `recover`, a node has no address until its first heartbeat.
        alive = self._membership.alive(self._catalog.nodes(batch_row))
        return tuple(filter(self._membership.address, alive))

    def _addresses(self, sets: Iterable[Nodes]) -> dict[str, str]:
        address = self._membership.address
        return {node: address(node) for nodes in dict.fromkeys(sets) for node in nodes}
