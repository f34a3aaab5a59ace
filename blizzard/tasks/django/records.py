"""What is stored of a Django task's call, from which a `TaskResult` is rebuilt."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from django.conf import settings
from msgspec import Struct

from blizzard.tasks.django.framework import (
    InvalidTask,
    Task,
    TaskResult,
    TaskResultStatus,
    normalize_json,
)

if TYPE_CHECKING:
    AnyTask = Task[..., Any]
    AnyResult = TaskResult[Any]
else:
    AnyTask, AnyResult = Task, TaskResult  # Django's own are not generic.

# The cluster does not remember who held a message.
UNKNOWN_WORKER = "unknown"


class Order(Struct, frozen=True, omit_defaults=True):
    """The one argument of the call. A periodic call has none, and so has these defaults."""

    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    queue: str | None = None
    priority: int = 0
    run_after: float | None = None
    enqueued_at: float | None = None


class Outcome(Struct):
    """The call's result. It repeats the order, since the message is gone by then."""

    order: Order
    value: Any
    worker: str
    started_at: float
    finished_at: float


def as_json(value: Any) -> Any:
    """As Django's documentation has it: what a round trip through `json` gives."""
    return json.loads(json.dumps(normalize_json(value), allow_nan=False))


def as_time(seconds: float | None) -> datetime | None:
    zone = UTC if settings.USE_TZ else None
    return None if seconds is None else datetime.fromtimestamp(seconds, zone)


def as_ordered(task: AnyTask, alias: str, order: Order) -> AnyTask:
    """The task with the options that it was enqueued with."""
    queue, run_after = order.queue or task.queue_name, as_time(order.run_after)
    declared = task.queue_name, task.priority, task.run_after, task.backend
    if (queue, order.priority, run_after, alias) != declared:
        # Its queue may have left the settings since, and must still be able to drain.
        with suppress(InvalidTask):
            return task.using(
                priority=order.priority, queue_name=queue, run_after=run_after, backend=alias
            )
    return task


def new_result(task: AnyTask, alias: str, id: str, order: Order) -> AnyResult:
    return TaskResult(
        task=task,
        id=id,
        status=TaskResultStatus("READY"),
        enqueued_at=as_time(order.enqueued_at),
        started_at=None,
        last_attempted_at=None,
        finished_at=None,
        args=order.args,
        kwargs=order.kwargs,
        backend=alias,
        errors=[],
        worker_ids=[],
    )


def update(result: AnyResult, **fields: object) -> None:
    """It is frozen, and this is how Django's own backends change one."""
    for name, value in fields.items():
        object.__setattr__(result, name, value)


def set_attempts(result: AnyResult, count: int, worker: str | None, began: float | None) -> None:
    """`worker` and `began` are those of the last."""
    workers = [*[UNKNOWN_WORKER] * (count - 1), worker or UNKNOWN_WORKER] if count else []
    update(result, worker_ids=workers, started_at=as_time(began), last_attempted_at=as_time(began))
