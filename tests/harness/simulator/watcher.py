"""A client whose waits outlast every fault, so that only a message's end can end them."""

from blizzard.wire.errors import BlizzardError
from blizzard.wire.versions import RESULTS
from tests.harness.history.checker import Violation
from tests.harness.simulator.client import SimClient
from tests.harness.simulator.questions import Questions
from tests.harness.simulator.workload import PATIENT_SECONDS, Workload

_WAITS = 8
_LONG_SECONDS = 10_000.0


class Watcher:
    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._world = workload.cluster.world
        self._client = SimClient(workload.cluster, workload.history, "watcher", PATIENT_SECONDS)
        self._questions = Questions(self._world, self._client, workload.history, self._on_error)

    def start(self) -> None:
        for _ in range(_WAITS):
            delay = self._world.random.uniform(0, self._workload.cluster.plan.seconds)
            self._world.after(delay, self._wait)

    def is_idle(self) -> bool:
        return not self._client.unfinished

    def hear_of(self, ids: list[str]) -> None:
        if ids and self._workload.cluster.master.actor.state.root.version >= RESULTS.since:
            self._questions.wait(ids, 0.0)

    def _wait(self) -> None:
        is_upgraded = any(each.client.supports(RESULTS) for each in self._workload.programs)
        if is_upgraded and (known := self._workload.known[-10:]):
            self._questions.wait([self._world.random.choice(known)[1]], _LONG_SECONDS)

    def _on_error(self, _kind: str, error: BlizzardError) -> None:
        text = f"a wait of the watcher ended at {self._world.now:.4f} with {error!r}"
        self._workload.violations.append(Violation("needless error", text))
