"""`bin/chaos`."""

import random
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from blizzard.cli.options import parse_duration
from tests.chaos.group_run import GroupRun
from tests.chaos.hosts import missing_needs
from tests.chaos.network import confine_processes
from tests.chaos.run import Run

_VIOLATIONS_SHOWN = 20

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def chaos(
    duration: Annotated[
        float, typer.Option(parser=parse_duration, metavar="TIME", help="How long faults go on.")
    ] = 60,
    seed: Annotated[
        int | None, typer.Option(help="Picks faults and load, but not timing. Default: random.")
    ] = None,
    tolerate: Annotated[
        int, typer.Option(min=1, max=3, help="Nodes that may be wiped before repair ends.")
    ] = 1,
    failover: Annotated[
        bool,
        typer.Option(
            "--failover", help="Three masters and etcds, with cuts. Needs root, ip and etcd."
        ),
    ] = False,
    parent: Annotated[
        Path | None,
        typer.Option("--dir", exists=True, file_okay=False, help="Where to put the cluster."),
    ] = None,
) -> None:
    """Kill, pause, slow, wipe, add and retire real processes under load, then check every call."""
    if failover:
        if missing := missing_needs():
            sys.exit(f"chaos: --failover needs {', '.join(missing)}")
        confine_processes()
    seed = random.randrange(10**6) if seed is None else seed
    directory = Path(tempfile.mkdtemp(prefix="blizzard-chaos-", dir=parent))
    started = time.monotonic()

    def report(text: str) -> None:
        line = f"{time.monotonic() - started:6.1f} s  {text}"
        print(line, file=sys.stderr)
        with (directory / "chaos.log").open("a") as log:
            print(time.strftime("%H:%M:%S", time.gmtime()), line, file=log)

    report(f"seed {seed}, in {directory}")
    run = (GroupRun if failover else Run)(directory, seed, tolerate, report)
    violations = run.go(duration)
    print(run.summary(), *violations[:_VIOLATIONS_SHOWN], sep="\n")
    print(f"seed {seed}: {len(violations):,} violations in {time.monotonic() - started:.0f} s")
    if violations:
        sys.exit(f"chaos: the data and logs are kept in {directory}")
    shutil.rmtree(directory)


try:
    app(prog_name="bin/chaos")
except OSError as error:
    sys.exit(f"chaos: {error}")
