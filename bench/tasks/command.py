"""`bin/bench tasks` and `bin/bench fan-in`."""

import random
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from bench import report
from bench.options import DirectoryOption, RepeatsOption
from bench.parts import run_parts
from bench.system import BenchError
from bench.systems.redis_streams import version as redis_version
from bench.tasks import fan_in as killing
from bench.tasks.systems import BLIZZARD, CELERY, DRAMATIQ, HUEY, System, blizzard_workers, session
from blizzard import LocalCluster

SYSTEMS = (BLIZZARD, CELERY, DRAMATIQ, HUEY)
SUBMIT = "submits /s, one at a time"
MAP = "submits /s, by map"
DRAIN = "no-op tasks /s, submitted one at a time"
DRAIN_MAP = "no-op tasks /s, submitted by map"
ROUND_TRIP = "submit and result: median ms"
STRAGGLER = "short tasks behind a long one: times the ideal"

Figures = dict[str, float]


def _singly(system: System, directory: Path, scale: float) -> Figures:
    count = max(20, round(10_000 * scale))
    with session(system, directory) as up:
        return {SUBMIT: up.drive("submit", count), DRAIN: up.drain(system.workers[0], count)}


def _by_map(system: System, directory: Path, scale: float) -> Figures:
    count = max(20, round(100_000 * scale))
    with session(system, directory) as up:
        return {MAP: up.drive("submit_all", count), DRAIN_MAP: up.drain(system.workers[0], count)}


def _round_trip(system: System, directory: Path, scale: float) -> Figures:
    with session(system, directory) as up, up.working(system.workers[0]):
        return {ROUND_TRIP: up.drive("round_trip", max(20, round(1000 * scale)))}


def _straggler(system: System, directory: Path, scale: float) -> Figures:
    # The long task takes half as long as the short ones together, so it alone is the ideal.
    count = max(4, round(200 * scale))
    with session(system, directory) as up, up.working(blizzard_workers(4)):
        return {STRAGGLER: up.drive("straggle", count) / (count / 20)}


_PARTS: dict[str, tuple[Callable[[System, Path, float], Figures], tuple[System, ...]]] = {
    "singly": (_singly, SYSTEMS),
    "map": (_by_map, (BLIZZARD,)),
    "round-trip": (_round_trip, (BLIZZARD, CELERY)),
    "straggler": (_straggler, (BLIZZARD,)),
}


def tasks(
    only: Annotated[
        list[str] | None, typer.Option(help=f"Repeatable: {', '.join(_PARTS)}.")
    ] = None,
    scale: Annotated[
        float, typer.Option(min=0.001, help="Multiplies every size; 1 is the documented run.")
    ] = 1,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Only try each way to run each system's workers.")
    ] = False,
    repeats: RepeatsOption = 3,
    directory: DirectoryOption = Path("."),
) -> None:
    """Time tasks on Blizzard, and on Celery, Dramatiq and Huey over a Redis that syncs."""
    if sweep:
        return _sweep(directory, max(20, round(10_000 * scale)))
    if not set(only or ()) <= set(_PARTS):
        raise BenchError(f"--only takes one of {', '.join(_PARTS)}")
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for repeat in range(repeats):
        for measure, systems in (_PARTS[name] for name in only or _PARTS):
            for system in reversed(systems) if repeat % 2 else systems:
                for name, value in measure(system, directory, scale).items():
                    samples[name][system.name].append(value)
                    print(f"{system.name}, {name}: {report.number(value)}", file=sys.stderr)
    names = [system.name for system in SYSTEMS]
    rows = [
        [work, *(report.spread(by_system[name]) if name in by_system else "" for name in names)]
        for work, by_system in samples.items()
    ]
    print(
        f"The median of {repeats} repeats (least to most); {report.machine()}, {redis_version()}."
    )
    print(f"\n{report.markdown(['work', *names], rows)}\n")
    print(report.markdown(["Blizzard's speed", "measured"], _ratios(samples)))


def _ratios(samples: dict[str, dict[str, list[float]]]) -> list[list[str]]:
    """The peers have no call that submits many, so `map` is set against their one at a time."""
    rows = []
    for ours, theirs, peers in (
        (DRAIN_MAP, DRAIN, (CELERY, DRAMATIQ)),
        (DRAIN, DRAIN, (CELERY, DRAMATIQ)),
        (ROUND_TRIP, ROUND_TRIP, (CELERY,)),
        (SUBMIT, SUBMIT, (CELERY,)),
        (MAP, SUBMIT, (CELERY, DRAMATIQ, HUEY)),
    ):
        if ours in samples and theirs in samples:
            best, name = max((median(samples[theirs][each.name]), each.name) for each in peers)
            ratio = median(samples[ours][BLIZZARD.name]) / best
            speed = 1 / ratio if ours == ROUND_TRIP else ratio
            rows.append([f"{ours}, against {name}", f"{report.number(speed)}x"])
    return rows


def _sweep(directory: Path, count: int) -> None:
    rows = []
    for system in SYSTEMS:
        for workers in system.workers:
            with session(system, directory) as up:
                up.drive("submit", count)
                rows.append([str(workers), report.number(up.drain(workers, count))])
    print(report.markdown(["workers", DRAIN], rows))


def fan_in(
    calls: Annotated[int, typer.Option(min=100, max=10_000, help="Calls to sum.")] = 10_000,
    rounds: Annotated[int, typer.Option(min=1, help="How often each victim is killed.")] = 3,
    seed: Annotated[int | None, typer.Option(help="Decides the order of the kills.")] = None,
    directory: DirectoryOption = Path("."),
) -> None:
    """Sum many calls' results while workers, nodes and the master are killed."""
    seed = random.randrange(1000) if seed is None else seed
    with (
        tempfile.TemporaryDirectory(prefix="blizzard-bench-", dir=directory) as data,
        LocalCluster(data) as cluster,
    ):
        figures = killing.run(cluster, calls, 0.005, rounds, seed)
    run_parts("work", {"": (f"a fan-in over {calls:,} calls, seed {seed}", lambda: figures)}, "")
    if figures["the answer's error"]:
        raise BenchError("the answer was wrong")
