"""An administrator who pauses, purges and deletes queues, and moves messages between them."""

from collections.abc import Callable
from typing import Any

from blizzard.actors.client.core.calls import Write
from blizzard.wire.commands import (
    Command,
    Configure,
    CreateQueue,
    DeleteQueue,
    Pause,
    Purge,
    StartMove,
    StopMove,
)
from blizzard.wire.errors import BlizzardError, QueueConflict, QueueNotFound
from blizzard.wire.settings import DEAD_SUFFIX
from tests.harness.simulator.client import SimClient
from tests.harness.simulator.workload import PATIENT_SECONDS, Workload


class Administrator:
    """It alone creates the doomed queue, so that no late call can make that a second time."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._world = workload.cluster.world
        self._random = workload.cluster.world.random
        self._plan = workload.cluster.plan
        self._client = SimClient(
            workload.cluster, workload.history, "administrator", PATIENT_SECONDS
        )

    def start(self) -> None:
        plan = self._plan
        if plan.doomed:
            self._create(list(plan.tolerances))
        for chore in self._random.choices([self._pause, self._purge, self._move], k=plan.chores):
            self._world.after(self._random.uniform(0, plan.seconds), self._unless_stopping, chore)

    def is_idle(self) -> bool:
        return not self._client.unfinished

    def lift_limits(self) -> None:
        """So that the queues can be drained, however long that takes."""
        self._workload.history.limits_until = self._world.now
        for queue in self._workload.queues:
            self._insist(Configure(queue, {"max_hold": None, "retention": None}))
            self._insist(Pause(queue, False))

    def _unless_stopping(self, chore: Callable[..., None], *arguments: object) -> None:
        if not self._workload.stopping:
            chore(*arguments)

    def _insist(self, command: Command, then: Callable[[], None] = lambda: None) -> None:
        def on_answer(_answer: object, error: BlizzardError | None) -> None:
            if error is None or isinstance(error, QueueConflict):
                then()
            else:
                self._insist(command, then)

        self._client.call(Write(command=command), on_answer)

    def _create(self, names: list[str]) -> None:
        if names:
            command = CreateQueue(names[0], self._plan.settings_of(names[0]))
            self._insist(command, lambda: self._create(names[1:]))
        else:
            self._workload.queues.append(self._plan.doomed)
            lifetime = self._random.uniform(0.3, 0.9) * self._plan.seconds
            self._world.after(lifetime, self._unless_stopping, self._delete)

    def _delete(self) -> None:
        def then(_answer: object, error: BlizzardError | None) -> None:
            if error is None or isinstance(error, QueueNotFound):
                self._workload.queues.remove(self._plan.doomed)
            else:
                self._delete()

        self._client.order("delete", DeleteQueue(self._plan.doomed), then)

    def _some_queue(self) -> str:
        return self._random.choice(self._workload.queues)

    def _pause(self) -> None:
        queue = self._some_queue()
        self._client.order("pause", Pause(queue, True))
        length, resume = self._world.spread(0.05, 2.0), Pause(queue, False)
        self._world.after(length, self._unless_stopping, self._client.order, "resume", resume)

    def _purge(self) -> None:
        queue = self._some_queue() + DEAD_SUFFIX * self._world.chance(0.2)
        self._client.order("purge", Purge(queue))

    def _move(self) -> None:
        """Nothing goes to the doomed queue but its own messages, so no others vanish with it."""
        source = self._some_queue() + DEAD_SUFFIX * self._world.chance(0.5)
        targets = [
            each for each in self._workload.queues if each not in (source, self._plan.doomed)
        ]
        target, rate = self._random.choice(["", *targets, *targets]), self._random.choice([0, 20])

        def then(move: Any, error: BlizzardError | None) -> None:
            if error is None and self._world.chance(0.2):
                delay, stop = self._world.spread(0.1, 1.5), StopMove(source, move)
                self._world.after(delay, self._unless_stopping, self._client.order, "stop", stop)

        self._client.order("move", StartMove(source, target, rate), then)
