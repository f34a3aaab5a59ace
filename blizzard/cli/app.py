"""The table of commands. Each imports what only it needs when it runs, to keep actors small."""

import typer

from blizzard.cli import (
    decode,
    decoder,
    gateway,
    group,
    keys,
    messages,
    queues,
    repair,
    servers,
    status,
    tracking,
    up,
    work,
)

app = typer.Typer(
    help="A replicated work queue that keeps its order and loses nothing.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

app.command()(up.up)
app.command()(servers.master)
app.command()(servers.node)
app.add_typer(queues.app, name="queue")
app.command()(messages.enqueue)
app.command()(messages.dequeue)
app.command()(work.work)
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
