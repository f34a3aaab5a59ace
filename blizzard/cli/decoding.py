"""The command that runs a decoder."""

from pathlib import Path
from typing import Annotated

import typer

from blizzard.cli.options import MasterOption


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
