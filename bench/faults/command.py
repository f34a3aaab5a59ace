"""`bin/bench faults`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from bench import report
from bench.faults import scattered, slow_node
from bench.options import DirectoryOption, RepeatsOption, SecondsOption


class Measure(StrEnum):
    SLOW_NODE = "slow-node"
    SCATTERED = "scattered"


def faults(
    only: Annotated[Measure | None, typer.Option(help="Run just this one.")] = None,
    seconds: SecondsOption = 4.0,
    settle: Annotated[
        float, typer.Option(min=0, help="Seconds that the cluster gets to notice the slow node.")
    ] = 6.0,
    messages: Annotated[int, typer.Option(min=1, help="Messages that are scattered.")] = 100_000,
    rate: Annotated[int, typer.Option(min=1, help="How many come due in a second.")] = 5000,
    batch: Annotated[int, typer.Option(min=1, max=10_000, help="The most in a dequeue.")] = 100,
    repeats: RepeatsOption = 1,
    directory: DirectoryOption = Path("."),
) -> None:
    """Time calls beside a slow node, and count the bytes that scattered reads cost."""
    if only is not Measure.SCATTERED:
        runs = [slow_node.latencies(directory, settle, seconds) for _ in range(repeats)]
        calls = list(next(iter(runs[0].values())))
        rows = [
            [moment, *(report.spread([run[moment][call] for run in runs]) for call in calls)]
            for moment in runs[0]
        ]
        print(
            f"One node of {slow_node.NODES} is stopped for 450 ms in every 455; "
            f"{report.machine()}.\nThe p95 in ms, over {seconds:g} s.\n"
        )
        print(report.markdown(["", *calls], rows), end="\n\n")
    if only is not Measure.SLOW_NODE:
        costs = [scattered.costs(directory, messages, rate, batch) for _ in range(repeats)]
        print(
            f"{messages:,} messages of {scattered.SIZE} bytes come due in random order, "
            f"{rate:,} a second.\nBytes for each byte delivered.\n"
        )
        cells = [report.spread([cost[name] for cost in costs]) for name in costs[0]]
        print(report.markdown(list(costs[0]), [cells]))
