"""A client's process, with each call that it makes written into the history."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from blizzard.actors.client.api.results import with_results
from blizzard.actors.client.core import calls
from blizzard.actors.client.core.actor import ClientActor
from blizzard.actors.client.core.batching import acks_for
from blizzard.wire.batch import Options
from blizzard.wire.commands import Cancel, Command, RedriveSome, Revoke, Sweep
from blizzard.wire.errors import BlizzardError, MessageNotFound, NotDone, OutcomeUnknown, lease_lost
from blizzard.wire.ids import message_id, message_ids, parse_message_id
from blizzard.wire.messages import Track
from blizzard.wire.topics import topic_in
from blizzard.wire.values import Settlement, Verdict
from blizzard.wire.versions import Feature
from tests.harness.history.calls import (
    History,
    Order,
    Outcome,
    Receipt,
    Sent,
    Sighting,
    Take,
    Via,
    Write,
)
from tests.harness.simulator.cluster import WALL_AT_START, Cluster
from tests.harness.simulator.process import End, Process

# A call's deadline is noticed at a tick, and a commit's calls share the deadline of its last.
_DEADLINE_SLACK_SECONDS = 1.0
# Closing waits out the writes under way, and only then for the master's last answer.
_GOODBYE_SECONDS = 1.0


class Held(NamedTuple):
    receipt: Receipt
    lease: int


OnAnswer = Callable[[Any, BlizzardError | None], None]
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
        self._cluster = cluster
        self._history = history
        self.name = name
        self.timeout = timeout
        self.unfinished = 0
        self.draw_options: Callable[[], Options | None] = lambda: None
        self.draw_result: Callable[[], bytes] | None = None
        self.process = process = Process(world, cluster.network, name, _fail)
        wall_offset = WALL_AT_START + skew + world.now - process.now
        process.start(lambda: ClientActor(cluster.master_addresses, name, timeout, wall_offset))

    def supports(self, feature: Feature) -> bool:
        """Never on the first release, or before the cluster has been upgraded."""
        assert isinstance(self.process.actor, ClientActor)
        return self.process.actor.supports(feature)

    def kill(self) -> None:
        self._world.note(self.name, "DIES")
        self.process.kill()

    def call(self, call: calls.Call, then: OnAnswer) -> None:
        """`then` gets the result and the error."""
        world = self._world
        world.counts["calls"] += 1
        self.unfinished += 1
        # By way of the agenda, since a future swallows whatever its callbacks raise.
        call.add_done_callback(lambda _: world.after(0, self._on_done, call, then))
        wait = call.wait if isinstance(call, calls.Take | calls.Wait) else 0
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
        seconds: float | None = None,
    ) -> None:
        messages = [Sent(queue, body) for queue, bodies in drafts for body in bodies]
        verdicts = [(held.receipt, verdict) for held, verdict in settled]
        record = Write(self.name, self._world.now, messages, verdicts, seconds=seconds)
        self._history.writes.append(record)
        if stream is not None:
            record.follows, stream.last = stream.last, record
        is_publish = any(topic_in(queue) for queue, _ in drafts)
        batches = tuple(self._draft(record, queue, bodies) for queue, bodies in drafts)
        settlements = _settlements(settled, seconds)
        if self.draw_result and {verdict for _, verdict in settled} == {Verdict.ACK}:
            record.results = results = {held.receipt: self.draw_result() for held, _ in settled}
            settlements, batches = with_results([*results], results.values(), settlements, batches)
        call = (calls.Publish if is_publish else calls.Write)(
            batches, settlements, chain=None if stream is None else stream.chain
        )
        if self._world.tracer is not None:
            bodies = [message.body.rstrip(b".") for message in messages]
            self._world.note(self.name, f"WRITES {bodies} {list(call.settlements)}")
            for message, options in record.options.items():
                self._world.note(self.name, f"  {message.body.rstrip(b'.')!r} with {options}")
        self.call(call, partial(self._on_written, record, then))

    def ack_each(
        self, then: Callable[[Held, Write, BlizzardError | None], None], held: list[Held]
    ) -> None:
        """As `confirm=False` does. Each succeeds or fails alone, so each is a write of its own."""
        now = self._world.now
        records = [Write(self.name, now, [], [(each.receipt, Verdict.ACK)]) for each in held]
        self._history.writes += records
        places = [(each.lease, each.receipt.position) for each in held]

        def on_answer(ranges: Any, error: BlizzardError | None) -> None:
            lost = {(lease, at + n) for lease, at, count in ranges or () for n in range(count)}
            self._world.counts["shared acks partly lost"] += 0 < len(lost) < len(places)
            for each, record, place in zip(held, records, places, strict=True):
                own_error = lease_lost() if place in lost else error
                self._on_written(record, partial(then, each), [], own_error)

        self._world.note(self.name, f"ACKS EACH of {places}")
        self.call(calls.Acks(settlements=acks_for(places)), on_answer)

    def take(
        self,
        then: OnTaken,
        queues: tuple[str, ...],
        count: int,
        wait: float,
        term: float = 0.0,
        key_runs: bool = False,
    ) -> None:
        record = Take(self.name, self._world.now, term=term, key_runs=key_runs)
        self._history.takes.append(record)
        self._world.note(self.name, f"TAKES {count} from {queues}")
        self.call(
            calls.Take(queues, count, wait, term, key_runs), partial(self._on_taken, record, then)
        )

    def order(self, kind: str, command: Command, then: OnAnswer = lambda *_: None) -> None:
        record = Order(kind, self._world.now, [], queue=getattr(command, "queue", ""))
        if isinstance(command, Cancel | Revoke):
            record.ids = [message_id(*command.message)]
        elif isinstance(command, RedriveSome):
            record.ids = [message_id(*each) for each in command.messages]
        self._history.orders.append(record)
        self._world.note(self.name, f"ORDERS {command}")
        self.call(calls.Write(command=command), partial(self._on_ordered, record, command, then))

    def track(self, id: str) -> None:
        start = self._world.now

        def then(report: dict[str, Any] | None, error: BlizzardError | None) -> None:
            if report is not None or isinstance(error, MessageNotFound):
                state, *more = map((report or {}).get, ("state", "progress", "waiting_for"))
                seen = Sighting(id, start, self._world.now, state, False, *more)
                self._world.counts[f"seen {state}"] += 1
                self._world.counts["seen with progress"] += bool(seen.progress)
                self._world.counts["seen waiting"] += bool(seen.waiting_for)
                self._history.sightings.append(seen)

        self.call(calls.Ask(lambda request: Track(request, parse_message_id(id))), then)

    def take_and_abandon(self, queues: tuple[str, ...], count: int, after: float) -> None:
        """The program never reads the result, whether or not it has come by then."""
        call = calls.Take(queues, count, wait=2 * after)
        self._world.note(self.name, f"TAKES {count} from {queues}, only to abandon them")
        self.call(call, lambda _result, _error: None)
        self._world.after(after, self.process.post, calls.Abandoned(call))

    def _draft(self, record: Write, queue: str, bodies: list[bytes]) -> calls.Draft:
        options = [self.draw_options() for _ in bodies]
        if len(bodies) > 1 and options[0] is not None and self._world.chance(0.3):
            # Like neighbours share one of the master's rows, which must then be split.
            options = options[:1] * len(bodies)
        if topic_in(queue):
            options = [each and replace(each, after=()) for each in options]
        if any(
            of.name == topic_in(queue) and of.scope == "headers" for of in self._cluster.plan.topics
        ):
            colours = self._history.topics[queue].colours
            options = [
                replace(each or Options(), headers={"c": colours[body]})
                for body, each in zip(bodies, options, strict=True)
            ]
        for body, each in zip(bodies, options, strict=True):
            if each is not None:
                record.options[Sent(queue, body)] = each
        return calls.Draft(queue, bodies, sum(map(len, bodies)), options if any(options) else None)

    def _on_ordered(
        self,
        record: Order,
        command: Command,
        then: OnAnswer,
        answer: Any,
        error: BlizzardError | None,
    ) -> None:
        record.end = self._world.now
        if isinstance(error, NotDone):
            record.outcome, record.ids = Outcome.NOT_DONE, []
        elif error is None:
            record.outcome = Outcome.DONE
            if isinstance(command, Sweep):
                record.is_whole = answer["next"] is None
                record.ids = [id for each in answer["messages"] for id in message_ids(*each)]
            elif not answer:
                record.ids = []
            if isinstance(command, RedriveSome):
                record.is_exact = answer == len(record.ids)
                self._world.counts["redrives by id"] += answer
            elif isinstance(command, Cancel | Revoke | Sweep):
                self._world.counts[f"{record.kind}s"] += len(record.ids)
            else:
                self._world.counts[f"{record.kind} orders"] += 1
        self._world.note(self.name, f"ENDS {record}: {error or record.ids!r}")
        then(answer, error)

    def _check_ended(self, call: calls.Call, patience: float) -> None:
        if not self.process.alive or call.done():
            return
        # A call that waited out a pause gets its whole time from the end of that.
        left = self.process.paused_until + patience - self._world.now
        if left > 1e-6:
            self._world.after(left, self._check_ended, call, patience)
        else:
            raise AssertionError(f"a {type(call).__name__} of {self.name} outlived its deadline")

    def _on_done(self, call: calls.Call, then: OnAnswer) -> None:
        self.unfinished -= 1
        error = call.exception()
        if error is None:
            then(call.result(), None)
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
        held = [each for delivery in deliveries or () for each in self.unpack(delivery)]
        record.end, record.receipts = self._world.now, [each.receipt for each in held]
        if self._world.tracer is not None:
            bodies = [receipt.message.body.rstrip(b".") for receipt in record.receipts]
            self._world.note(self.name, f"ENDS {record}: {error or bodies!r}")
        then(held, error)

    def unpack(self, delivery: calls.Delivery) -> list[Held]:
        lease, queue, span, batch = delivery
        topic, published = topic_in(batch.queue), span.published
        home = self._cluster.queue_names[span.first_id[0]] if topic else batch.queue
        moved_to = queue if (queue, span.position) != (home, span.first_id[1]) else ""
        if topic:
            self._world.counts[
                "replayed deliveries" if published.is_replay else "live deliveries"
            ] += span.count
        held = []
        for index, body in enumerate(batch.bodies[span.offset :][: span.count]):
            id = message_id(span.first_id[0], span.first_id[1] + index)
            via = topic and Via(topic, published.position + index, published.time_ms / 1000)
            sent, position = Sent(home, body), span.position + index
            held.append(Held(Receipt(sent, id, position, span.attempts, moved_to, via), lease))
        return held


def _fail(end: End) -> None:
    raise AssertionError(f"a client has no reason to end by itself: {end!r}")


def _settlements(
    settled: Sequence[tuple[Held, Verdict]], seconds: float | None
) -> tuple[Settlement, ...]:
    """Neighbours with one verdict share a settlement, as they do in `ack_many`."""
    ranges: list[Settlement] = []
    for (receipt, lease), verdict in settled:
        start, count = receipt.position, 1
        if ranges and ranges[-1] == Settlement(
            lease, start - ranges[-1].count, ranges[-1].count, verdict, seconds
        ):
            count += ranges.pop().count
        ranges.append(Settlement(lease, start + 1 - count, count, verdict, seconds))
    return tuple(ranges)
