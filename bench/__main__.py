"""`bin/bench`."""

import functools
import os
import platform
import sys
from pathlib import Path
from typing import Annotated

import typer

from bench import report
from bench.runner import alternate
from bench.system import BenchError
from bench.systems.blizzard_cluster import BLIZZARD
from bench.systems.redis_streams import REDIS
from bench.systems.redis_streams import version as redis_version
from bench.workloads import CYCLE, batched_cycle, distinct_bodies
from blizzard import BlizzardError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def bench(
    messages: Annotated[int, typer.Option(min=1, help="Messages in each repeat.")] = 200_000,
    size: Annotated[int, typer.Option(min=1, help="Bytes in a message.")] = 256,
    batch: Annotated[int, typer.Option(min=1, help="Messages in a call.")] = 500,
    repeats: Annotated[int, typer.Option(min=1, help="Runs of each system.")] = 5,
    # Not the temporary directory: that is often in memory, where a sync costs nothing.
    directory: Annotated[
        Path, typer.Option("--dir", exists=True, file_okay=False, help="On the disk to measure.")
    ] = Path("."),
) -> None:
    """Time enqueue, dequeue and ack on Blizzard and on Redis Streams, with every write synced."""
    bodies = distinct_bodies(messages, size)
    workload = functools.partial(batched_cycle, bodies=bodies, batch_size=batch)
    results = alternate([REDIS, BLIZZARD], workload, repeats, directory)
    print(
        f"{messages:,} messages of {size} bytes in batches of {batch}, from one client; "
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, "
        f"{redis_version()}.\n"
        f"Messages a second: the median of {repeats} repeats (slowest to fastest).\n"
    )
    print(report.table(results), end="\n\n")
    print(report.comparison(results, BLIZZARD, REDIS, CYCLE))


try:
    app(prog_name="bin/bench")
except (BenchError, BlizzardError, OSError) as error:
    sys.exit(f"bench: {error}")
