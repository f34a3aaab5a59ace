"""Calls on a stage that are recorded, so that the checker judges a scenario as it does a seed."""

from typing import Any

from blizzard.wire.batch import Options
from blizzard.wire.values import Verdict
from tests.harness.history.calls import NEVER, Write
from tests.harness.history.checker import check
from tests.harness.simulator.breach import Breach
from tests.harness.simulator.client import Held, SimClient
from tests.harness.simulator.stage import QUEUE, Stage


class Script:
    """It begins with an empty queue. No two of its messages may have the same body."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        assert stage.drain() == [b"first"]
        stage.world.run_for(0.2)

    def client(self, timeout: float = 30.0, skew: float = 0.0, released: bool = False) -> SimClient:
        """One that already has its session."""
        client = self._stage.client(timeout, skew)
        client.process.port.is_released = released
        assert self.take(client) == []
        return client

    def write(
        self, client: SimClient, body: bytes, acking: Held | None = None, **options: Any
    ) -> Write:
        """Begin an enqueue, and return its record."""
        client.draw_options = lambda: Options(**options) if options else None
        settled = [] if acking is None else [(acking, Verdict.ACK)]
        client.write(lambda *_: None, [(QUEUE, [body])], settled)
        return self._stage.history.writes[-1]

    def finish(self, *writes: Write) -> None:
        self._stage.until(lambda: all(write.end < NEVER for write in writes))

    def take(self, client: SimClient, count: int = 1) -> list[Held]:
        answers: list[list[Held]] = []
        client.take(lambda held, _error: answers.append(held), (QUEUE,), count, 0.0)
        self._stage.until(lambda: answers, within=60)
        return answers[0]

    def ack(self, client: SimClient, held: list[Held]) -> None:
        client.write(lambda *_: None, settled=[(each, Verdict.ACK) for each in held])
        self.finish(self._stage.history.writes[-1])

    def judge(self) -> list[bytes]:
        """Heal the cluster, drain the queue and run the checker. Returns what was drained."""
        stage = self._stage
        stage.lose_nothing()
        stage.cluster.network.mend()
        stage.cluster.on_exit = lambda machine, _error: stage.world.after(0.5, machine.start)
        stage.cluster.start()
        stage.converge()
        bodies, client = [], stage.client()
        while held := self.take(client, 100):
            self.ack(client, held)
            bodies += [each.receipt.message.body for each in held]
        for violation in check(stage.history):
            raise Breach(*violation)
        return bodies
