"""The commands that turn DynamoDB change records into rows."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from blizzard.cli.options import MasterOption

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


def decoder(
    config: Annotated[Path, typer.Option(help="The stream config, which names the queue.")],
    sqlite: Annotated[Path, typer.Option(help="The SQLite file to write; made if missing.")],
    table: Annotated[
        str | None, typer.Option(help="The table to keep.", show_default="the queue's name")
    ] = None,
    key: Annotated[
        str | None,
        typer.Option(metavar="A[,B]", help="The key attributes that every record must have."),
    ] = None,
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Exit once the queue is empty.")
    ] = False,
    master: MasterOption = None,
) -> None:
    """Keep a SQLite table up to date from a queue of DynamoDB change records."""
    from blizzard.actors.decoder.config import load_config
    from blizzard.actors.decoder.service import run_decoder

    run_decoder(
        load_config(config),
        master=master,
        sqlite_path=sqlite,
        table=table,
        key_names=list(dict.fromkeys(name.strip() for name in key.split(","))) if key else [],
        until_idle=until_idle,
    )
