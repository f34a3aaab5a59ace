"""Options that several benchmarks share."""

from pathlib import Path
from typing import Annotated

import typer

SizeOption = Annotated[int, typer.Option(min=1, help="Bytes in a message.")]
BatchOption = Annotated[int, typer.Option(min=1, help="Messages in a call.")]
RepeatsOption = Annotated[int, typer.Option(min=1, help="Runs of each measurement.")]
# Not the temporary directory by default: that is often in memory, where a sync costs nothing.
DirectoryOption = Annotated[
    Path, typer.Option("--dir", exists=True, file_okay=False, help="On the disk to measure.")
]
SecondsOption = Annotated[float, typer.Option(min=0.01, help="The length of one repeat.")]
OutOption = Annotated[
    Path, typer.Option("--out", file_okay=False, help="Where samples and plots are kept.")
]
PLOTS = Path(__file__).resolve().parent.parent / "docs" / "plots"
DepthOption = Annotated[int, typer.Option(min=1, help="Batches under way at once.")]
