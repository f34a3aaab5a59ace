"""Telling a client which messages to read, and from which nodes."""

from collections.abc import Iterable

from blizzard.actors.master.replicas.membership import Membership
from blizzard.actors.master.state.backlog import Backlog, Run
from blizzard.actors.master.state.catalog import BatchRow
from blizzard.actors.master.state.tables import State
from blizzard.wire import limits
from blizzard.wire.messages import Granted, Locate, Located, Peek, Reopen, Replay
from blizzard.wire.values import Span

_REPLAY_MS = 300_000


class Grants:
    def __init__(self, state: State, membership: Membership) -> None:
        self._state = state
        self._catalog = state.catalog
        self._membership = membership

    def is_readable(self, batch_row: BatchRow) -> bool:
        return bool(self._nodes_with(batch_row))

    def of_lease(self, request: int, lease: int, upcoming: Run | None = None) -> Granted:
        lease_row = self._state.leases.get(lease)
        if lease_row is None:
            return Granted(request)
        queue = self._state.queues[lease_row.queue]
        spans = (
            self._span(queue, position, run, run.count)
            for start, count in lease_row.ranges
            for position, run in queue.overlapping(start, start + count)
            if run.lease == lease
        )
        hint = None
        if upcoming is not None and upcoming.offset == 0 and upcoming.count > 1:
            hint = upcoming.batch, self._sources(upcoming.batch)
        return self._grant(request, lease, queue, spans, hint)

    def reopen(self, reopen: Reopen) -> Granted:
        queue = self._state.require_held(reopen.lease, reopen.position, 1)
        start, run = next(queue.overlapping(reopen.position, reopen.position + 1))
        span = self._span(queue, reopen.position, run.after(reopen.position - start), 1)
        return self._grant(reopen.request, reopen.lease, queue, [span])

    def replay(self, replay: Replay) -> Granted:
        state = self._state
        lease = state.tokens.get((state.queue_named(replay.queue).row.id, replay.token), 0)
        lease_row = state.leases.get(lease)
        if (
            lease_row is None
            or lease_row.held < sum(count for _, count in lease_row.ranges)
            or state.root.time_ms - lease_row.since_ms >= _REPLAY_MS
        ):
            return Granted(replay.request)
        return self.of_lease(replay.request, lease)

    def peek(self, peek: Peek) -> Granted:
        queue = self._state.queue_named(peek.queue)
        spans: list[Span] = []
        sizes: dict[int, int] = {}
        left = peek.count
        for position, run in queue.runs.items(0):
            sizes[run.batch] = self._catalog.batches[run.batch].size
            is_full = (
                len(spans) == limits.LEASE_SPANS_MAX or sum(sizes.values()) > limits.LEASE_BYTES_MAX
            )
            if not left or (spans and is_full):
                break
            spans.append(self._span(queue, position, run, min(left, run.count)))
            left -= spans[-1].count
        return self._grant(peek.request, 0, queue, spans)

    def locate(self, locate: Locate) -> Located:
        if self._catalog.batches.get(locate.batch) is None:
            return Located(locate.request, None)
        return Located(locate.request, self._addresses(self._sources(locate.batch)))

    def _grant(
        self,
        request: int,
        lease: int,
        queue: Backlog,
        spans: Iterable[Span],
        hint: tuple[int, tuple[str, ...]] | None = None,
    ) -> Granted:
        spans = tuple(spans)
        nodes = {node: None for span in spans for node in span.nodes}
        addresses = self._addresses([*nodes, *(hint[1] if hint else ())])
        return Granted(request, lease, queue.row.name, spans, addresses, hint)

    def _span(self, queue: Backlog, position: int, run: Run, count: int) -> Span:
        nodes, first_id = self._sources(run.batch), queue.id_of(position, run)
        source = self._state.root.queue_rows.get(run.dead_from)
        past = run.error, run.enqueued_ms, run.first_leased_ms, source.name if source else ""
        return Span(position, run.batch, run.offset, count, run.attempts, nodes, first_id, *past)

    def _sources(self, batch: int) -> tuple[str, ...]:
        return self._nodes_with(self._catalog.batches[batch])

    def _nodes_with(self, batch_row: BatchRow) -> tuple[str, ...]:
        # After a `recover`, a node has no address until its first heartbeat.
        alive = self._membership.alive(self._catalog.nodes(batch_row))
        return tuple(filter(self._membership.address, alive))

    def _addresses(self, nodes: Iterable[str]) -> dict[str, str]:
        return {node: self._membership.address(node) for node in nodes}
