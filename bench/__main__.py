"""`bin/bench`."""

import functools
import sys
from pathlib import Path
from typing import Annotated

import typer

from bench import report
from bench.backup import backup
from bench.churn import commands as churn
from bench.decode import decode
from bench.failover import failover
from bench.fairness import fairness
from bench.faults.command import faults
from bench.gateway import gateway
from bench.options import BatchOption, DepthOption, DirectoryOption, RepeatsOption, SizeOption
from bench.peers.command import peers
from bench.plots.command import plots, redraw
from bench.postgres import postgres
from bench.ranking.command import ranking
from bench.runner import alternate
from bench.scale.command import scale
from bench.strain.command import strain
from bench.system import BenchError
from bench.systems.blizzard_cluster import BLIZZARD
from bench.systems.redis_streams import REDIS
from bench.systems.redis_streams import version as redis_version
from bench.tasks.command import fan_in, tasks
from bench.topics.command import topics
from bench.workloads import CYCLE, DEPTH, batched_cycle, distinct_bodies
from blizzard import BlizzardError

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command()(backup)
app.command()(churn.stall)
app.command()(churn.repair)
app.command()(churn.disk)
app.command()(decode)
app.command()(failover)
app.command()(fairness)
app.command()(faults)
app.command()(gateway)
app.command()(peers)
app.command()(postgres)
app.command()(ranking)
app.command()(scale)
app.command()(strain)
app.command()(topics)
app.command()(tasks)
app.command()(fan_in)
app.command()(plots)
app.command()(redraw)
# Earlier names, which scripts may still use.
app.command("slides", hidden=True)(plots)
app.command("plot", hidden=True)(redraw)


@app.callback(invoke_without_command=True)
def bench(
    context: typer.Context,
    messages: Annotated[int, typer.Option(min=1, help="Messages in each repeat.")] = 200_000,
    size: SizeOption = 256,
    batch: BatchOption = 500,
    depth: DepthOption = DEPTH,
    repeats: RepeatsOption = 5,
    directory: DirectoryOption = Path("."),
) -> None:
    """Time enqueue, dequeue and ack on Blizzard and on Redis Streams, with every write synced."""
    if (command := context.invoked_subcommand) is not None:
        if sys.argv[1] != command:
            context.fail(f"options go after the command: bin/bench {command} --help")
        return
    bodies = distinct_bodies(messages, size)
    workload = functools.partial(batched_cycle, bodies=bodies, batch_size=batch, depth=depth)
    results = alternate([REDIS, BLIZZARD], workload, repeats, directory)
    print(
        f"{messages:,} messages of {size} bytes in batches of {batch}, {depth} under way, "
        f"from one client; {report.machine()}, {redis_version()}.\n"
        f"Messages a second: the median of {repeats} repeats (slowest to fastest).\n"
    )
    print(report.table(results), end="\n\n")
    print(report.comparison(results, BLIZZARD, REDIS, CYCLE))


try:
    app(prog_name="bin/bench")
except (BenchError, BlizzardError, OSError) as error:
    sys.exit(f"bench: {error}")
