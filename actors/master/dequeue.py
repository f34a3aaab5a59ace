"""Leasing: requests park, and at the end of each turn those that can be are served."""

from blizzard.actors.master.catalog import Listing
from blizzard.actors.master.delivery import Budget, Delivery
from blizzard.actors.master.journal import Journal
from blizzard.actors.master.membership import Membership
from blizzard.actors.master.records import Leased, LeaseEnded
from blizzard.actors.master.waiters import Waiter, Waiters
from blizzard.actors.runtime.contract import Outbox
from blizzard.wire.errors import NotEnoughNodes
from blizzard.wire.messages import Granted, Lease, Locate, Located, Message, Refused
from blizzard.wire.values import Span

_STEPS_A_TURN = 2000


class Dequeue:
    def __init__(
        self, journal: Journal, membership: Membership, waiters: Waiters, outbox: Outbox
    ) -> None:
        self._journal = journal
        self._state = journal.state
        self._membership = membership
        self._waiters = waiters
        self._outbox = outbox
        self._budget = Budget()
        self._deliveries: dict[int, Delivery] = {}
        self._to_serve: dict[int, None] = {}
        self._overdue: dict[Waiter, None] = {}

    @property
    def busy(self) -> bool:
        """A scan ran out of budget, and goes on in the next turn."""
        return bool(self._to_serve)

    def on_lease(self, lease: Lease, now: float) -> None:
        granted, number = self._state.root.sessions[lease.session].grants.get(lease.slot, (-1, 0))
        if lease.request == granted:
            self._reply(lease, self._describe(lease.request, number))
        elif lease.request < granted or self._waiters.is_stale(lease):
            # Its wait ended with nothing, and that answer may have been lost.
            self._reply(lease, Granted(lease.request))
        else:
            self.reconcile(lease.session, lease.slot, lease.request, lease.taken)
            if self._waiters.in_slot(lease.session, lease.slot) is None:
                names = dict.fromkeys(lease.queues)
                queues = [self._state.queue_named(name).ledger.id for name in names]
                waiter = Waiter(lease, queues, now + lease.wait)
                self._waiters.add(waiter)
                self._to_serve.update(dict.fromkeys(queues))
                if not lease.wait:
                    self._overdue[waiter] = None

    def reconcile(self, session: int, slot: int, lowest_wanted: int, taken: int) -> None:
        """Take back a lease that its client never got, or gave up on."""
        self._waiters.retire_below(session, slot, lowest_wanted)
        request, lease = self._state.root.sessions[session].grants.get(slot, (0, 0))
        if request < lowest_wanted and lease != taken and lease in self._state.leases_of[session]:
            self._journal.record(LeaseEnded(lease, saw=False))

    def locate(self, locate: Locate) -> Located:
        listing = self._state.catalog.batches.get(locate.batch)
        if listing is None:
            return Located(locate.request, None)
        nodes = self._sources(listing)
        return Located(locate.request, {node: self._membership.address(node) for node in nodes})

    def on_tick(self, now: float) -> None:
        self._overdue.update((each, None) for each in self._waiters.all() if each.deadline <= now)

    def dispatch(self) -> None:
        for queue, start, end in self._state.offered:
            self._delivery(queue).offer(start, end)
            self._to_serve[queue] = None
        self._state.offered.clear()
        self._budget.steps = _STEPS_A_TURN
        for queue in list(self._to_serve):
            while (waiter := self._waiters.first(queue)) is not None and self._serve(waiter):
                self._waiters.remove(waiter)
            del self._to_serve[queue]
            if waiter is not None and self._budget.steps <= 0:
                # To the back, so that the next turn's budget goes to the other queues first.
                self._to_serve[queue] = None
                break
        self._answer_overdue()

    def _answer_overdue(self) -> None:
        for waiter in list(self._overdue):
            lease = waiter.lease
            if self._waiters.in_slot(lease.session, lease.slot) is waiter:
                if any(queue in self._to_serve for queue in waiter.queues):
                    continue
                self._waiters.retire_below(lease.session, lease.slot, lease.request + 1)
                self._reply(lease, Granted(lease.request))
            del self._overdue[waiter]

    def _serve(self, waiter: Waiter) -> bool:
        """Returns whether the waiter got an answer."""
        lease, stalled = waiter.lease, None
        for queue in waiter.queues:
            delivery = self._delivery(queue)
            ranges = tuple(delivery.pick(lease.count, self._is_readable))
            if ranges:
                number = self._state.root.next_lease
                self._journal.record(
                    Leased(lease.session, lease.slot, lease.request, queue, ranges)
                )
                self._reply(lease, self._describe(lease.request, number))
                return True
            if self._budget.steps <= 0:
                return False
            if delivery.stalled:
                stalled = self._state.queues[queue].ledger.name
        if stalled is not None:
            text = (
                f"the next message of {stalled!r} is on no node that is alive; "
                "the queue waits until one of its nodes is back"
            )
            self._reply(lease, Refused(lease.request, NotEnoughNodes.__name__, text))
        return stalled is not None

    def _describe(self, request: int, lease: int) -> Granted:
        holding = self._state.leases.get(lease)
        if holding is None:
            return Granted(request)
        queue, batches = self._state.queues[holding.queue], self._state.catalog.batches
        spans = tuple(
            Span(
                at,
                run.batch,
                run.offset,
                run.count,
                run.attempts,
                self._sources(batches[run.batch]),
            )
            for start, count in holding.ranges
            for at, run in queue.overlapping(start, start + count)
            if run.lease == lease
        )
        nodes = [node for span in spans for node in span.nodes]
        upcoming, run = None, self._delivery(holding.queue).upcoming()
        if run is not None and run.offset == 0 and run.count > 1:
            upcoming = run.batch, self._sources(batches[run.batch])
            nodes += upcoming[1]
        addresses = {node: self._membership.address(node) for node in nodes}
        return Granted(request, lease, queue.ledger.name, spans, addresses, upcoming)

    def _sources(self, listing: Listing) -> tuple[str, ...]:
        # After a `recover`, a node has no address until its first heartbeat.
        alive = self._membership.alive(self._state.catalog.nodes(listing))
        return tuple(filter(self._membership.address, alive))

    def _is_readable(self, listing: Listing) -> bool:
        return bool(self._sources(listing))

    def _delivery(self, queue: int) -> Delivery:
        if queue not in self._deliveries:
            backlog = self._state.queues[queue]
            self._deliveries[queue] = Delivery(backlog, self._state.catalog, self._budget)
        return self._deliveries[queue]

    def _reply(self, lease: Lease, reply: Message) -> None:
        self._outbox.send(self._state.root.sessions[lease.session].peer, reply)
