"""Messages that outlive churn. The real actors run in the simulator, in virtual time."""

import itertools
import os
from collections.abc import Sequence
from random import Random

from bench.crowd import in_background
from bench.results import Results
from bench.system import BenchError
from blizzard.wire.commands import Abandon
from tests.harness.simulator.stage import QUEUE, Stage, staged

TOLERANCES = (0, 1, 2)
NODES = 6
BATCHES = 60
SECONDS = 60
DEAD_AFTER_SECONDS = 5.0  # The master's default.


def by_churn(results: Results, rates: Sequence[int]) -> None:
    runs = list(itertools.product(rates, TOLERANCES, range(int(results.settings["repeats"]))))
    jobs = min(os.cpu_count() or 1, len(runs))
    with in_background(jobs, lambda job: [surviving(*run) for run in runs[job::jobs]]) as outcomes:
        shares = outcomes()
    for number, (rate, tolerate, _) in enumerate(runs):
        results.add(rate, {f"tolerate {tolerate}": shares[number % jobs][number // jobs]})


def surviving(wipes_a_minute: int, tolerate: int, seed: int) -> float:
    """The percentage read back after random nodes were lost for good, each for an empty one."""
    random = Random(seed)  # Apart from the world's, so that each tolerance meets the same churn.
    times = sorted(random.uniform(0, SECONDS) for _ in range(wipes_a_minute * SECONDS // 60))
    with staged(seed, tolerate, nodes=NODES, dead_after=DEAD_AFTER_SECONDS) as stage:
        stage.fill(BATCHES - len(stage.sent))
        for before, moment in itertools.pairwise([0.0, *times]):
            stage.world.run_for(moment - before)
            stage.cluster.remove(random.choice(stage.cluster.nodes))
            stage.join()
        stage.world.run_for(2 * DEAD_AFTER_SECONDS)
        lost = _abandon(stage)
        received = stage.drain()
        if received != [body for at, body in enumerate(stage.sent) if at not in lost]:
            raise BenchError(f"seed {seed}: a message was neither delivered nor reported lost")
        return 100 * len(received) / len(stage.sent)


def _abandon(stage: Stage) -> set[int]:
    lost: set[int] = set()
    while stage.status()["unavailable"]:
        spans = stage.command(Abandon(QUEUE))["messages"]
        if not spans:
            raise BenchError("unavailable messages could not be abandoned")
        lost.update(at for _, start, count in spans for at in range(start, start + count))
    return lost
