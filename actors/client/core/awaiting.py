"""A client's waits for messages to end: the master's word, then any large results from nodes."""

from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from blizzard.actors.client.core.calls import Wait
from blizzard.actors.client.core.reading.fetching import Fetching, Reader
from blizzard.actors.client.core.requests import Requests
from blizzard.actors.runtime.contract import Outbox
from blizzard.wire.batch import Batch
from blizzard.wire.errors import BlizzardError, NotEnoughNodes, copy_of, error_from_code
from blizzard.wire.messages import Await, Ended, Refused, Reply
from blizzard.wire.values import Fate, Result

_CLOSE_ENOUGH_SECONDS = 0.01


@dataclass(slots=True, eq=False)
class _Job:
    call: Wait
    wait_until: float
    request: int = 0
    reader: Reader | None = None
    batches: dict[int, Batch] = field(default_factory=dict)
    missing: set[int] = field(default_factory=set)


class Awaiting:
    def __init__(
        self, requests: Requests, fetching: Fetching, outbox: Outbox, timeout: float
    ) -> None:
        self._requests = requests
        self._fetching = fetching
        self._outbox = outbox
        self._timeout = timeout
        self.jobs: dict[Wait, _Job] = {}

    def add(self, call: Wait, now: float) -> None:
        job = self.jobs[call] = _Job(call, now + call.wait)
        call.deadline += call.wait
        self._ask(job, now)

    def abandon(self, call: Wait) -> None:
        if (job := self.jobs.get(call)) is not None:
            self._succeed(job, [])

    def fail_all(self, error: BlizzardError) -> None:
        for job in list(self.jobs.values()):
            self._fail(job, copy_of(error))

    def fail_readers(self, batches: list[int], error: BlizzardError) -> None:
        for job in [job for job in self.jobs.values() if job.missing.intersection(batches)]:
            self._fail(job, copy_of(error))

    def on_tick(self, now: float) -> None:
        for job in [job for job in self.jobs.values() if now >= job.call.deadline]:
            if job.missing:
                text = "no node delivered the result in time; see `blizzard status`"
                self._fail(job, NotEnoughNodes(text))
            else:
                self._fail(job, self._requests.unreachable(self._timeout))

    def _ask(self, job: _Job, now: float) -> None:
        def build(request: int, now: float) -> Await:
            wait = min(job.call.wait, max(0.0, job.wait_until - now))
            return Await(request, job.call.ids, wait, job.call.with_fates)

        self._vacate(job)
        job.request = self._requests.ask(build, partial(self._on_reply, job), now)

    def _on_reply(self, job: _Job, reply: Reply, now: float) -> None:
        if isinstance(reply, Refused):
            self._fail(job, error_from_code(reply.error, reply.text))
        elif isinstance(reply, Ended):
            if reply.batches:
                self._fetch(job, reply, now)
            elif reply.fates or now + _CLOSE_ENOUGH_SECONDS >= job.wait_until:
                self._succeed(job, list(reply.fates))
            else:
                self._ask(job, now)

    def _fetch(self, job: _Job, reply: Ended, now: float) -> None:
        def reader(batch_id: int, batch: Batch | None, now: float) -> None:
            job.missing.discard(batch_id)
            if batch is None:
                self._ask(job, now)
                return
            job.batches[batch_id] = batch
            if not job.missing:
                self._succeed(job, [_with_bodies(fate, job.batches) for fate in reply.fates])

        self._vacate(job)
        job.reader, job.missing = reader, set(reply.batches)
        for batch_id, addresses in reply.batches.items():
            if (batch := self._fetching.cache.read(batch_id, 0, 0)) is not None:
                reader(batch_id, batch, now)
            else:
                self._fetching.fetch([batch_id], addresses, reader, now)

    def _succeed(self, job: _Job, fates: list[Fate]) -> None:
        self._vacate(self.jobs.pop(job.call))
        job.call.succeed(self._outbox, fates)

    def _fail(self, job: _Job, error: BlizzardError) -> None:
        self._vacate(self.jobs.pop(job.call))
        job.call.fail(self._outbox, error)

    def _vacate(self, job: _Job) -> None:
        self._requests.done(job.request)
        if job.reader is not None:
            for batch_id in job.missing:
                self._fetching.cancel(batch_id, job.reader)
            job.reader, job.missing, job.batches = None, set(), {}


def _with_bodies(fate: Fate, batches: dict[int, Batch]) -> Fate:
    def body(result: Result) -> bytes:
        if isinstance(result, bytes):
            return result
        # A writer can claim more results than its batch has.
        return b"".join(batches[result[0]].bodies[result[1] : result[1] + 1])

    return replace(fate, results=tuple(map(body, fate.results)))
