"""A client that sets limits and a schedule, as soon as the cluster's version has them."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from blizzard.actors.client.core import calls
from blizzard.actors.client.core.batching import acks_for
from blizzard.wire.commands import Command, Configure, CreateQueue, SetSchedule, Unschedule
from blizzard.wire.errors import BlizzardError, QueueConflict, QueueNotFound
from blizzard.wire.messages import ListSchedules
from blizzard.wire.values import Schedule
from blizzard.wire.versions import LIMITS, SCHEDULES
from tests.harness.history.calls import NEVER, Limits, ScheduledRun, Scheduling
from tests.harness.simulator.client import SimClient
from tests.harness.simulator.cluster import WALL_AT_START
from tests.harness.simulator.workload import PATIENT_SECONDS, Workload

_LIMITED, _TIMED = "a", "timed"
_LIMITS: dict[str, list[Any]] = {
    "concurrency": [2, 5],
    "tenant_concurrency": [1, 3],
    "rate": [(3, 0.2), (12, 1.5)],
    "tenant_rate": [(1, 0.1), (4, 1.5)],
}
_RETRY_SECONDS = 0.2


class Regulator:
    """It makes one call at a time, so the history knows which settings held when."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._history = workload.history
        self._cluster = cluster = workload.cluster
        self._world = cluster.world
        self._random = cluster.world.random
        self._plan = cluster.plan
        self._client = SimClient(cluster, workload.history, "regulator", PATIENT_SECONDS)
        self._is_busy = True

    def start(self) -> None:
        if self._plan.schedule_seconds:
            settings = {"tolerate": min(self._plan.tolerances.values())}
            self._insist(CreateQueue(_TIMED, settings), self._await_version)
        else:
            creation = CreateQueue(_LIMITED, self._plan.settings_of(_LIMITED))
            self._insist(creation, self._await_version)

    def is_idle(self) -> bool:
        return not self._is_busy

    def end_schedule(self) -> None:
        """Lets it catch up, removes it, and takes its messages, which the programs never see."""
        if (schedule := self._history.schedule) is not None:
            self._is_busy, schedule.until = True, self._world.now
            self._client.call(calls.Ask(ListSchedules), self._on_listed)

    def _on_listed(self, page: Any, error: BlizzardError | None) -> None:
        assert error is None, f"a question failed in a healed cluster: {error!r}"
        history = self._history
        is_behind = page["schedules"][0]["next_due"] - WALL_AT_START < history.schedule.until
        if is_behind and history.clock_steady_until == NEVER:
            question = calls.Ask(ListSchedules)
            self._world.after(_RETRY_SECONDS, self._client.call, question, self._on_listed)
        else:
            self._insist(Unschedule("s"), self._collect)

    def _await_version(self) -> None:
        if self._workload.stopping:
            self._is_busy = False
        elif not (self._client.supports(LIMITS) and self._client.supports(SCHEDULES)):
            self._world.after(_RETRY_SECONDS, self._await_version)
        elif every := self._plan.schedule_seconds:
            catch_up = self._random.choice([0, 1, 3, 100])

            def note() -> None:
                self._history.schedule = Scheduling(
                    every, catch_up, self._world.now, self._plan.calm
                )
                self._change_limits()

            schedule = Schedule("s", _TIMED, b"run", every=every, overlap=True, catch_up=catch_up)
            self._insist(SetSchedule(schedule), note)
        else:
            self._change_limits()

    def _change_limits(self) -> None:
        """The last change, once the programs stop, lifts them all."""
        if not self._plan.is_limited:
            self._is_busy = False
            return
        is_last, settings = self._workload.stopping, dict.fromkeys(_LIMITS)
        for name in () if is_last else self._random.sample(list(_LIMITS), 2):
            settings[name] = self._random.choice(_LIMITS[name])
        limits = Limits(_LIMITED, settings, self._world.now)
        self._history.limits.append(limits)

        def then() -> None:
            limits.end, self._is_busy = self._world.now, not is_last
            if not is_last:
                left = max(0, self._plan.seconds - self._world.now) + 0.001
                self._world.after(min(left, self._random.uniform(1, 6)), self._change_limits)

        self._insist(Configure(_LIMITED, settings), then)

    def _collect(self) -> None:
        def then(deliveries: list[calls.Delivery] | None, error: BlizzardError | None) -> None:
            assert error is None, f"a take failed in a healed cluster: {error!r}"
            if not deliveries:
                self._is_busy = False
                return
            places = []
            for lease, _, span, batch in deliveries:
                places += [(lease, span.position + index) for index in range(span.count)]
                for options in batch.options[span.offset :][: span.count]:
                    self._note_run(options.headers["due"], span.batch)
            self._client.call(calls.Acks(settlements=acks_for(places)), lambda *_: self._collect())

        self._client.call(calls.Take((_TIMED,), 200, 0.0), then)

    def _note_run(self, header: str, batch: int) -> None:
        due = datetime.fromisoformat(header).timestamp() - WALL_AT_START
        made = self._cluster.ranking_audit.gathered_at.get(batch, float("inf"))
        self._history.schedule.runs.append(ScheduledRun(due, made, batch))
        self._world.counts["scheduled runs"] += 1

    def _insist(self, command: Command, then: Callable[[], None]) -> None:
        def on_answer(_answer: object, error: BlizzardError | None) -> None:
            if error is None or isinstance(error, QueueConflict):
                then()
            elif isinstance(error, QueueNotFound) and self._workload.stopping:
                # No program ever created the queue.
                self._is_busy = False
            else:
                self._world.after(_RETRY_SECONDS, self._insist, command, then)

        self._client.call(calls.Write(command=command), on_answer)
