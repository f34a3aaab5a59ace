"""The `queue` commands."""

from typing import Annotated

import typer

from blizzard import Client
from blizzard.cli.options import MasterOption
from blizzard.cli.tables import print_queues

app = typer.Typer(help="Create, list and change queues.", no_args_is_help=True)


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="Up to 200 letters, digits, '_', '-' and '.'.")],
    tolerate: Annotated[
        int | None,
        typer.Option(metavar="F", help="How many node losses to survive. Default: 1."),
    ] = None,
    master: MasterOption = None,
) -> None:
    """Create a queue, unless it already exists."""
    # Only a setting that was asked for can conflict with an existing queue's.
    settings = {} if tolerate is None else {"tolerate": tolerate}
    with Client(master) as client:
        client.create_queue(name, **settings)


@app.command("set")
def configure(
    name: Annotated[str, typer.Argument(help="The queue.")],
    tolerate: Annotated[int, typer.Option(metavar="F", help="How many node losses to survive.")],
    master: MasterOption = None,
) -> None:
    """Change a queue's settings, for its waiting messages too."""
    with Client(master) as client:
        client.queue(name).configure(tolerate=tolerate)


@app.command("list")
def list_queues(master: MasterOption = None) -> None:
    """List the queues and what they hold."""
    with Client(master) as client:
        print_queues(client.status()["queues"])
