"""`bin/bench ranking`."""

from pathlib import Path
from typing import Annotated

import typer

from bench.options import DirectoryOption, SecondsOption
from bench.parts import Part, run_parts
from bench.ranking import order, pace

_PARTS = "urgent, flood, tenants, slow-rate, fast-rate or schedules"


def ranking(
    only: Annotated[str, typer.Option(help=f"Only one part: {_PARTS}.")] = "",
    scale: Annotated[
        float, typer.Option(min=0.001, help="Multiplies every size; 1 is the documented run.")
    ] = 1,
    seconds: SecondsOption = 10,
    directory: DirectoryOption = Path("."),
) -> None:
    """Measure priorities, tenants, rates and idle schedules."""
    backlog, flood, tenants, schedules = (
        max(20, round(scale * size)) for size in (10_000_000, 1_000_000, 100_000, 10_000)
    )
    parts: dict[str, Part] = {
        "urgent": (
            f"an urgent message behind {backlog:,}",
            lambda: order.urgent(directory, backlog),
        ),
        "flood": (
            f"ten messages behind {flood:,} of another tenant",
            lambda: order.flood(directory, flood),
        ),
        "tenants": (f"{tenants:,} tenants", lambda: order.many_tenants(directory, tenants)),
        "slow-rate": ("a rate of 50 a second", lambda: pace.rate(directory, 50, seconds)),
        "fast-rate": ("a rate of 5,000 a second", lambda: pace.rate(directory, 5000, seconds)),
        "schedules": (
            f"{schedules:,} schedules, none due",
            lambda: pace.idle_schedules(directory, schedules, seconds),
        ),
    }
    run_parts("work", parts, only)
