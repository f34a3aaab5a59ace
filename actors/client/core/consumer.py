"""A client's dequeues: a lease from the master, then the bodies from the nodes.

Each dequeue in progress has a numbered slot. The client keeps telling the master the last lease
that it accepted in each slot, so the master can take back one that never reached the program.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import repeat

from msgspec.structs import replace

from blizzard.actors.client.core.calls import Delivery, HandBack, Look, Take
from blizzard.actors.client.core.reading.ahead import ReadAhead
from blizzard.actors.client.core.reading.fetching import Fetching, Reader
from blizzard.actors.client.core.reading.part_fetching import PartFetching, Parts, Ranges
from blizzard.actors.client.core.requests import Requests
from blizzard.actors.runtime.contract import Outbox
from blizzard.wire import limits
from blizzard.wire.batch import Batch
from blizzard.wire.errors import BlizzardError, NotEnoughNodes, error_from_code
from blizzard.wire.messages import Granted, Lease, Pong, Refused, Reply, Request
from blizzard.wire.versions import PARTIAL_READS, SMALL_MESSAGES

_RETRY_SECONDS = 0.2
_PARKED_SECONDS = 2.0


@dataclass(slots=True, eq=False)
class _Job:
    call: Take
    wait_until: float
    slot: int = -1
    request: int = 0
    takes_bodies: bool = False
    """Fixed for a request, since the master answers whichever copy of it arrives."""
    ahead: int = 0
    obstacle: BlizzardError | None = None
    grant: Granted | None = None
    reader: Reader | None = None
    batches: dict[int, Batch] = field(default_factory=dict)
    parts: Parts = field(default_factory=dict)
    missing: dict[int, None] = field(default_factory=dict)


class Consumer:
    def __init__(
        self,
        requests: Requests,
        fetching: Fetching,
        parts: PartFetching,
        outbox: Outbox,
        timeout: float,
    ) -> None:
        self._requests = requests
        self._fetching = fetching
        self._parts = parts
        self._outbox = outbox
        self._timeout = timeout
        self._jobs: dict[Take, _Job] = {}
        self._unstarted: dict[_Job, None] = {}
        self._hand_backs: dict[HandBack, tuple[str, list[_Job]]] = {}
        """For each, its queue and the dequeues that wait for it."""
        self._taken: list[int] = []
        self._free_slots: list[int] = []
        self._unreported: dict[int, int] = {}
        """Slots in which a request was given up, each with the first ping that can say so."""
        self._incarnation = 0
        self._ahead = ReadAhead(fetching.thrift)
        self.gave_up = False
        """A dequeue was given up, so ping the master soon: it may have a lease to take back."""

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    def slots(self) -> tuple[tuple[int, int], ...]:
        """For each slot, the lowest request that is wanted and the last lease that was taken."""
        return tuple(each[1:] for each in self._describe(range(len(self._taken))))

    def changed_slots(self) -> tuple[tuple[int, int, int], ...]:
        return self._describe(self._unreported) if self._unreported else ()

    def on_pong(self, pong: Pong, now: float) -> None:
        if pong.incarnation != self._incarnation:
            # It does not know which requests were given up, and a late copy of one may reach it.
            self._incarnation = pong.incarnation
            self._unreported = dict.fromkeys(range(len(self._taken)), self._requests.next_request)
            return
        self._unreported = {
            slot: ping for slot, ping in self._unreported.items() if ping > pong.request
        }
        asked = [
            job
            for job in self._jobs.values()
            if job.call.count
            and job.request < pong.request
            and self._requests.is_pending(job.request)
        ]
        # The master has every one of them, so none needs sending again before the next pong.
        if len(asked) == pong.waiting:
            for job in asked:
                seconds = min(_PARKED_SECONDS, job.wait_until - now + _RETRY_SECONDS)
                self._requests.repeat(job.request, now, after=max(_RETRY_SECONDS, seconds))

    def _describe(self, slots: Iterable[int]) -> tuple[tuple[int, int, int], ...]:
        wanted = {job.slot: job.request for job in self._jobs.values() if job.request}
        idle = self._requests.next_request
        return tuple((slot, wanted.get(slot, idle), self._taken[slot]) for slot in slots)

    def add(self, call: Take, now: float) -> None:
        job = self._jobs[call] = _Job(call, now + call.wait)
        call.deadline += call.wait
        self._unstarted[job] = None

    def wait_for(self, hand_back: HandBack, queue: str) -> None:
        """A lease is not in the line of writes, and would be granted before the messages return."""
        self._hand_backs[hand_back] = queue, []

    def advance(self, now: float) -> None:
        if self._hand_backs:
            self._follow_hand_backs()
        while self._unstarted and self._requests.has_session(now):
            if not self._free_slots:
                if len(self._taken) == limits.LEASE_SLOTS_MAX:
                    return
                self._free_slots.append(len(self._taken))
                self._taken.append(0)
            job = next(iter(self._unstarted))
            del self._unstarted[job]
            self._start(job, now)

    def abandon(self, call: Take) -> bool:
        """End the call with nothing. Returns False if it had already ended."""
        job = self._jobs.get(call)
        if job is not None:
            self._end(job, gave_up=True)
            call.succeed(self._outbox, [])
        return job is not None

    def fail_all(self, error: BlizzardError) -> None:
        for job in list(self._jobs.values()):
            self._fail(job, type(error)(*error.args))

    def fail_readers(self, batches: list[int], error: BlizzardError) -> None:
        for job in list(self._jobs.values()):
            if any(batch in job.missing for batch in batches):
                self._fail(job, type(error)(*error.args))

    def on_tick(self, now: float) -> None:
        for job in [job for job in self._jobs.values() if now >= job.call.deadline]:
            if job.grant is not None:
                job.obstacle = NotEnoughNodes(
                    f"no node delivered the next messages of {job.grant.queue!r} in time; "
                    "they stay in the queue. See `blizzard status`"
                )
            self._fail(job, job.obstacle or self._requests.unreachable(self._timeout))

    def on_session_lost(self) -> None:
        for job in self._jobs.values():
            self._restart(job)
        self._taken, self._free_slots, self._unreported = [], [], {}

    def _follow_hand_backs(self) -> None:
        for hand_back in [each for each in self._hand_backs if each.is_decided]:
            _, jobs = self._hand_backs.pop(hand_back)
            freed = dict.fromkeys(job for job in jobs if job.call in self._jobs)
            self._unstarted = freed | self._unstarted
        latest = dict(self._hand_backs.values())
        for job in list(self._unstarted):
            if queue := next((name for name in job.call.queues if name in latest), None):
                del self._unstarted[job]
                latest[queue].append(job)

    def _start(self, job: _Job, now: float) -> None:
        job.slot, count = self._free_slots.pop(), job.call.count
        job.takes_bodies = self._requests.supports(SMALL_MESSAGES)
        if count:
            job.ahead = self._ahead.messages_wanted(count)
        job.request = self._requests.ask(
            partial(self._build, job), partial(self._on_reply, job), now
        )

    def _build(self, job: _Job, request: int, now: float) -> Request:
        call = job.call
        if isinstance(call, Look):
            return call.build(request)
        wait = min(call.wait, max(0.0, job.wait_until - now))
        head = request, self._requests.session, job.slot, self._taken[job.slot]
        return Lease(
            *head,
            call.queues,
            call.count,
            wait,
            call.term,
            call.key_runs,
            call.token,
            job.takes_bodies,
            job.ahead,
        )

    def _on_reply(self, job: _Job, reply: Reply, now: float) -> None:
        if isinstance(reply, Refused):
            job.obstacle = error_from_code(reply.error, reply.text)
            if isinstance(job.obstacle, NotEnoughNodes):
                self._requests.repeat(job.request, now, after=_RETRY_SECONDS)
            else:
                self._fail(job, job.obstacle)
        elif isinstance(reply, Granted):
            if reply.spans:
                self._requests.done(job.request)
                self._fetch(job, reply, now)
            elif now + 0.01 < job.wait_until:
                self._restart(job)
            else:
                self._end(job)
                job.call.succeed(self._outbox, [])

    def _fetch(self, job: _Job, grant: Granted, now: float) -> None:
        def reader(batch_id: int, batch: Batch | None, _now: float) -> None:
            if batch is None:
                self._restart(job)
            else:
                job.batches[batch_id] = batch
                del job.missing[batch_id]
                self._deliver_if_whole(job, grant)

        if grant.bodies and len(grant.bodies) != len(grant.spans):
            grant = replace(grant, bodies=())
        job.grant, job.reader = grant, reader
        wanted: dict[tuple[str, ...], list[int]] = {}
        in_part: dict[tuple[str, ...], dict[int, Ranges]] = {}
        for index, span in enumerate(grant.spans):
            batch_id = span.batch
            if grant.bodies and grant.bodies[index]:
                continue
            if batch_id in job.missing:
                if in_part and (ranges := in_part.get(span.nodes, {}).get(batch_id)):
                    ranges.append((span.offset, span.count))
            elif batch := self._fetching.cache.read(batch_id, span.offset, span.count):
                if batch_id not in job.batches:
                    self._fetching.thrift.on_hit()
                job.batches[batch_id] = batch
            elif batch_id not in job.batches:
                job.missing[batch_id] = None
                if self._wants_whole(grant, index):
                    wanted.setdefault(span.nodes, []).append(batch_id)
                else:
                    in_part.setdefault(span.nodes, {})[batch_id] = [(span.offset, span.count)]
        for nodes, batches in wanted.items():
            self._fetching.fetch(batches, _addresses(grant, nodes), reader, now)
        for nodes, some in in_part.items():
            addresses = _addresses(grant, nodes)
            self._parts.fetch(some, addresses, partial(self._on_parts, job, grant, addresses), now)
        if not isinstance(job.call, Look):
            self._look_ahead(job, grant, now)
        self._deliver_if_whole(job, grant)

    def _wants_whole(self, grant: Granted, index: int) -> bool:
        span, before = grant.spans[index], grant.spans[index - 1]
        place = (grant.queue, before.position + before.count) if index else self._ahead.next_place
        return (
            # The queue is draining in order, and into a new batch.
            (not span.offset and place == (grant.queue, span.position))
            or self._fetching.is_under_way(span.batch)
            or not self._requests.supports(PARTIAL_READS)
            or grant.addresses.keys().isdisjoint(span.nodes)
            or self._fetching.thrift.buys_whole(span.batch, span.count)
        )

    def _on_parts(
        self,
        job: _Job,
        grant: Granted,
        addresses: dict[str, str],
        parts: Parts,
        unread: list[int],
        now: float,
    ) -> None:
        if job.grant is grant and job.reader is not None:
            job.parts |= parts
            for batch_id, _, _ in parts:
                job.missing.pop(batch_id, None)
            self._fetching.fetch(unread, addresses, job.reader, now)
            self._deliver_if_whole(job, grant)

    def _look_ahead(self, job: _Job, grant: Granted, now: float) -> None:
        self._ahead.on_granted(grant, job.call.count, job.ahead)
        for nodes, batches in grant.ahead:
            self._fetching.read_ahead(batches, _addresses(grant, nodes), now)

    def _deliver_if_whole(self, job: _Job, grant: Granted) -> None:
        if not job.missing:
            lease, queue = grant.lease, grant.queue
            bodies = grant.bodies or repeat(None)
            if job.parts:
                bodies = tuple(
                    carried or job.parts.get((span.batch, span.offset, span.count))
                    for span, carried in zip(grant.spans, bodies, strict=False)
                )
            job.call.delivered = [
                Delivery(lease, queue, span, job.batches[span.batch])
                if carried is None
                else Delivery(lease, queue, replace(span, offset=0), carried)
                for span, carried in zip(grant.spans, bodies, strict=False)
            ]
            if not isinstance(job.call, Look):
                self._taken[job.slot] = grant.lease
            self._end(job)
            job.call.succeed(self._outbox, job.call.delivered)

    def _restart(self, job: _Job) -> None:
        self._vacate(job)
        self._unstarted[job] = None

    def _fail(self, job: _Job, error: BlizzardError) -> None:
        self._end(job, gave_up=True)
        job.call.fail(self._outbox, error)

    def _end(self, job: _Job, gave_up: bool = False) -> None:
        self.gave_up |= gave_up
        self._vacate(job)
        self._unstarted.pop(job, None)
        del self._jobs[job.call]

    def _vacate(self, job: _Job) -> None:
        if job.reader is not None:
            for batch in job.missing:
                self._fetching.cancel(batch, job.reader)
        if job.request:
            self._requests.done(job.request)
            self._free_slots.append(job.slot)
            if not job.call.delivered:
                self._unreported[job.slot] = self._requests.next_request
        job.request, job.grant, job.reader, job.batches, job.missing = 0, None, None, {}, {}
        job.parts.clear()


def _addresses(grant: Granted, nodes: tuple[str, ...]) -> dict[str, str]:
    return {node: grant.addresses[node] for node in nodes if node in grant.addresses}
