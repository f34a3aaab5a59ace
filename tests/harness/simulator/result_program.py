"""A program that also uses results, waits, dependencies, progress and the calls that browse."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from blizzard.wire.batch import Options
from blizzard.wire.commands import RedriveSome
from blizzard.wire.errors import BlizzardError, LeaseLost, MessageNotFound, QueueNotFound
from blizzard.wire.ids import parse_message_id
from blizzard.wire.results import results_of
from blizzard.wire.settings import DEAD_SUFFIX
from blizzard.wire.values import Verdict
from blizzard.wire.versions import RESULTS
from tests.harness.history.calls import Receipt, Write
from tests.harness.history.checker import Violation
from tests.harness.simulator.questions import Questions
from tests.harness.simulator.rich_program import RichProgram
from tests.harness.simulator.workload import PATIENT_SECONDS, Workload


class ResultProgram(RichProgram):
    def __init__(self, workload: Workload, name: str) -> None:
        super().__init__(workload, name)
        self._questions = Questions(self._world, self.client, workload.history, self._on_error)
        self._results_made = 0
        self.client.draw_result = self._result

    def _habits(self) -> dict[Callable[[], None], float]:
        own = {
            self._wait: 2.5,
            self._read: 0.7,
            self._peek: 0.7,
            self._report: 1,
            self._redrive_some: 0.7,
            self._ack_oldest: 3,
        }
        return super()._habits() | {partial(self._if_able, act): own[act] for act in own}

    def _if_able(self, act: Callable[[], None]) -> None:
        if self._workload.known and self._is_able():
            act()

    def _is_able(self) -> bool:
        return self.client.supports(RESULTS) and not (self._ended or self._workload.stopping)

    def _some_ids(self, most: int) -> list[str]:
        """Mostly recent ones, which are unfinished. Old ones may be in the archive."""
        known = self._workload.known[self._random.choice([-6, -6, -20, 0]) :]
        chosen = self._random.choices(known, k=self._random.randint(1, most))
        return list(dict.fromkeys(id for _, id in chosen))

    def _options(self) -> Options | None:
        options = super()._options()
        if not (self._workload.known and self._world.chance(0.15) and self._is_able()):
            return options
        self._world.counts["dependants"] += 1
        return replace(options or Options(), after=tuple(map(parse_message_id, self._some_ids(3))))

    def _result(self) -> bytes:
        if self._world.chance(0.3) or not self.client.supports(RESULTS):
            return b""
        self._results_made += 1
        label = f"<{self.client.name} result {self._results_made}>".encode()
        return label + b"." * self._random.choice([0, 30])

    def _ack_oldest(self) -> None:
        """Each in a call of its own, which the client may join with the others."""
        held, self._held[:3] = self._held[:3], []
        self._settled += held
        for each in held:
            self._send_verdicts([(each, Verdict.ACK)])

    def _wait(self) -> None:
        ids = self._some_ids(4)
        if self._world.chance(0.1):
            self._questions.wait_and_abandon(ids, self._world.spread(0.001, 0.5))
        else:
            self._questions.wait(ids, self._random.choice([0.0, 0.3, 1.5]))

    def _read(self) -> None:
        self._questions.read(self._some_ids(1)[0])

    def _peek(self) -> None:
        message, id = self._random.choice(self._workload.known[-40:])
        self._page(message.queue, id if self._world.chance(0.7) else None)

    def _page(self, queue: str, after: str | None) -> None:
        def go_on(shown: list[Receipt]) -> None:
            if shown and self._world.chance(0.4) and self._is_able():
                self._page(queue, shown[-1].id)

        self._questions.peek(queue, self._random.choice([1, 4]), after, go_on)

    def _report(self) -> None:
        if candidates := self._held[-3:] + self._settled[-1:]:
            held = self._random.choice(candidates)
            self._questions.report(held, partial(self._if_able, partial(self._see, held.receipt)))

    def _see(self, receipt: Receipt) -> None:
        self.client.track(receipt.id)

    def _redrive_some(self) -> None:
        queue = self._random.choice(self._queues)

        def choose(letters: list[Receipt]) -> None:
            ids = [each.id for each in letters if self._world.chance(0.7)]
            if self._world.chance(0.4):
                ids += self._some_ids(3)
            self._random.shuffle(ids)
            if ids and self._is_able():
                places = tuple(dict.fromkeys(map(parse_message_id, ids)))
                self.client.order("redrive", RedriveSome(queue, places))

        self._questions.peek(queue + DEAD_SUFFIX, 4, None, choose)

    def _on_error(self, kind: str, error: BlizzardError) -> None:
        is_excused = (
            self._ended
            or self.client.timeout < PATIENT_SECONDS
            or (isinstance(error, QueueNotFound) and self._is_deleting())
            # A peek can follow only a message whose place the master still has in memory.
            or (kind, type(error)) in (("report", LeaseLost), ("peek", MessageNotFound))
        )
        if not is_excused:
            text = f"a {kind} of {self.client.name} ended at {self._world.now:.4f} with {error!r}"
            self._workload.violations.append(Violation("needless error", text))

    def _count_copies(self, write: Write) -> None:
        super()._count_copies(write)
        for receipt, result in write.results.items():
            if len(result) > self._plan.small_result_bytes:
                self._world.counts["large results"] += 1
                if not self._is_deleting():
                    self._require_copies(write, results_of(receipt.queue), result)
            elif result:
                self._world.counts["small results"] += 1

    def _is_excusable(self, write: Write, error: BlizzardError) -> bool:
        has_inputs = any(each.after for each in write.options.values())
        is_gone = (isinstance(error, MessageNotFound) and has_inputs) or (
            isinstance(error, QueueNotFound) and any(write.results.values())
        )
        return (is_gone and self._is_deleting()) or super()._is_excusable(write, error)
