from huey import RedisHuey

from bench.tasks import tally
from bench.tasks.apps import address

huey = RedisHuey("bench", url=address(), results=False)


def _noop(number: int) -> None:
    tally.count()


noop = huey.task()(_noop)


def submit(number: int) -> None:
    noop(number)
