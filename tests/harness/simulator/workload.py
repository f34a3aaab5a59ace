"""What the programs that use the cluster do: many calls at once, of every kind."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from blizzard.actors.client.core.calls import Close
from blizzard.actors.client.core.calls import Write as WriteCall
from blizzard.wire.batch import Options
from blizzard.wire.commands import CreateQueue
from blizzard.wire.errors import (
    BlizzardError,
    InvalidArgument,
    LeaseLost,
    QueueConflict,
    QueueFull,
    QueueNotFound,
    TopicNotFound,
)
from blizzard.wire.settings import Settings
from blizzard.wire.topics import destination_of, topic_in
from blizzard.wire.values import Verdict
from blizzard.wire.versions import LIMITS, RANKING, SMALL_MESSAGES, TOPICS
from tests.harness.colours import COLOURS
from tests.harness.history.calls import NEVER, History, Outcome, Sent, Write
from tests.harness.history.checker import Violation
from tests.harness.history.facts import ROUNDING_SECONDS
from tests.harness.simulator.client import Held, SimClient, Stream
from tests.harness.simulator.cluster import Cluster
from tests.harness.simulator.plan import TopicPlan

PATIENT_SECONDS = 60.0
_MISSING_QUEUE = "missing"
_PRIORITIES, _TENANTS = [-1, 0, 0, 0, 5], ["", "t1", "t2", "t3"]
_VERDICTS = [Verdict.ACK] * 4 + [Verdict.NACK, Verdict.RELEASE]


class Workload:
    def __init__(self, cluster: Cluster, kind: type["Program"]) -> None:
        self.cluster = cluster
        self._kind = kind
        plan = cluster.plan
        settings = {name: Settings().changed(plan.settings_of(name)) for name in plan.rich_settings}
        self.history = History(settings=settings)
        self.queues = [name for name in plan.tolerances if name != plan.doomed]
        """Those that programs use. The administrator adds the doomed one while it exists."""
        self.topics: list[TopicPlan] = []
        self.subscribed: list[str] = []
        """The subscriber's topics and queues, while they exist. Programs only take from these."""
        self.known: list[tuple[Sent, str]] = []
        """Messages with their ids, as programs have learnt them."""
        self.loose_receipts: list[Held] = []
        self.violations: list[Violation] = []
        self.programs: list[Program] = []
        self._ended: list[Program] = []
        self.may_be_finished: set[Sent] = set()
        self.stopping = False
        self.wall_skew = 0.0
        self._launched = 0

    def start(self) -> None:
        for _ in range(self.cluster.plan.clients):
            self.launch()

    def launch(self) -> None:
        if not self.stopping:
            self._launched += 1
            self.programs.append(self._kind(self, f"client-{self._launched}"))

    def replace(self, program: "Program", politely: bool) -> None:
        """End a program, with whatever calls and messages it has, and start another."""
        self.programs.remove(program)
        self._ended.append(program)
        program.end(politely)
        self.launch()

    def stop(self) -> None:
        """Make no new calls, except to settle what is held."""
        self.stopping = True
        for program in self.programs:
            program.settle_all()

    def is_idle(self) -> bool:
        # A client that is closing still commits the writes that it has under way.
        if any(each.client.process.alive for each in self._ended):
            return False
        return self.stopping and not any(each.client.unfinished for each in self.programs)


