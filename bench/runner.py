"""Runs a workload on each system in turn, so that a noisy minute falls on all of them."""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from bench.system import Connection, System

Samples = dict[str, list[float]]
"""Every repeat's result, by the name of the measure."""


def alternate(
    systems: Sequence[System],
    workload: Callable[[Connection], dict[str, float]],
    repeats: int,
    directory: Path,
) -> dict[System, Samples]:
    """Each repeat gets new servers and an empty directory."""
    results: dict[System, Samples] = {system: defaultdict(list) for system in systems}
    for repeat in range(repeats):
        for system in reversed(systems) if repeat % 2 else systems:
            with (
                tempfile.TemporaryDirectory(prefix="blizzard-bench-", dir=directory) as data,
                system.start(Path(data)) as connect,
                connect("bench") as connection,
            ):
                rates = workload(connection)
            for measure, rate in rates.items():
                results[system][measure].append(rate)
            summary = ", ".join(f"{measure} {rate:,.0f}/s" for measure, rate in rates.items())
            print(f"{repeat + 1}/{repeats} {system.name}: {summary}", file=sys.stderr)
    return results
