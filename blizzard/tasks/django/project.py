"""One entry of the `TASKS` setting, as an `App` whose tasks are those of the Django project."""

from collections.abc import Mapping
from typing import Any

from django.apps import apps
from django.conf import settings
from django.utils.module_loading import import_string

from blizzard import InvalidArgument
from blizzard.actors.client.api.schedules import as_schedule
from blizzard.tasks.app import App
from blizzard.tasks.conversion import signature_of
from blizzard.tasks.definition import Definition, Period
from blizzard.tasks.django.attempt import runner_of
from blizzard.tasks.django.framework import InvalidTask, Task
from blizzard.tasks.django.records import AnyTask
from blizzard.tasks.policy import Policy, as_policy

# Django's tasks expect no retry after an exception. The attempts are for deaths and timeouts.
_POLICY: dict[str, Any] = {"max_attempts": 3, "backoff": (1, 300), "timeout": None, "retry_on": ()}
_PERIOD = ("cron", "every", "timezone")
_OPTIONS = ("address", "key_file", "client_timeout", "queues", "tasks", *_POLICY)


class Project(App):
    def __init__(self, alias: str, options: Mapping[str, Any]) -> None:
        _check_keys("OPTIONS", options, _OPTIONS)
        super().__init__(
            options.get("address"), options.get("client_timeout", 30), options.get("key_file")
        )
        self.alias = alias
        self.options = options
        self._tasks: dict[str, AnyTask] = {}
        self._listed = _as_dict('"tasks"', options.get("tasks", {}))
        for path, own in self._listed.items():
            _check_keys(f"the entry of {path}", own, (*_POLICY, *_PERIOD))
        for name, queue_settings in _as_dict('"queues"', options.get("queues", {})).items():
            self.queue(name, **_as_dict(f"the entry of the queue {name}", queue_settings))

    def check(self) -> None:
        """Raises `InvalidArgument` or `InvalidTask` for options that cannot work."""
        _ = self.client
        self._policy_of({})
        for path in self._listed:
            self.definition_of(path)

    def task_at(self, path: str) -> AnyTask:
        """Raises `InvalidTask` if a worker could not find it."""
        if (task := self._tasks.get(path)) is not None:
            return task
        if not self._may_import(path):
            raise InvalidTask(
                f"{path!r:.300} is in no installed app, so a worker will not import it; move it "
                'into one, or list it under "tasks" in the backend\'s OPTIONS'
            )
        try:
            found = import_string(path)
        except ImportError as error:
            raise InvalidTask(f"the task {path!r:.300} cannot be imported: {error}") from error
        if not isinstance(found, Task) or found.module_path != path:
            raise InvalidTask(f"{path!r:.300} is not a task; put @task above its def")
        self._tasks[path] = found
        return found

    def definition_of(self, path: str) -> Definition:
        if (definition := self._definitions.get(path)) is None:
            task, own = self.task_at(path), self._listed.get(path, {})
            policy, period = self._policy_of(own), None
            if "cron" in own or "every" in own:
                zone = own.get("timezone", settings.TIME_ZONE if "cron" in own else None) or "UTC"
                period = Period(own.get("cron"), own.get("every"), zone)
                _check_periodic(task, period)
            runner = runner_of(task, self.alias, policy)
            definition = Definition(path, runner, task.queue_name, policy, period)
            self._definitions[path] = definition
        return definition

    def _find(self, name: str) -> Definition:
        return self.definition_of(name)

    def _may_import(self, path: str) -> bool:
        """The name comes from a message, and to import a module is to run it."""
        packages = [each.name for each in apps.get_app_configs()]
        packages.append((settings.SETTINGS_MODULE or "").partition(".")[0])
        is_inside = any(path.startswith(f"{each}.") for each in packages if each)
        return path in self._listed or (is_inside and "__main__" not in path.split("."))

    def _policy_of(self, own: Mapping[str, Any]) -> Policy:
        chosen = {name: own.get(name, self.options.get(name, it)) for name, it in _POLICY.items()}
        kinds = chosen["retry_on"]
        kinds = kinds if isinstance(kinds, list | tuple) else [kinds]
        try:
            # Settings cannot import what needs Django to be set up, so they may name it.
            chosen["retry_on"] = tuple(import_string(it) if type(it) is str else it for it in kinds)
        except ImportError as error:
            raise InvalidArgument(f"retry_on names a class that is not there: {error}") from None
        return as_policy(**chosen)


def _check_periodic(task: AnyTask, period: Period) -> None:
    as_schedule("any", task.queue_name, b"", period.cron, period.every, period.timezone, False, 1)
    try:
        signature_of(task.func).bind(*[None] * task.takes_context)
    except TypeError as error:
        raise InvalidArgument(
            f"{task.module_path} is periodic, so it is called with no arguments ({error}); "
            "give each a default"
        ) from None


def _as_dict(what: str, value: object) -> Mapping[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise InvalidArgument(f"{what} is a dict with names as its keys, not {value!r:.80}")
    return value


def _check_keys(what: str, value: object, known: tuple[str, ...]) -> None:
    if unknown := [key for key in _as_dict(what, value) if key not in known]:
        raise InvalidArgument(f"{what} cannot have {unknown[0]!r}; it takes {', '.join(known)}")
