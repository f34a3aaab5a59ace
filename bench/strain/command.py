"""`bin/bench strain`."""

from pathlib import Path
from typing import Annotated

import typer

from bench.options import DirectoryOption, SecondsOption
from bench.parts import Part, run_parts
from bench.strain import backlogs, crowds, holders

_PARTS = "holder, holders, status, waiters, window, delayed, brief-ids or ids"


def strain(
    only: Annotated[str, typer.Option(help=f"Only one part: {_PARTS}.")] = "",
    scale: Annotated[
        float, typer.Option(min=0.001, help="Multiplies every size; 1 is the documented run.")
    ] = 1,
    seconds: SecondsOption = 12,
    directory: DirectoryOption = Path("."),
) -> None:
    """Measure what huge leases, many queues or waiters, and long histories cost everybody else."""
    held, workers, queues, waiters, cycles, delayed, ids = (
        max(3, round(scale * size))
        for size in (600_000, 300, 5000, 50_000, 3000, 1_000_000, 180_000)
    )
    parts: dict[str, Part] = {
        "holder": (
            f"a worker with {held:,} keyed messages is killed",
            lambda: holders.killed(directory, held, 1),
        ),
        "holders": (
            f"{workers:,} workers with {held // workers:,} each are killed",
            lambda: holders.killed(directory, held, workers),
        ),
        "status": (
            f"status of {queues:,} queues",
            lambda: crowds.status_polled(directory, queues, seconds),
        ),
        "waiters": (
            f"{waiters:,} dequeues wait",
            lambda: crowds.parked(directory, waiters, seconds),
        ),
        "window": ("a row for each message", lambda: backlogs.window(directory, cycles)),
        "delayed": (
            f"{delayed:,} delayed messages before a ready one",
            lambda: backlogs.delayed(directory, delayed),
        ),
        "brief-ids": (
            f"{ids:,} dedup ids, history=1, dedup_window=1",
            lambda: backlogs.dedup_ids(directory, ids, is_brief=True),
        ),
        "ids": (
            f"{ids:,} dedup ids, default settings",
            lambda: backlogs.dedup_ids(directory, ids, is_brief=False),
        ),
    }
    run_parts("strain", parts, only)
