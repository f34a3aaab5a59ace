"""The table of commands. Each imports what only it needs when it runs, to keep actors small."""

from typing import Annotated

import typer

from blizzard import __version__
from blizzard.cli import (
    decode,
    decoder,
    gateway,
    group,
    keys,
    messages,
    queues,
    repair,
    schedules,
    servers,
    status,
    topics,
    tracking,
    up,
    work,
    worker,
)

app = typer.Typer(
    help="A replicated work queue that keeps its order and loses nothing.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 100},
    pretty_exceptions_enable=False,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"blizzard {__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


app.command()(up.up)
app.command()(servers.master)
app.command()(servers.node)
app.add_typer(queues.app, name="queue")
app.command()(messages.enqueue)
app.command()(messages.dequeue)
app.command()(work.work)
app.command()(worker.worker)
app.add_typer(topics.app, name="topic")
app.command()(messages.publish)
app.add_typer(schedules.app, name="schedule")
app.command()(tracking.track)
app.command()(tracking.cancel)
app.command()(tracking.revoke)
app.command()(status.status)
app.command()(repair.retire)
app.command()(repair.abandon)
app.command()(repair.recover)
app.command()(group.promote)
app.add_typer(keys.app, name="keys")
app.command()(decode.decode)
app.command()(decoder.decoder)
app.command()(gateway.gateway)
