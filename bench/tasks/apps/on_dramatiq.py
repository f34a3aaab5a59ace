import dramatiq
from dramatiq.brokers.redis import RedisBroker

from bench.tasks import tally
from bench.tasks.apps import address

dramatiq.set_broker(RedisBroker(url=address(), middleware=[]))


def _noop(number: int) -> None:
    tally.count()


noop = dramatiq.actor(_noop)


def submit(number: int) -> None:
    noop.send(number)
