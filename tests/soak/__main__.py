"""`bin/soak`."""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from blizzard import BlizzardError
from blizzard.actors.master.sessions.presence import SILENCE_SECONDS_MAX
from blizzard.cli.options import parse_duration
from blizzard.cli.tables import print_table
from tests.soak.growth import SAMPLES_MIN, trend
from tests.soak.run import Run, SoakError
from tests.soak.usage import MEASURES

_DURATION_MIN = 10
_WARM_UP_SHARE = 0.4
# The sessions of killed clients are the last to reach their number.
_FILLING_SECONDS = SILENCE_SECONDS_MAX + 60

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def soak(
    duration: Annotated[
        float, typer.Option(parser=parse_duration, metavar="TIME", help="How long traffic flows.")
    ] = 1800,
    rate: Annotated[
        float, typer.Option(min=1, help="Rounds a second of each load; about 30 messages in all.")
    ] = 10,
    standbys: Annotated[
        bool, typer.Option("--standbys", help="Three masters. Needs etcd.")
    ] = False,
    parent: Annotated[
        Path | None,
        typer.Option("--dir", exists=True, file_okay=False, help="Where to put the cluster."),
    ] = None,
    keep: Annotated[bool, typer.Option("--keep", help="Keep the logs and the samples.")] = False,
) -> None:
    """Run mixed traffic, and fail if any process's memory, disk or descriptors keep growing."""
    if duration < _DURATION_MIN:
        raise typer.BadParameter(f"must be at least {_DURATION_MIN} s", param_hint="--duration")
    if standbys and shutil.which("etcd") is None:
        sys.exit("soak: --standbys needs etcd on PATH")
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    directory = Path(tempfile.mkdtemp(prefix="blizzard-soak-", dir=parent)).absolute()
    print(f"soak: {duration:g} s, with samples in {directory}/samples.tsv", file=sys.stderr)
    run = Run(directory, rate, standbys)
    try:
        run.go(duration)
        if growing := _report(run, duration):
            raise SoakError(f"still growing: {'; '.join(growing)}")
    except (SoakError, BlizzardError) as error:
        sys.exit(f"soak: {error}\nsoak: the data, logs and samples are kept in {directory}")
    if not keep:
        shutil.rmtree(directory)


def _report(run: Run, duration: float) -> list[str]:
    """Prints the table, and returns what keeps growing."""
    warm_up = _WARM_UP_SHARE * duration
    is_filling = warm_up < _FILLING_SECONDS
    allowances = {
        measure: measure.allowance_while_filling if is_filling else measure.allowance
        for measure in MEASURES
    }
    rows, growing = {}, []
    for (name, measure), series in run.samples.items():
        judged = [sample for sample in series if sample[0] >= warm_up]
        if len(judged) < SAMPLES_MIN:
            raise SoakError("there are too few samples; give a longer --duration")
        found = trend(judged, allowances[measure])
        cell = f"{found.level:.1f} ({60 * found.slope:+.2f})"
        if found.keeps_growing:
            growing.append(f"{name}'s {measure.name.partition(',')[0]}")
            cell = f"GROWS {cell}"
        rows.setdefault(name, dict.fromkeys(MEASURES, "-"))[measure] = cell
    rounds = ", ".join(f"{name} {load.rounds.value:,}" for name, load in run.loads.items())
    print(f"{run.enqueued:,} messages in {duration:g} s. Rounds: {rounds}.")
    print(f"The last level, and the slope a minute after the first {warm_up:g} s:\n")
    lines = [[name, *cells.values()] for name, cells in rows.items()]
    lines.append(["(rise allowed)", *(f"{each:g}" for each in allowances.values())])
    print_table(["process"], [measure.name for measure in MEASURES], lines)
    if not is_filling and not growing:
        print("\nEvery process is level.")
    elif not growing:
        minutes = _FILLING_SECONDS / _WARM_UP_SHARE / 60
        print(f"\nNothing grows fast. Caches still fill, so a slow leak needs {minutes:g} minutes.")
    return growing


try:
    app(prog_name="bin/soak")
except OSError as error:
    sys.exit(f"soak: {error}")
