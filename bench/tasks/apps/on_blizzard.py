import time

from bench.tasks import tally
from bench.tasks.apps import address
from blizzard.tasks import App

app = App(address(), key_file="")


@app.task
def noop(number: int) -> None:
    tally.count()


@app.task
def echo(number: int) -> int:
    return number


@app.task
def sleep(seconds: float) -> None:
    time.sleep(seconds)


def submit(number: int) -> None:
    noop.submit(number)


def submit_all(numbers: range) -> None:
    noop.map(numbers)


def round_trip(number: int) -> int:
    return echo.submit(number).result(60)


def straggle(long: float, short: float, count: int) -> float:
    """Seconds until all have ended, on workers that have just been running very short tasks."""
    app.gather(echo.map(range(5000)), 60)
    began = time.monotonic()
    app.gather(sleep.map([long, *[short] * count]), 600)
    return time.monotonic() - began
