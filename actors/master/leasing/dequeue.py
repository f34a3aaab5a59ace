"""Lease requests wait in line, and at the end of each turn those that can be are served."""

from collections import OrderedDict
from functools import partial

from blizzard.actors.master.budget import Budget
from blizzard.actors.master.leasing.grants import Grants
from blizzard.actors.master.leasing.limits import RateWaits, allowance
from blizzard.actors.master.leasing.pickers import Pickers
from blizzard.actors.master.leasing.ranked_picker import RankedPicker
from blizzard.actors.master.leasing.selection import Selection
from blizzard.actors.master.leasing.waiters import Waiter, Waiters
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.queues.backlog import Backlog
from blizzard.actors.master.state.records import Cause, Leased, LeaseEnded
from blizzard.actors.runtime.contract import Outbox
from blizzard.wire.errors import InvalidArgument, NotDone, NotEnoughNodes, QueueNotFound
from blizzard.wire.messages import Granted, Lease, Message, Refused
from blizzard.wire.permits import Permit

_STEPS_AN_ANSWER = 8
_BOUNCE_MS = 100
_LANDING_MS_MAX = 1000


class Dequeue:
    def __init__(
        self,
        journal: Journal,
        grants: Grants,
        waiters: Waiters,
        outbox: Outbox,
        budget: Budget,
        pickers: Pickers,
    ) -> None:
        self._journal = journal
        self._state = journal.state
        self._grants = grants
        self._waiters = waiters
        self._outbox = outbox
        self._budget = budget
        self._pickers = pickers
        self.rate_waits = RateWaits()
        self._to_serve: OrderedDict[int, None] = OrderedDict()
        self._awaiting_landing: dict[int, None] = {}
        """Queues whose first waiter cannot be given a body, and so needs the batch on nodes."""
        self._overdue: OrderedDict[Waiter, None] = OrderedDict()
        self._has_more_overdue = False
        self._just_granted: dict[int, int] = {}
        """For each lease whose grant was sent just now, and only once: when it was sent."""

    @property
    def busy(self) -> bool:
        """A scan ran out of budget, and goes on in the next turn."""
        return (
            bool(self._to_serve or self._pickers.to_survey or self._pickers.to_index)
            or self._has_more_overdue
        )

    @property
    def awaits_landing(self) -> bool:
        return bool(self._awaiting_landing)

    def look_again_for_landings(self) -> None:
        self._to_serve |= self._awaiting_landing
        self._awaiting_landing.clear()

    def on_lease(self, lease: Lease, permit: Permit | None, now: float) -> None:
        granted, number = self._state.root.sessions[lease.session].grants.get(lease.slot, (-1, 0))
        if lease.request == granted:
            self.note_seen(number)
            self._reply(lease, self._grants.of_lease(lease, number, permit))
        elif lease.request < granted or self._waiters.is_stale(lease):
            # Its wait ended with nothing, and that answer may have been lost.
            self._reply(lease, Granted(lease.request))
        else:
            self.reconcile(lease.session, lease.slot, lease.request, lease.taken)
            if self._waiters.in_slot(lease.session, lease.slot) is None:
                names = dict.fromkeys(lease.queues)
                queues = [self._queue_for(name, lease.term) for name in names]
                waiter = Waiter(lease, permit, queues, now + lease.wait)
                self._waiters.add(waiter)
                self._to_serve.update(dict.fromkeys(queues))
                if not lease.wait:
                    self._overdue[waiter] = None

    def reconcile(self, session: int, slot: int, lowest_wanted: int, taken: int) -> None:
        """Take back a lease that its client never got, or gave up on."""
        self._waiters.retire_below(session, slot, lowest_wanted)
        request, lease = self._state.root.sessions[session].grants.get(slot, (0, 0))
        if request < lowest_wanted and lease != taken and self._state.leases.get(lease):
            self._journal.record(LeaseEnded(lease, Cause.UNSEEN))

    def note_seen(self, lease: int) -> None:
        """The grant is being sent again, so a bounce no longer proves that nobody saw it."""
        self._just_granted.pop(lease, None)

    def on_undeliverable(self, grant: Granted) -> None:
        """A worker that died while it waited never saw the grant, so it costs no attempt."""
        if grant.lease in self._just_granted and self._state.leases.get(grant.lease):
            self._journal.record(LeaseEnded(grant.lease, Cause.UNSEEN))

    def on_tick(self, now: float) -> None:
        self.look_again_for_landings()
        since_ms = self._state.root.time_ms - _BOUNCE_MS
        self._just_granted = {
            lease: at for lease, at in self._just_granted.items() if at > since_ms
        }
        overdue = self._waiters.take_overdue(now, self._budget.empty_answers)
        self._overdue.update(dict.fromkeys(overdue))
        self._has_more_overdue = self._waiters.has_overdue(now)
        due = self.rate_waits.take_due(self._state.root.time_ms, self._budget.empty_answers)
        self._to_serve.update(dict.fromkeys(due))

    def on_offers(self, offers: list[tuple[int, int, int, str]]) -> None:
        """Take note of the queues in which a record may have made something deliverable."""
        for queue, _, _, _ in offers:
            if self._waiters.count(queue):
                self._to_serve[queue] = None

    def dispatch(self) -> None:
        budget = self._budget
        if self._pickers.to_index:
            self._pickers.index()
        while self._to_serve and budget.leasing > 0:
            queue = self._to_serve.popitem(last=False)[0]
            while (waiter := self._waiters.first(queue)) is not None and self._serve(waiter):
                self._waiters.remove(waiter)
                self._overdue.pop(waiter, None)
                budget.leasing -= _STEPS_AN_ANSWER
                if budget.leasing <= 0:
                    break
            if budget.leasing <= 0 and self._waiters.count(queue):
                # To the back, so that the next turn's budget goes to the other queues first.
                self._to_serve[queue] = None
            budget.leasing -= 1
        if self._pickers.to_survey:
            self._pickers.survey()
        if self._overdue:
            self._answer_overdue()

    def _answer_overdue(self) -> None:
        """Those whose queues are still being searched wait for the result."""
        count = len(self._overdue)
        for _ in range(min(count, self._budget.empty_answers)):
            waiter = self._overdue.popitem(last=False)[0]
            lease = waiter.lease
            if self._waiters.in_slot(lease.session, lease.slot) is not waiter:
                continue
            if any(
                each in self._to_serve or each in self._awaiting_landing for each in waiter.queues
            ):
                self._overdue[waiter] = None
            else:
                self._waiters.retire_below(lease.session, lease.slot, lease.request + 1)
                self._reply(lease, Granted(lease.request))
        # If none could be answered, another turn at once would only spin until a batch lands.
        self._has_more_overdue |= count > max(self._budget.empty_answers, len(self._overdue))

    def _is_gone(self, queue: int) -> bool:
        queue_row = self._state.root.queue_rows.get(queue)
        return queue_row is None or queue_row.deleted

    def _queue_for(self, name: str, term: float) -> int:
        queue_row = self._state.queue_named(name).row
        if queue_row.settings.max_hold is not None and term > queue_row.settings.max_hold:
            raise InvalidArgument(
                f"a lease of {term:g} s is longer than the max_hold of {name!r}, "
                f"{queue_row.settings.max_hold:g} s; ask for less, or raise that setting"
            )
        return queue_row.id

    def _serve(self, waiter: Waiter) -> bool:
        """Returns whether the waiter got an answer."""
        lease, root, stalled = waiter.lease, self._state.root, None
        if any(map(self._is_gone, waiter.queues)):
            self._refuse(lease, QueueNotFound("the queue was deleted while this call waited"))
            return True
        for queue in waiter.queues:
            backlog = self._state.queues[queue]
            selection = self._pick(backlog, waiter)
            if ranges := tuple(selection.ranges):
                cursor = self._pickers.of(backlog).cursor
                number = root.next_lease
                self._just_granted[number] = root.time_ms
                head = lease.session, lease.slot, lease.request, queue
                self._journal.record(Leased(*head, ranges, lease.term, lease.key_runs, lease.token))
                self._reply(lease, self._grants.of_lease(lease, number, waiter.permit, cursor))
                return True
            if self._budget.leasing <= 0:
                return False
            if (run := selection.stalled) is not None:
                is_young = root.time_ms - run.enqueued_ms < _LANDING_MS_MAX
                if is_young and run.batch in self._state.catalog.landing:
                    self._awaiting_landing[queue] = None
                    return False
                stalled = root.queue_rows[queue].name
        if stalled is not None:
            text = (
                f"the next message of {stalled!r} is on no node that is alive; "
                "the queue waits until one of its nodes is back"
            )
            self._refuse(lease, NotEnoughNodes(text))
        return stalled is not None

    def _refuse(self, lease: Lease, error: NotDone) -> None:
        self._reply(lease, Refused(lease.request, type(error).__name__, str(error)))

    def _pick(self, queue: Backlog, waiter: Waiter) -> Selection:
        lease, now_ms = waiter.lease, self._state.root.time_ms
        readable = partial(self._grants.can_deliver, lease, waiter.permit)
        selection = Selection(self._state, lease.count, readable)
        if queue.row.paused or not queue.row.ready:
            return selection
        if queue.has_limits:
            allowed, setting = allowance(queue, now_ms)
            selection.left = min(allowed, lease.count)
            if allowed <= 0:
                rates = {"rate": queue.deliveries, "tenant_rate": queue.tenant_deliveries}
                if (deliveries := rates.get(setting)) is not None:
                    self.rate_waits.add(queue.row.id, deliveries.next_change_ms("", now_ms), now_ms)
                return selection
        picker = self._pickers.of(queue)
        picker.pick(selection, now_ms, lease.key_runs)
        self._budget.leasing -= selection.spans
        if isinstance(picker, RankedPicker) and (time_ms := picker.turns.next_rate_change_ms):
            self.rate_waits.add(queue.row.id, time_ms, now_ms)
        return selection

    def _reply(self, lease: Lease, reply: Message) -> None:
        self._outbox.send(self._state.root.sessions[lease.session].peer, reply)
