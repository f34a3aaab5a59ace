"""How a worker's processes find a project's tasks: as `MODULE:APP`, where this is the module."""

import sys
from contextlib import suppress

import django
from django.apps import apps
from django.conf import settings
from django.utils.module_loading import autodiscover_modules

from blizzard.tasks.django.framework import InvalidTask, Task, task_backends
from blizzard.tasks.django.project import Project


def target_for(alias: str) -> str:
    """It names the settings too, since a project's schedules are known by it."""
    return f"{__name__}:{settings.SETTINGS_MODULE}/{alias}"


def __getattr__(name: str) -> Project:
    _, slash, alias = name.partition("/")
    if not slash:
        raise AttributeError(name)
    if not apps.ready:
        django.setup()
    # Now, so that a fault in one stops the worker, and no task's timeout pays for the import.
    autodiscover_modules("tasks")
    project: Project = task_backends[alias]._project
    project.check()
    # So that the worker's first line lists them. Any other is found when it is called for.
    for app in apps.get_app_configs():
        for task in list(getattr(sys.modules.get(f"{app.name}.tasks"), "__dict__", {}).values()):
            if issubclass(type(task), Task) and task.backend == alias:
                with suppress(InvalidTask):
                    project.definition_of(task.module_path)
    return project
