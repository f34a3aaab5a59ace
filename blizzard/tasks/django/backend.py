"""What Django calls to enqueue a task and to get its result."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from asgiref.sync import sync_to_async
from django.core import checks
from django.core.exceptions import ImproperlyConfigured

from blizzard import Client, InvalidArgument
from blizzard.tasks.django.framework import BaseTaskBackend, InvalidTask, signals
from blizzard.tasks.django.lookup import look_up
from blizzard.tasks.django.project import Project
from blizzard.tasks.django.records import AnyResult, AnyTask, Order, as_json, new_result
from blizzard.tasks.task import Submitter
from blizzard.wire.settings import check_queue_name

# Django makes a backend for each thread and each ASGI request, and they share a connection.
_projects: dict[str, Project] = {}


class Backend(BaseTaskBackend):
    """Keeps the tasks and their results in a Blizzard cluster."""

    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    @property
    def client(self) -> Client:
        """The client that it uses. A result's id is its message's, for `cancel` or `finished`."""
        return self._project.client

    def enqueue(self, task: AnyTask, args: Sequence[Any], kwargs: Mapping[str, Any]) -> AnyResult:
        submitter, order = self._prepare(task, args, kwargs)
        result = new_result(task, self.alias, submitter.submit(order).id, order)
        signals.task_enqueued.send(type(self), task_result=result)
        return result

    async def aenqueue(
        self, task: AnyTask, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> AnyResult:
        """Django's own would wait on one thread, where calls that overlap could share a sync."""
        submitter, order = self._prepare(task, args, kwargs)
        result = new_result(task, self.alias, (await submitter.asubmit(order)).id, order)
        await sync_to_async(signals.task_enqueued.send)(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> AnyResult:
        return look_up(self._project, result_id)

    def check(self, **kwargs: Any) -> Iterator[checks.CheckMessage]:
        """It does not connect, so `manage.py` works with no cluster."""
        try:
            for name in self.queues:
                check_queue_name(name)
            Project(self.alias, self.options).check()
        except (InvalidArgument, InvalidTask) as error:
            yield checks.Error(self._fault(error), id="blizzard.E001")

    @property
    def _project(self) -> Project:
        project = _projects.get(self.alias)
        # A test may have overridden the settings.
        if project is None or project.options != self.options:
            try:
                project = _projects[self.alias] = Project(self.alias, self.options)
            except InvalidArgument as error:
                raise ImproperlyConfigured(self._fault(error)) from None
        return project

    def _fault(self, error: Exception) -> str:
        return f"TASKS[{self.alias!r}]: {error}"

    def _prepare(
        self, task: AnyTask, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Submitter[[Order], object], Order]:
        self.validate_task(task)
        project, now, priority = self._project, time.time(), int(task.priority)
        run_after = None if task.run_after is None else task.run_after.timestamp()
        args, kwargs = as_json([args, kwargs])
        order = Order(list(args), dict(kwargs), task.queue_name, priority, run_after, now)
        options: dict[str, float] = {"priority": priority} if priority else {}
        if run_after is not None and run_after > now:
            options["delay"] = run_after - now
        definition = project.definition_of(task.module_path)
        return Submitter(project._results, definition, task.queue_name, options), order
