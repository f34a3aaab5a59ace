"""`bin/bench scale`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from bench import figures, timed
from bench.figures import Figure
from bench.options import PLOTS, DirectoryOption, OutOption, RepeatsOption, SecondsOption
from bench.results import Results
from bench.scale import backlog, clients
from bench.system import BenchError

_MILLION = 1_000_000


def scale(
    waiting: Annotated[int, typer.Option(min=1, help="The batched backlog.")] = 10 * _MILLION,
    singles: Annotated[int, typer.Option(min=4, help="Messages of one batch each.")] = 200_000,
    connected: Annotated[int, typer.Option("--clients", min=2, help="Clients at once.")] = 1000,
    only: Annotated[str, typer.Option(help="Only backlog, singles, clients or idle.")] = "",
    seconds: SecondsOption = 1.5,
    repeats: RepeatsOption = 3,
    directory: DirectoryOption = Path("."),
    out: OutOption = PLOTS,
) -> None:
    """Measure huge backlogs, a thousand clients, and an idle cluster."""
    sizes = {"waiting": waiting, "singles": singles, "clients": connected}
    results = Results("scale", {**sizes, "seconds": seconds, "repeats": repeats})
    parts: dict[str, Callable[[], None]] = {
        "idle": lambda: clients.idle(results, directory, seconds, repeats),
        "clients": lambda: clients.many(results, directory, connected, seconds),
        "singles": lambda: backlog.one_at_a_time(results, directory, singles),
        "backlog": lambda: backlog.batched(results, directory, waiting, seconds, repeats),
    }
    if only and only not in parts:
        raise BenchError(f"--only takes one of: {', '.join(parts)}")
    for name in [only] if only else parts:
        parts[name]()
        results.save(out)
    print(
        f"Three synced copies of {timed.SIZE}-byte messages; {results.machine}. Memory is "
        f"resident memory.\nWhere there is a range: the median of {repeats} repeats "
        "(least to most).\n"
    )
    print(results.table("work"), end="\n\n")
    if backlog.GROWTH in results.samples:
        print(
            f"The {singles:,} single messages are each a batch of their own, on a real master and "
            f"nodes.\nTo save time, a commit adds one to each of {backlog.SINGLES_QUEUES} queues."
        )
        if singles < _MILLION:
            print("That is fewer than a million, so memory for each is the second half's slope.")
        print()
    print(figures.table(_summary(results, waiting, singles, connected)))


def _summary(results: Results, waiting: int, singles: int, connected: int) -> list[Figure]:
    medians = {row: results.median(row, "measured") for row in results.samples}
    get, long = medians.get, f"{waiting:,} waiting, batched"
    full, empty = get(backlog.FULL_CYCLE), get(backlog.EMPTY_CYCLE)
    each = get(backlog.SLOPE if singles < _MILLION else backlog.GROWTH)
    idle = max((medians[row] for row in medians if row.startswith(clients.IDLE)), default=None)
    single = f"{singles:,} waiting, one batch a message: master memory for each"
    return [
        Figure(f"{long}: master memory", get(backlog.MEMORY), " MB"),
        Figure(f"{long}: time to serve after a kill", get(backlog.RESTART), " s"),
        Figure(single, each, " B"),
        Figure(f"{long}: cycle rate against empty", full and empty and full / empty),
        Figure(f"{connected:,} clients, most waiting: served", get(clients.SERVED), "%"),
        Figure("an idle cluster: the busiest process", idle, "% of a core"),
    ]