class Program:
    def __init__(self, workload: Workload, name: str) -> None:
        self._workload = workload
        self._cluster = workload.cluster
        self._world = world = workload.cluster.world
        self._plan = plan = workload.cluster.plan
        self._random = random = world.random
        timeout = PATIENT_SECONDS if plan.calm or world.chance(0.5) else world.spread(0.2, 3.0)
        self.client = SimClient(self._cluster, workload.history, name, timeout, workload.wall_skew)
        self.client.draw_options = self._ranked_options
        if world.chance(plan.released_clients):
            world.counts["released clients"] += 1
            self.client.process.port.is_released = True
        self._queues = workload.queues
        self._held: list[Held] = []
        self._settled: list[Held] = []
        self._bodies_made = 0
        self._is_acting = self._ended = False
        habits = self._habits()
        self._actions = list(habits)
        self._weights = [weight * random.uniform(0.3, 1) for weight in habits.values()]
        self._create_queues([name for name in self._queues if name != plan.doomed])

    def _habits(self) -> dict[Callable[[], None], float]:
        habits: dict[Callable[[], None], float] = {
            self._enqueue: 5,
            self._enqueue_burst: 1,
            self._enqueue_with_others: 0.4,
            self._enqueue_many: 1,
            self._enqueue_nowhere: 0.2,
            self._take: 6,
            self._settle: 6,
            self._ack_singly: 1.5,
        }
        if not self._plan.calm:
            habits |= {self._take_and_abandon: 1, self._settle_again: 0.5}
        return habits

    def _options(self) -> Options | None:
        return None

    def _ranked_options(self) -> Options | None:
        options, share, choice = self._options(), self._plan.ranked_share, self._random.choice
        if share and self.client.supports(RANKING) and self._world.chance(share):
            rank = {"priority": choice(_PRIORITIES), "tenant": choice(_TENANTS)}
            return replace(options or Options(), **rank)
        return options

    def _verdict(self, held: list[Held]) -> Verdict:
        return self._random.choice(_VERDICTS)

    def _nack_delay(self) -> float | None:
        return None

    def end(self, politely: bool) -> None:
        self._ended = True
        if politely:
            self.client.call(Close(), lambda _result, _error: self.client.kill())
        else:
            self.client.kill()

    def settle_all(self) -> None:
        held, self._held = self._held, []
        for each in held:
            self._send_verdicts([(each, self._verdict([each]))])

    def _create_queues(self, names: list[str]) -> None:
        def then(_result: Any, error: BlizzardError | None) -> None:
            # The operator may have changed its tolerate since another program created it.
            exists = error is None or isinstance(error, QueueConflict)
            self._create_queues(names[1:] if exists else names)

        if not names:
            self._is_acting = True
            self._act()
        elif not self._ended:
            command = CreateQueue(names[0], self._plan.settings_of(names[0]))
            self.client.call(WriteCall(command=command), then)

    def _act(self) -> None:
        if not self._ended and not self._workload.stopping:
            self._random.choices(self._actions, self._weights)[0]()
            rate = self._plan.actions / self._plan.clients / self._plan.seconds
            # In clumps, so that calls overlap and share batches, turns and syncs.
            pause = 0.002 if self._world.chance(0.5) else self._random.expovariate(rate / 2)
            self._world.after(pause, self._act)

    def _draft(self, queue: str | None = None) -> tuple[str, list[bytes]]:
        first = self._bodies_made
        self._bodies_made += self._random.choice([1, 1, 1, 2, 5])
        padding = b"." * self._random.choice([0, 0, 10, 100])
        labels = [f"<{self.client.name}/{n}>" for n in range(first, self._bodies_made)]
        queue = queue or self._destination()
        if not topic_in(queue):
            return queue, [label.encode() + padding for label in labels]
        colours = {}
        for label in labels:
            colour = self._random.choice(COLOURS)
            colours[f'{{"c":"{colour}","n":"{label}{padding.decode()}"}}'.encode()] = colour
        self._workload.history.topics[queue].colours |= colours
        return queue, list(colours)

    def _destination(self) -> str:
        topics = self._workload.topics
        if topics and self.client.supports(TOPICS) and self._world.chance(0.7):
            return destination_of(self._random.choice(topics).name)
        return self._random.choice(self._queues)

    def _enqueue(self) -> None:
        self.client.write(self._on_written, [self._draft()])

    def _enqueue_burst(self) -> None:
        for _ in range(self._random.randint(2, 5)):
            self._enqueue()

    def _enqueue_with_others(self) -> None:
        """At one moment, so that the master gathers several clients' messages into one batch."""
        queue = self._destination()
        for program in self._workload.programs:
            if program._is_acting and (not topic_in(queue) or program.client.supports(TOPICS)):
                program.client.write(program._on_written, [program._draft(queue)])

    def _enqueue_many(self) -> None:
        queue, stream = self._destination(), Stream()
        for _ in range(self._random.randint(2, 4)):
            self._world.after(self._world.spread(0.0001, 0.3), self._extend, queue, stream)

    def _extend(self, queue: str, stream: Stream) -> None:
        if not self._ended and not self._workload.stopping:
            self.client.write(self._on_written, [self._draft(queue)], stream=stream)

    def _enqueue_nowhere(self) -> None:
        self.client.write(self._on_written, [self._draft(), self._draft(_MISSING_QUEUE)])

    def _some_queues(self) -> tuple[str, ...]:
        queues = self._queues + self._workload.subscribed
        return tuple(self._random.sample(queues, self._random.randint(1, len(queues))))

    def _take(self) -> None:
        count, wait = self._random.choice([1, 1, 3, 8]), self._random.choice([0, 0, 0.2, 1.5])
        self.client.take(self._on_taken, self._some_queues(), count, wait)

    def _take_and_abandon(self) -> None:
        self.client.take_and_abandon(self._some_queues(), 3, self._world.spread(0.001, 0.5))

    def _on_taken(self, held: list[Held], error: BlizzardError | None) -> None:
        is_excused = self._ended or (isinstance(error, QueueNotFound) and self._is_deleting())
        if error is not None and self.client.timeout == PATIENT_SECONDS and not is_excused:
            text = f"a take of {self.client.name} ended at {self._world.now:.4f} with {error!r}"
            self._workload.violations.append(Violation("needless error", text))
        self._hold(held)

    def _hold(self, held: list[Held]) -> None:
        self._held += held
        if self._workload.stopping:
            self.settle_all()

    def _settle(self) -> None:
        if not self._held:
            self._take()
            return
        start = self._random.choice([0, self._random.randrange(len(self._held))])
        chosen = slice(start, start + self._random.choice([1, 2, 5, 20]))
        held, self._held[chosen] = self._held[chosen], []
        self._settled += held
        verdict = self._verdict(held)
        then = [self._draft() for _ in range(self._random.choice([0, 0, 0, 0, 1, 2]))]
        self._send_verdicts([(each, verdict) for each in held], then)

    def _ack_singly(self) -> None:
        """Acks that share a commit but not a fate: those of many tasks, or of `confirm=False`."""
        count = self._random.choice([1, 3, 8])
        held, self._held[:count] = self._held[:count], []
        if held and self._settled and not self._plan.calm and self._world.chance(0.3):
            held.append(self._random.choice(self._settled[-10:]))
        held = list(dict.fromkeys(held))
        self._settled += held
        if held and self.client.supports(SMALL_MESSAGES) and self._world.chance(0.6):
            self._workload.may_be_finished.update(each.receipt.message for each in held)
            self.client.ack_each(self._on_acked, held)
        else:
            for each in held:
                self._send_verdicts([(each, Verdict.ACK)])

    def _on_acked(self, held: Held, write: Write, error: BlizzardError | None) -> None:
        self._on_settled([(held, Verdict.ACK)], write, error)

    def _settle_again(self) -> None:
        if self._settled:
            stale = self._random.choice(self._settled[-10:])
            self._send_verdicts([(stale, self._verdict([stale]))])

    def _send_verdicts(
        self,
        settled: list[tuple[Held, Verdict]],
        drafts: list[tuple[str, list[bytes]]] | None = None,
    ) -> None:
        if not self._ended:
            acked = (held.receipt.message for held, verdict in settled if verdict is Verdict.ACK)
            self._workload.may_be_finished.update(acked)
            then = partial(self._on_settled, settled)
            seconds = self._nack_delay()
            if seconds and any(verdict is Verdict.RELEASE for _, verdict in settled):
                seconds = seconds if self.client.supports(LIMITS) else None
                self._world.counts["delayed releases"] += bool(seconds)
            self.client.write(then, drafts or (), settled, seconds=seconds)

    def _on_settled(
        self, settled: list[tuple[Held, Verdict]], write: Write, error: BlizzardError | None
    ) -> None:
        self._on_written(write, error)
        # One lost lease refuses the whole call, and the others may still be held.
        if error is not None and (len(settled) > 1 or not isinstance(error, LeaseLost)):
            self._hold([held for held, _ in settled])

    def _on_written(self, write: Write, error: BlizzardError | None) -> None:
        if error is None:
            if any(topic_in(sent.queue) for sent in write.messages):
                self._world.counts["acks that publish" if write.settlements else "publishes"] += 1
            if not self._may_be_swept(write):
                self._count_copies(write)
        elif not self._is_excusable(write, error):
            self._workload.violations.append(Violation("needless error", f"{write}: {error!r}"))

    def _is_deleting(self) -> bool:
        return any(order.kind == "delete" for order in self._workload.history.orders)

    def _may_be_swept(self, write: Write) -> bool:
        """Whether a purge, a delete or retention may have come before the write's answer."""
        if not self._plan.has_administrator:
            return False
        history = self._workload.history
        if (retention := self._plan.limits.get("retention")) and (
            write.end + ROUNDING_SECONDS >= min(write.start + retention, history.clock_steady_until)
        ):
            return True
        sweeps = (order for order in history.orders if order.kind in ("purge", "delete"))
        return any(order.may_fall_within(write.start, write.end) for order in sweeps)

    def _count_copies(self, write: Write) -> None:
        # A message can be acknowledged, and so deleted, before its producer hears of its commit.
        live = {
            sent.queue: sent
            for sent in write.messages
            if sent not in self._workload.may_be_finished and self._is_kept(sent.queue)
        }
        for queue, body in live.values():
            self._require_copies(write, queue, body)

    def _require_copies(self, write: Write, destination: str, body: bytes) -> None:
        copies = self._cluster.durable_copies(body)
        if copies + self._cluster.copies_destroyed[body] <= self._plan.tolerance_of(destination):
            text = f"{write} was confirmed with {copies} synced copies of {body[:24]!r}"
            self._workload.violations.append(Violation("too few copies", text))

    def _is_kept(self, destination: str) -> bool:
        """A topic that retains nothing may have no taker, and then nothing need be stored."""
        topic = self._workload.history.topics.get(destination)
        return topic is None or topic.retention == topic.deleted.start == NEVER

    def _is_excusable(self, write: Write, error: BlizzardError) -> bool:
        """A client that waits long enough rides through every fault."""
        if isinstance(error, QueueNotFound):
            missing = _MISSING_QUEUE, self._is_deleting() and self._plan.doomed
            return any(sent.queue in missing for sent in write.messages)
        if isinstance(error, TopicNotFound):
            topics = map(self._workload.history.topics.get, (sent.queue for sent in write.messages))
            return any(topic and topic.deleted.start < NEVER for topic in topics)
        if write.follows is not None and write.follows.outcome is Outcome.NOT_DONE:
            return True
        if isinstance(error, QueueFull):
            return self._cluster.space_was_short or "max_bytes" in str(error)
        if isinstance(error, InvalidArgument) and "max_hold" in str(error):
            return True
        if isinstance(error, LeaseLost):
            return not self._plan.calm or bool(self._plan.rich_settings)
        return self.client.timeout < PATIENT_SECONDS or self._plan.sessions_expire
