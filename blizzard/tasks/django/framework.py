"""The project's task framework: `django.tasks`, or its backport, `django_tasks`."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

if TYPE_CHECKING or (
    django.VERSION < (6,)
    or (find_spec("django_tasks") and "django_tasks" in settings.INSTALLED_APPS)
):
    try:
        from django_tasks import signals, task_backends
        from django_tasks.backends.base import BaseTaskBackend
        from django_tasks.base import Task, TaskContext, TaskError, TaskResult, TaskResultStatus
        from django_tasks.exceptions import InvalidTaskError as InvalidTask
        from django_tasks.exceptions import TaskResultDoesNotExist
        from django_tasks.utils import normalize_json

        _ = TaskResultStatus.SUCCESSFUL  # Earlier releases have another name for it.
    except (ImportError, AttributeError) as error:
        raise ImproperlyConfigured(
            "Blizzard's backend needs Django 6, or the backport: pip install 'django-tasks>=0.12'"
        ) from error
else:
    from django.tasks import signals, task_backends
    from django.tasks.backends.base import BaseTaskBackend
    from django.tasks.base import Task, TaskContext, TaskError, TaskResult, TaskResultStatus
    from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist
    from django.utils.json import normalize_json

__all__ = [
    "BaseTaskBackend",
    "InvalidTask",
    "Task",
    "TaskContext",
    "TaskError",
    "TaskResult",
    "TaskResultDoesNotExist",
    "TaskResultStatus",
    "normalize_json",
    "signals",
    "task_backends",
]
