"""`bin/bench topics`."""

from pathlib import Path
from typing import Annotated

import typer

from bench.options import DirectoryOption, RepeatsOption
from bench.parts import Part, run_parts
from bench.topics import disk, speed, stalls

_PARTS = "disk, disk-keyed, publish, rabbitmq, replay, filtered-replay or filters"


def topics(
    only: Annotated[str, typer.Option(help=f"Only one part: {_PARTS}.")] = "",
    scale: Annotated[
        float, typer.Option(min=0.001, help="Multiplies every size; 1 is the documented run.")
    ] = 1,
    repeats: RepeatsOption = 5,
    directory: DirectoryOption = Path("."),
) -> None:
    """Measure a topic's disk use, fan-out against RabbitMQ, and replays."""
    million, many, few = (max(20, round(scale * size)) for size in (1_000_000, 200_000, 20_000))
    parts: dict[str, Part] = {
        "disk": (f"{million:,} messages in batches", lambda: disk.use(directory, million)),
        "disk-keyed": (
            f"{few:,} messages, each with its own key",
            lambda: disk.use(directory, few, keyed=True),
        ),
        "publish": (
            f"publishing {many:,} in batches, median of {repeats}",
            lambda: speed.publishing(directory, many, repeats),
        ),
        "rabbitmq": (
            f"publishing to ten queues and draining them, median of {repeats}",
            lambda: speed.against_rabbitmq(directory, many, few // 3, repeats),
        ),
        "replay": (f"a replay of {million:,}", lambda: stalls.replay(directory, million, None)),
        "filtered-replay": (
            f"a replay of {million:,} that takes every other one",
            lambda: stalls.replay(directory, million, stalls.EVEN),
        ),
        "filters": (
            f"publishing {few // 4:,} to 200 filters that each take every other one",
            lambda: stalls.many_filters(directory, few // 4),
        ),
    }
    run_parts("work", parts, only)
