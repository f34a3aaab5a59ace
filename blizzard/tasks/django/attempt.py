"""In a worker: one run of a Django task, with its signals and database connections."""

import inspect
import os
import re
import socket
import time
import traceback
from asyncio import CancelledError
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.db import close_old_connections, connections, reset_queries

from blizzard.tasks.django.framework import (
    TaskContext,
    TaskError,
    TaskResultStatus,
    signals,
    task_backends,
)
from blizzard.tasks.django.records import (
    AnyTask,
    Order,
    Outcome,
    as_json,
    as_ordered,
    as_time,
    new_result,
    set_attempts,
    update,
)
from blizzard.tasks.policy import Policy
from blizzard.tasks.running import current

T = TypeVar("T")

# All that a failed call keeps is its traceback, so the rest goes in a note on the exception.
_NOTE = "The attempt ran from {} to {} on the worker {}"
_TIME = r"(\d{4}-\d\d-\d\dT[\d:.]+\+00:00)"
NOTED = re.compile(_NOTE.format(_TIME, _TIME, r"(\S+)"))


def runner_of(task: AnyTask, alias: str, policy: Policy) -> Callable[..., Any]:
    """The function that a worker calls for the task."""

    def run(order: Order | None = None) -> Outcome:
        attempt = Attempt(task, alias, policy, order)
        try:
            attempt.begin()
            return attempt.succeed(task.func(*attempt.args, **attempt.kwargs))
        except BaseException as error:
            attempt.fail(error)
            raise
        finally:
            close_old_connections()

    async def run_async(order: Order | None = None) -> Outcome:
        attempt = Attempt(task, alias, policy, order)
        # As in an ASGI request, its synchronous parts have a thread, and so connections, to itself.
        async with ThreadSensitiveContext():
            try:
                await sync_to_async(attempt.begin)()
                value = await task.func(*attempt.args, **attempt.kwargs)
                return await sync_to_async(_then_close)(attempt.succeed, value)
            except BaseException as error:
                frames = error.__traceback__
                await sync_to_async(_then_close)(attempt.fail, error)
                error.with_traceback(frames)  # Without those of the way to the thread.
                raise

    return run_async if inspect.iscoroutinefunction(task.func) else run


def _then_close(step: Callable[[Any], T], argument: object) -> T:
    """Its thread is about to end, so the connections cannot be kept."""
    try:
        return step(argument)
    finally:
        connections.close_all()


class Attempt:
    def __init__(self, task: AnyTask, alias: str, policy: Policy, order: Order | None) -> None:
        call = current()
        if order is None:
            due = call.headers.get("due")
            at = datetime.fromisoformat(due).timestamp() if isinstance(due, str) else None
            order = Order(enqueued_at=at)
        self._order = order
        self._policy = policy
        self._sender = type(task_backends[alias])
        self._worker = f"{socket.gethostname()}:{os.getppid()}"
        self._began = time.time()
        self._result = result = new_result(as_ordered(task, alias, order), alias, call.id, order)
        update(result, status=TaskResultStatus.RUNNING)
        set_attempts(result, call.attempts, self._worker, self._began)
        # These are copies, so a task that changes its arguments leaves the stored ones alone.
        context = [TaskContext(task_result=result)] if task.takes_context else []
        self.args, self.kwargs = [*context, *result.args], result.kwargs

    def begin(self) -> None:
        reset_queries()
        close_old_connections()
        signals.task_started.send_robust(self._sender, task_result=self._result)

    def succeed(self, returned: object) -> Outcome:
        value, now = as_json(returned), time.time()
        update(self._result, _return_value=value)
        self._finish(TaskResultStatus.SUCCESSFUL, now)
        return Outcome(self._order, value, self._worker, self._began, now)

    def fail(self, error: BaseException) -> None:
        kind, result, policy = type(error), self._result, self._policy
        now = time.time()
        result.errors.append(
            TaskError(
                exception_class_path=f"{kind.__module__}.{kind.__qualname__}",
                traceback="".join(traceback.format_exception(error)),
            )
        )
        # A coroutine is cancelled at its timeout, which is always tried again.
        is_curable = isinstance(error, (policy.retry_on, CancelledError))
        if is_curable and result.attempts < policy.max_attempts:
            self._finish(TaskResultStatus.READY, None)
        else:
            self._finish(TaskResultStatus.FAILED, now)
        began, ended = (datetime.fromtimestamp(it, UTC).isoformat() for it in (self._began, now))
        # Not `add_note`, which a frozen dataclass refuses.
        note = _NOTE.format(began, ended, self._worker)
        vars(error)["__notes__"] = [*getattr(error, "__notes__", ()), note]

    def _finish(self, status: object, at: float | None) -> None:
        update(self._result, status=status, finished_at=as_time(at))
        # A receiver that raises is logged, and does not change how the task ended.
        signals.task_finished.send_robust(self._sender, task_result=self._result)
