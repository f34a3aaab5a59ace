"""The command that prints DynamoDB change records as rows."""

import sys
from pathlib import Path
from typing import Annotated

import typer

_OUTPUT_BUFFER_BYTES = 1 << 16


def decode(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Change records; standard input by default."),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="A stream config that names the two columns below.")
    ] = None,
    time_column: Annotated[
        str | None,
        typer.Option(help="Column for the time, in epoch milliseconds.", show_default="_time"),
    ] = None,
    delete_column: Annotated[
        str | None, typer.Option(help="Column that is true for a REMOVE.", show_default="_deleted")
    ] = None,
) -> None:
    """Print DynamoDB change records as flat JSON Lines. Needs no cluster."""
    from blizzard.actors.decoder.config import load_config
    from blizzard.actors.decoder.files import read_changes
    from blizzard.wire.dynamodb.rows import RowLayout, encode_json

    configured = load_config(config).layout if config else RowLayout()
    layout = RowLayout(
        time_column or configured.time_column, delete_column or configured.delete_column
    )
    # Our own buffer, as PYTHONUNBUFFERED would otherwise cost a system call for each row.
    buffer_bytes = 0 if sys.stdout.isatty() else _OUTPUT_BUFFER_BYTES
    with open(sys.stdout.fileno(), "wb", buffering=buffer_bytes, closefd=False) as output:
        for change in read_changes(files or []):
            output.write(encode_json(layout.row(change)) + b"\n")
