"""A program that also uses keys, times, dedup ids, fixed leases, dead queues and tracking."""

from collections.abc import Callable
from typing import Any

from blizzard.wire.batch import Options
from blizzard.wire.commands import Cancel, Redrive, Revoke
from blizzard.wire.errors import BlizzardError
from blizzard.wire.ids import parse_message_id
from blizzard.wire.settings import DEAD_SUFFIX
from blizzard.wire.topics import topic_in
from blizzard.wire.values import Verdict
from tests.harness.history.calls import Write
from tests.harness.simulator.client import Held
from tests.harness.simulator.workload import Program

_KEYS = ["k1", "k2", "k3"]
_DEDUP_IDS = 12
_VERDICTS = [Verdict.ACK] * 4 + [Verdict.NACK] * 3 + [Verdict.RELEASE, Verdict.REJECT]


class RichProgram(Program):
    def _habits(self) -> dict[Callable[[], None], float]:
        return super()._habits() | {
            self._take_for_a_term: 3,
            self._take_dead_letters: 0.7,
            self._pick_up_receipt: 1,
            self._extend_lease: 1.5,
            self._cancel: 1,
            self._revoke: 0.7,
            self._redrive: 0.5,
            self._track: 2,
        }

    def _options(self) -> Options | None:
        chance, spread = self._world.chance, self._world.spread
        if chance(0.4):
            return None
        delay = spread(0.02, 2.0) if chance(0.25) else 0.0
        return Options(
            key=self._random.choice(_KEYS) if chance(0.5) else "",
            delay=delay,
            ttl=delay + spread(0.05, 3.0) if chance(0.25) else 0.0,
            dedup_id=f"d{self._random.randrange(_DEDUP_IDS)}" if chance(0.2) else "",
        )

    def _verdict(self, held: list[Held]) -> Verdict:
        if any(each.receipt.queue.endswith(DEAD_SUFFIX) for each in held):
            return super()._verdict(held)
        return self._random.choice(_VERDICTS)

    def _nack_delay(self) -> float | None:
        return self._random.choice([None, None, 0.0, 0.4])

    def _take_for_a_term(self) -> None:
        count, wait = self._random.choice([1, 3, 5]), self._random.choice([0, 0.5])
        term = min(self._world.spread(0.05, 2.0), self._plan.limits.get("max_hold", 2.0))
        queues, key_runs = self._some_queues(), self._world.chance(0.5)
        self.client.take(self._on_taken_for_a_term, queues, count, wait, term, key_runs)

    def _on_taken_for_a_term(self, held: list[Held], error: BlizzardError | None) -> None:
        if self._world.chance(0.3):
            # For any program to settle, or for none: then only the deadline brings them back.
            self._workload.loose_receipts += held
            held = []
        elif len(held) > 1 and self._world.chance(0.5):
            # If it leads a key's run, it must wait for the rest.
            self._send_verdicts([(held.pop(0), Verdict.RELEASE)])
            self._world.after(self._world.spread(0.01, 0.1), self._take_unless_stopping)
        self._on_taken(held, error)

    def _take_unless_stopping(self) -> None:
        if not self._ended and not self._workload.stopping:
            self._take()

    def _pick_up_receipt(self) -> None:
        if self._workload.loose_receipts:
            self._hold([self._workload.loose_receipts.pop()])

    def _take_dead_letters(self) -> None:
        queues = tuple(queue + DEAD_SUFFIX for queue in self._some_queues())
        self.client.take(self._on_taken, queues, self._random.choice([1, 3]), wait=0)

    def _extend_lease(self) -> None:
        if self._held:
            self._world.counts["extensions"] += 1
            extended = [(self._random.choice(self._held[-3:]), Verdict.EXTEND)]
            seconds = self._world.spread(0.1, 2.0)
            self.client.write(self._on_written, settled=extended, seconds=seconds)

    def _cancel(self) -> None:
        if known := self._workload.known[-30:]:
            message, id = self._random.choice(known)
            self._workload.may_be_finished.add(message)
            self.client.order("cancel", Cancel(parse_message_id(id)))

    def _revoke(self) -> None:
        if held := self._random.choice(self._workload.programs)._held:
            id = self._random.choice(held).receipt.id
            self.client.order("revoke", Revoke(parse_message_id(id)))

    def _redrive(self) -> None:
        queue = self._random.choice(self._queues)

        def go_on(answer: Any, error: BlizzardError | None) -> None:
            if error is None and answer["next"] and not (self._ended or self._workload.stopping):
                self.client.order("redrive", Redrive(queue, *answer["next"]), go_on)

        self.client.order("redrive", Redrive(queue), go_on)

    def _track(self) -> None:
        if known := self._workload.known[-40:]:
            self.client.track(self._random.choice(known)[1])

    def _hold(self, held: list[Held]) -> None:
        self._workload.known += [(each.receipt.message, each.receipt.id) for each in held]
        super()._hold(held)

    def _on_written(self, write: Write, error: BlizzardError | None) -> None:
        pairs = zip(write.messages, write.ids, strict=False)
        self._workload.known += [(sent, id) for sent, id in pairs if not topic_in(sent.queue)]
        # These can be deleted before their producer hears of their commit.
        fleeting = (sent for sent, each in write.options.items() if each.ttl or each.dedup_id)
        self._workload.may_be_finished.update(fleeting)
        super()._on_written(write, error)
