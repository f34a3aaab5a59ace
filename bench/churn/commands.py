"""`bin/bench stall`, `repair` and `disk`."""

import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from bench import report
from bench.churn.cluster import MB
from bench.churn.disk import COLUMNS, disk_use
from bench.churn.repair import DISK_SYNC_BYTES, REPAIR, repair_and_disk_rates
from bench.churn.stall import longest_enqueues
from bench.options import BatchOption, DirectoryOption, RepeatsOption, SizeOption
from blizzard.cli.options import parse_size


def stall(
    size: SizeOption = 256, repeats: RepeatsOption = 5, directory: DirectoryOption = Path(".")
) -> None:
    """Time the longest enqueue when one of three nodes is killed."""
    runs = _repeat(repeats, lambda: longest_enqueues(directory, size), "{:.3f} s")
    print(f"One client enqueues single messages of {size} bytes; {report.machine()}.")
    for moment in runs[0]:
        seconds = [run[moment] for run in runs]
        print(
            f"Longest enqueue {moment}: {max(seconds):.3f} s "
            f"(median of {repeats} repeats: {median(seconds):.3f} s)"
        )


def repair(
    backlog: Annotated[
        int, typer.Option(parser=parse_size, metavar="SIZE", help="Bytes in the queue.")
    ] = 1000 * MB,
    size: SizeOption = 4096,
    repeats: RepeatsOption = 3,
    directory: DirectoryOption = Path("."),
) -> None:
    """Time an idle cluster's repair of a killed node, and plain synced writes to the same disk."""
    runs = _repeat(repeats, lambda: repair_and_disk_rates(directory, backlog, size), "{:.0f} MB/s")
    print(
        f"One of three nodes is killed under {backlog / MB:,.0f} MB of {size}-byte messages; "
        f"{report.machine()}.\nMB a second: the median of {repeats} repeats (slowest to fastest).\n"
    )
    rates = [report.median_with_spread([run[name] for run in runs]) for name in runs[0]]
    print(report.markdown(list(runs[0]), [rates]), end="\n\n")
    ratios = [run[REPAIR] / max(run[name] for name in DISK_SYNC_BYTES) for run in runs]
    print(
        f"Repair runs at {median(ratios):.2f} times the disk's better rate "
        f"({min(ratios):.2f} to {max(ratios):.2f} in single repeats)"
    )


def disk(
    traffic: Annotated[
        int, typer.Option(parser=parse_size, metavar="SIZE", help="Bytes to pass through.")
    ] = 2000 * MB,
    size: SizeOption = 4096,
    batch: BatchOption = 100,
    old: Annotated[int, typer.Option(min=1, max=1000, help="Messages left behind.")] = 100,
    directory: DirectoryOption = Path("."),
) -> None:
    """Measure each directory during and after traffic that leaves a few old messages behind."""
    rows = []
    for moment, sizes in disk_use(directory, traffic, size, batch, old):
        rows.append([moment, *(f"{each / MB:,.1f}" for each in sizes)])
        print(*rows[-1], sep="  ", file=sys.stderr)
    print(
        f"MB on disk, with three copies of {size}-byte messages in batches of {batch}, "
        f"and {old} left behind; {report.machine()}.\n"
    )
    print(report.markdown(["", *COLUMNS], rows))


def _repeat(
    repeats: int, measure: Callable[[], dict[str, float]], form: str
) -> list[dict[str, float]]:
    runs = []
    for repeat in range(repeats):
        runs.append(measure())
        summary = ", ".join(f"{name} {form.format(value)}" for name, value in runs[-1].items())
        print(f"{repeat + 1}/{repeats} {summary}", file=sys.stderr)
    return runs
