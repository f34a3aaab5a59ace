from functools import cache
from typing import Any

from celery import Celery

from bench.tasks import tally
from bench.tasks.apps import address

app = Celery("bench", broker=address(), backend=address())
app.conf.update(task_acks_late=True, worker_disable_rate_limits=True)


def _noop(number: int) -> None:
    tally.count()


def _echo(number: int) -> int:
    return number


noop = app.task(_noop, ignore_result=True)
echo = app.task(_echo)


@cache
def _producer() -> Any:
    return app.producer_pool.acquire(block=True)


def submit(number: int) -> None:
    noop.apply_async((number,), producer=_producer())


def round_trip(number: int) -> int:
    return int(echo.apply_async((number,), producer=_producer()).get(60))
