import asyncio
import os
import sys
import time
from dataclasses import dataclass
from functools import partial

import django
from django.db import OperationalError, connection, transaction
from django.dispatch import receiver

from probe.models import Note

if django.VERSION < (6,):
    import django_tasks as framework
    from django_tasks import exceptions, signals
else:
    from django import tasks as framework
    from django.tasks import exceptions, signals

__all__ = ["exceptions", "framework"]

task = partial(framework.task, queue_name="probe")


@dataclass(frozen=True)
class Refusal(Exception):
    """It refuses assignments, even to its traceback."""

    text: str


@receiver([signals.task_enqueued, signals.task_started, signals.task_finished])
def note_signal(sender, task_result, **_):
    if task_result.task.name != "tick":
        error = sys.exc_info()[0]
        text = f"{sender.__name__} {task_result.status} {error.__name__ if error else ''}"
        Note.objects.create(about=task_result.id, text=text.strip())


@receiver(signals.task_finished)
def broken_receiver(task_result, **_):
    if task_result.kwargs.get("breaks_a_receiver"):
        raise RuntimeError("the receiver's own fault")


@task()
def echo(*args, **kwargs):
    return args, kwargs


@task(takes_context=True)
def gated(context, gate, items):
    items.append("changed")
    while not os.path.exists(gate):
        time.sleep(0.01)
    return context.attempt, context.task_result.id, context.task_result.status


@task()
async def write(about, fails=False):
    await Note.objects.acreate(about=about, text="written")
    if fails:
        raise Refusal(about)
    return await Note.objects.filter(about=about).acount()


@task()
def refuse():
    raise Refusal("no")


@task()
def unsendable():
    return {1, 2}


@task(takes_context=True)
def flaky(context):
    if context.attempt == 1:
        raise OperationalError("not yet")
    return context.attempt


@task()
async def overrun():
    await asyncio.sleep(600)


@task()
def crash():
    os._exit(3)


@task()
def leave_a_transaction_open():
    transaction.set_autocommit(False)
    Note.objects.exists()


@task()
def is_in_autocommit():
    return connection.get_autocommit()


@task(takes_context=True)
def tick(context):
    Note.objects.get_or_create(about="tick", defaults={"text": context.task_result.id})
