"""A sum over many calls, which must be exact though workers, a node and the master are killed."""

import os
import random
import signal
import subprocess
import sys
import time

from blizzard import LocalCluster
from blizzard.children import environment_with_this_package
from blizzard.tasks import App

app = App(key_file="")
VICTIMS = ("a worker", "a worker's process", "a node", "the master")
_PATIENCE_SECONDS = 120


@app.task(max_attempts=10, backoff=(0.1, 1))
def square(number: int, seconds: float) -> int:
    time.sleep(seconds)
    return number * number


@app.task(max_attempts=10, backoff=(0.1, 1))
def weighted_sum(squares: list[int]) -> int:
    """Weighted, so that results in the wrong places would show."""
    return sum(place * each for place, each in enumerate(squares, start=1))


def run(
    cluster: LocalCluster, calls: int, seconds: float, rounds: int, seed: int
) -> dict[str, float]:
    """Each kind of victim is killed `rounds` times, at even steps of the work."""
    chance, began = random.Random(seed), time.monotonic()
    victims = [each for _ in range(rounds) for each in chance.sample(VICTIMS, len(VICTIMS))]
    app._link.address = cluster.address
    workers = [_start_worker(cluster) for _ in range(2)]
    try:
        parts = square.map(range(calls), [seconds] * calls)
        total, queue = weighted_sum.submit(parts), app.client.queue("default")
        kills_in_time = 0
        for step, victim in enumerate(victims, start=1):
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while (done := queue.stats()["done"]) < step * calls // (len(victims) + 2):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"the work stopped after {done} calls")
                time.sleep(0.01)
            kills_in_time += done < calls
            _kill(victim, cluster, workers, chance)
        answer = total.result(_PATIENCE_SECONDS)
        elapsed = time.monotonic() - began
        repeated = sum(part.track().attempts > 1 for part in parts)
    finally:
        app.close()
        for worker in workers:
            worker.kill()
            worker.wait()
    return {
        "the answer's error": answer - sum((number + 1) * number**2 for number in range(calls)),
        "kills before the work had ended": kills_in_time,
        "calls that were handed out again": repeated,
        "seconds": elapsed,
    }


def _kill(
    victim: str,
    cluster: LocalCluster,
    workers: list[subprocess.Popen[bytes]],
    chance: random.Random,
) -> None:
    if victim == "a worker":
        # The oldest, which is at work by now.
        (worker := workers.pop(0)).kill()
        worker.wait()
        workers.append(_start_worker(cluster))
    elif victim == "a worker's process":
        while not (children := _children_of(workers[0].pid)):
            time.sleep(0.01)
        os.kill(chance.choice(children), signal.SIGKILL)
    else:
        processes = cluster._processes
        name = "master" if victim == "the master" else chance.choice(processes.names[1:])
        processes.kill(name)
        processes.start(name)


def _start_worker(cluster: LocalCluster) -> subprocess.Popen[bytes]:
    flags = ["--master", cluster.address, "--processes", "2", "--quiet"]
    with (cluster._processes.directory / "workers.log").open("ab") as log:
        return subprocess.Popen(
            [sys.executable, "-m", "blizzard", "worker", f"{__name__}:app", *flags],
            env=environment_with_this_package(),
            stderr=log,
        )


def _children_of(pid: int) -> list[int]:
    found = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True)
    return [int(each) for each in found.stdout.split()]
