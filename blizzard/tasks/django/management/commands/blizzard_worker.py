"""`manage.py blizzard_worker`."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError
from django.db import connections

from blizzard import BlizzardError
from blizzard.actors.runtime.system import require_unix
from blizzard.tasks.django.backend import Backend
from blizzard.tasks.django.framework import task_backends
from blizzard.tasks.django.loading import target_for
from blizzard.tasks.worker.pipes import Launch
from blizzard.wire.limits import WORKER_CONCURRENCY_MAX, WORKER_PROCESSES_MAX


class Command(BaseCommand):  # type: ignore[misc]
    help = "Run the project's tasks. SIGTERM or Ctrl-C lets the running ones finish."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("--backend", default="default", metavar="ALIAS", help="Its entry in TASKS.")
        add("--queue", action="append", help="Repeatable. Default: all of the backend's QUEUES.")
        add("--processes", type=_up_to(WORKER_PROCESSES_MAX), help="Default: one for each core.")
        add(
            "--concurrency",
            type=_up_to(WORKER_CONCURRENCY_MAX),
            default=1,
            help="Threads or coroutines in each process.",
        )
        add("--until-idle", action="store_true", help="End once no task is unfinished.")
        add("--quiet", action="store_true", help="Log no line for a task that succeeds.")

    def handle(self, *args: str, **options: Any) -> None:
        alias = options["backend"]
        backend = task_backends[alias] if alias in task_backends.settings else None
        if not isinstance(backend, Backend):
            raise CommandError(
                f"TASKS[{alias!r}] does not have the BACKEND 'blizzard.tasks.django.Backend'; "
                "set that, or name another entry with --backend"
            )
        if not (queues := options["queue"] or sorted(backend.queues)):
            raise CommandError(
                "QUEUES is empty, which allows any; name those to serve with --queue"
            )
        if not settings.SETTINGS_MODULE:
            raise CommandError("the worker's processes need a settings module; use --settings")
        connections.close_all()  # This process runs no task.
        launch = Launch(target_for(alias), options["concurrency"], None, None)
        try:
            require_unix("`blizzard_worker`")
            from blizzard.tasks.worker.serve import serve

            serve(launch, queues, options["processes"], options["until_idle"], options["quiet"])
        except BlizzardError as error:
            raise CommandError(error) from None


def _up_to(most: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if not 1 <= int(text) <= most:
            raise ArgumentTypeError(f"give a number from 1 to {most}")
        return int(text)

    return count
