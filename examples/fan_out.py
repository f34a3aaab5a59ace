"""Counts primes in several processes. One of them crashes, yet each part is counted once."""

import math
import os
import subprocess
import sys
from pathlib import Path

from blizzard import LocalCluster
from blizzard.tasks import App, current

LIMIT = 100_000
PART_SIZE = 5_000
FATAL_PART = 35_000

app = App()


def is_prime(number: int) -> bool:
    return number > 1 and all(number % each for each in range(2, math.isqrt(number) + 1))


@app.task(backoff=(0, 0))
def count_primes(start: int) -> int:
    if start == FATAL_PART and current().attempts == 1:
        print(f"a worker crashes while it holds part {start}")
        os._exit(1)
    return sum(map(is_prime, range(start, start + PART_SIZE)))


@app.task
def summarise(counts: list[int]) -> str:
    return f"{len(counts)} parts found {sum(counts)} primes below {LIMIT}"


def main() -> None:
    parts = count_primes.map(range(0, LIMIT, PART_SIZE))
    summary = summarise.submit(parts)  # It waits for the parts, and gets their results.

    # Workers usually run elsewhere, and for good: `blizzard worker fan_out:app`.
    worker = [sys.executable, "-m", "blizzard", "worker", "fan_out:app", "--until-idle"]
    subprocess.run(worker, cwd=Path(__file__).parent, stderr=subprocess.DEVNULL, check=True)
    print(summary.result())


if __name__ == "__main__":
    with LocalCluster() as cluster, app:
        os.environ["BLIZZARD_MASTER"] = cluster.address
        main()
