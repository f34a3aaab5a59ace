"""`python -m bench.tasks.drive APP WORK COUNT`: submits in a new process, and prints a figure."""

import importlib
import statistics
import sys
import time
from types import ModuleType

_WARM_UP = 100


def submit(app: ModuleType, count: int) -> float:
    app.submit(0)  # It connects.
    began = time.perf_counter()
    for number in range(1, count):
        app.submit(number)
    return (count - 1) / (time.perf_counter() - began)


def submit_all(app: ModuleType, count: int) -> float:
    app.submit(0)
    began = time.perf_counter()
    app.submit_all(range(1, count))
    return (count - 1) / (time.perf_counter() - began)


def round_trip(app: ModuleType, count: int) -> float:
    samples = []
    for number in range(_WARM_UP + count):
        began = time.perf_counter()
        if app.round_trip(number) != number:
            sys.exit("a result was wrong")
        samples.append(time.perf_counter() - began)
    return 1000 * statistics.median(samples[_WARM_UP:])


def straggle(app: ModuleType, count: int) -> float:
    return float(app.straggle(count / 20, 0.1, count))


if __name__ == "__main__":
    work = {each.__name__: each for each in (submit, submit_all, round_trip, straggle)}[sys.argv[2]]
    print(work(importlib.import_module(sys.argv[1]), int(sys.argv[3])))
