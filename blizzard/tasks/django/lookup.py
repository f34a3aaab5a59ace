"""A `TaskResult` from its id alone."""

import builtins
from datetime import datetime

import blizzard
from blizzard import InvalidArgument, MessageFailed, MessageNotFound, Tracking
from blizzard.tasks import formats
from blizzard.tasks.django.attempt import NOTED
from blizzard.tasks.django.framework import (
    InvalidTask,
    TaskError,
    TaskResultDoesNotExist,
    TaskResultStatus,
)
from blizzard.tasks.django.project import Project
from blizzard.tasks.django.records import (
    AnyResult,
    Order,
    Outcome,
    as_ordered,
    as_time,
    new_result,
    set_attempts,
    update,
)
from blizzard.tasks.failures import TaskFailed

_ABSENCES = (MessageNotFound, MessageFailed, InvalidArgument, InvalidTask, formats.FormatError)


def look_up(project: Project, id: str) -> AnyResult:
    try:
        tracking = project.client.track(id)
        if tracking.state in ("expired", "cancelled"):
            raise MessageFailed(id, tracking.state, None)
        if tracking.state != "done":
            try:
                return _unfinished_or_dead(project, tracking)
            except MessageNotFound:
                tracking = project.client.track(id)  # It has ended since.
        return _done(project, tracking)
    except _ABSENCES as error:
        raise TaskResultDoesNotExist(f"there is no result {id!r:.80}: {error}") from None


def _done(project: Project, tracking: Tracking) -> AnyResult:
    stored = formats.read_result(project.client.result(tracking.id) or b"")
    if not stored.task:
        raise InvalidTask("it is not a Django task's")
    outcome: Outcome = project.definition_of(stored.task).conversion.value(stored)
    result = _rebuilt(project, stored.task, outcome.order, tracking)
    set_attempts(result, tracking.attempts, outcome.worker, outcome.started_at)
    update(result, status=TaskResultStatus.SUCCESSFUL, finished_at=as_time(outcome.finished_at))
    update(result, _return_value=outcome.value)
    return result


def _unfinished_or_dead(project: Project, tracking: Tracking) -> AnyResult:
    request = formats.read_request(project.client.read(tracking.id).body)
    [order], _ = project.definition_of(request.task).conversion.arguments(request.args)
    result = _rebuilt(project, request.task, order or Order(), tracking)
    if tracking.state == "leased":
        update(result, status=TaskResultStatus.RUNNING)
        set_attempts(result, tracking.attempts, tracking.holder, tracking.leased_at)
        return result
    worker = began = ended = None
    if notes := NOTED.findall(tracking.error or ""):
        *times, worker = notes[-1]
        began, ended = (datetime.fromisoformat(each).timestamp() for each in times)
    set_attempts(result, tracking.attempts, worker, began)
    if tracking.state == "dead":
        update(result, status=TaskResultStatus.FAILED, finished_at=as_time(ended))
    return result


def _rebuilt(project: Project, path: str, order: Order, tracking: Tracking) -> AnyResult:
    task = as_ordered(project.task_at(path), project.alias, order)
    result = new_result(task, project.alias, tracking.id, order)
    update(result, enqueued_at=result.enqueued_at or as_time(tracking.enqueued_at))
    if tracking.error or tracking.state == "dead":
        failure = TaskFailed(tracking.id, "dead", tracking.error or "")
        text = failure.traceback or tracking.error or ""
        result.errors.append(TaskError(exception_class_path=_path_of(failure.name), traceback=text))
    return result


def _path_of(name: str) -> str:
    """One that can be imported, even where there was no exception, as when a process died."""
    if "." in name:
        return name
    home = next((each for each in (builtins, blizzard) if hasattr(each, name)), None)
    return "blizzard.tasks.TaskFailed" if home is None else f"{home.__name__}.{name}"
