"""A client's process, with each call that it makes written into the history."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from blizzard.actors.client import calls
from blizzard.actors.client.actor import ClientActor
from blizzard.wire.errors import BlizzardError, NotDone, OutcomeUnknown
from blizzard.wire.ids import message_id
from blizzard.wire.values import Settlement, Verdict
from tests.history.calls import History, Outcome, Receipt, Sent, Take, Write
from tests.sim.cluster import MASTER_ADDRESS, WALL_AT_START, Cluster
from tests.sim.process import End, Process

# A call's deadline is noticed at a tick, and a bundle's calls share the deadline of its last.
_DEADLINE_SLACK_SECONDS = 1.0
# Closing waits out the writes under way, and only then for the master's last answer.
_GOODBYE_SECONDS = 1.0


class Held(NamedTuple):
    receipt: Receipt
    lease: int


OnTaken = Callable[[list[Held], BlizzardError | None], None]


class Stream:
    """What one `enqueue_many` keeps: its chain, and the latest write in it."""

    def __init__(self) -> None:
        self.chain = calls.Chain()
        self.last: Write | None = None


class SimClient:
    def __init__(
        self, cluster: Cluster, history: History, name: str, timeout: float, skew: float = 0.0
    ) -> None:
        self._world = world = cluster.world
        self._history = history
        self.name = name
        self.timeout = timeout
        self.unfinished = 0
        self.process = process = Process(world, cluster.network, name, _fail)
        wall_offset = WALL_AT_START + skew + world.now - process.now
        process.start(lambda: ClientActor([MASTER_ADDRESS], name, timeout, wall_offset))

    def kill(self) -> None:
        self._world.note(self.name, "DIES")
        self.process.kill()

    def call(self, call: calls.Call, then: Callable[[Any, BlizzardError | None], None]) -> None:
        """`then` gets the result and the error."""
        world = self._world
        world.counts["calls"] += 1
        self.unfinished += 1
        # By way of the agenda, since a future swallows whatever its callbacks raise.
        call.future.add_done_callback(lambda _: world.after(0, self._on_done, call, then))
        wait = call.wait if isinstance(call, calls.Take) else 0
        if isinstance(call, calls.Close):
            wait = _GOODBYE_SECONDS
        patience = self.timeout + wait + _DEADLINE_SLACK_SECONDS
        world.after(patience, self._check_ended, call, patience)
        self.process.post(calls.Called(call))

    def write(
        self,
        then: Callable[[Write, BlizzardError | None], None],
        drafts: Sequence[tuple[str, list[bytes]]] = (),
        settled: Sequence[tuple[Held, Verdict]] = (),
        stream: Stream | None = None,
    ) -> None:
        messages = [Sent(queue, body) for queue, bodies in drafts for body in bodies]
        verdicts = [(held.receipt, verdict) for held, verdict in settled]
        record = Write(self.name, self._world.now, messages, verdicts)
        self._history.writes.append(record)
        if stream is not None:
            record.follows, stream.last = stream.last, record
        call = calls.Write(
            tuple(calls.Draft(queue, bodies, sum(map(len, bodies))) for queue, bodies in drafts),
            _settlements(settled),
            chain=None if stream is None else stream.chain,
        )
        if self._world.tracer is not None:
            bodies = [message.body.rstrip(b".") for message in messages]
            self._world.note(self.name, f"WRITES {bodies} {list(call.settlements)}")
        self.call(call, partial(self._on_written, record, then))

    def take(self, then: OnTaken, queues: tuple[str, ...], count: int, wait: float) -> None:
        record = Take(self.name, self._world.now)
        self._history.takes.append(record)
        self._world.note(self.name, f"TAKES {count} from {queues}")
        self.call(calls.Take(queues, count, wait), partial(self._on_taken, record, then))

    def take_and_abandon(self, queues: tuple[str, ...], count: int, after: float) -> None:
        """The program never reads the result, whether or not it has come by then."""
        call = calls.Take(queues, count, wait=2 * after)
        self._world.note(self.name, f"TAKES {count} from {queues}, only to abandon them")
        self.call(call, lambda _result, _error: None)
        self._world.after(after, self.process.post, calls.Abandoned(call))

    def _check_ended(self, call: calls.Call, patience: float) -> None:
        if not self.process.alive or call.future.done():
            return
        # A call that waited out a pause gets its whole time from the end of that.
        left = self.process.paused_until + patience - self._world.now
        if left > 1e-6:
            self._world.after(left, self._check_ended, call, patience)
        else:
            raise AssertionError(f"a {type(call).__name__} of {self.name} outlived its deadline")

    def _on_done(self, call: calls.Call, then: Callable[[Any, BlizzardError | None], None]) -> None:
        self.unfinished -= 1
        error = call.future.exception()
        if error is None:
            then(call.future.result(), None)
        elif isinstance(error, NotDone | OutcomeUnknown):
            self._world.counts[type(error).__name__] += 1
            then(None, error)
        else:
            raise error

    def _on_written(
        self,
        record: Write,
        then: Callable[[Write, BlizzardError | None], None],
        ids: list[str],
        error: BlizzardError | None,
    ) -> None:
        record.end = self._world.now
        if error is None:
            record.outcome, record.ids = Outcome.DONE, ids
        elif isinstance(error, NotDone):
            record.outcome = Outcome.NOT_DONE
        if self._world.tracer is not None:
            self._world.note(self.name, f"ENDS {record}: {error or ids!r}")
        then(record, error)

    def _on_taken(
        self,
        record: Take,
        then: OnTaken,
        deliveries: list[calls.Delivery] | None,
        error: BlizzardError | None,
    ) -> None:
        held = [
            Held(
                Receipt(
                    Sent(queue, body),
                    message_id(span.first_id[0], span.first_id[1] + at - span.offset),
                    position,
                ),
                lease,
            )
            for lease, queue, span, batch in deliveries or ()
            for at, body in enumerate(batch.bodies[span.offset :][: span.count], span.offset)
            for position in [span.position + at - span.offset]
        ]
        record.end, record.receipts = self._world.now, [each.receipt for each in held]
        if self._world.tracer is not None:
            bodies = [receipt.message.body.rstrip(b".") for receipt in record.receipts]
            self._world.note(self.name, f"ENDS {record}: {error or bodies!r}")
        then(held, error)


def _fail(end: End) -> None:
    raise AssertionError(f"a client has no reason to end by itself: {end!r}")


def _settlements(settled: Sequence[tuple[Held, Verdict]]) -> tuple[Settlement, ...]:
    """Neighbours with one verdict share a settlement, as they do in `ack_many`."""
    ranges: list[Settlement] = []
    for (receipt, lease), verdict in settled:
        start, count = receipt.position, 1
        if ranges and ranges[-1] == Settlement(
            lease, start - ranges[-1].count, ranges[-1].count, verdict
        ):
            count += ranges.pop().count
        ranges.append(Settlement(lease, start + 1 - count, count, verdict))
    return tuple(ranges)
