"""The table of commands. Each imports what only it needs when it runs, to keep actors small."""

from importlib import import_module
from typing import Annotated

import typer

from blizzard import __version__
from blizzard.cli.startup import is_available

# Where each is in this package, in the order that --help lists them.
_COMMANDS = {
    "up": "up.up",
    "master": "servers.master",
    "node": "servers.node",
    "queue": "queues.app",
    "enqueue": "messages.sending.enqueue",
    "dequeue": "messages.taking.dequeue",
    "work": "work.work",
    "worker": "worker.worker",
    "topic": "topics.app",
    "publish": "messages.sending.publish",
    "schedule": "schedules.app",
    "result": "messages.results.result",
    "track": "messages.tracking.track",
    "cancel": "messages.tracking.cancel",
    "revoke": "messages.tracking.revoke",
    "status": "status.status",
    "retire": "repair.retire",
    "abandon": "repair.abandon",
    "backup": "backup.backup",
    "restore": "backup.restore",
    "recover": "repair.recover",
    "promote": "group.promote",
    "keys": "keys.app",
    "decode": "decode.decode",
    "decoder": "decoder.decoder",
    "gateway": "gateway.gateway",
}


def make_app(wanted: str = "") -> typer.Typer:
    """With only the `wanted` command if there is one: the rest would add a third to its start."""
    app = typer.Typer(
        help="A replicated work queue that keeps its order and loses nothing.",
        callback=_before_any_command,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"max_content_width": 100},
        pretty_exceptions_enable=False,
    )
    for name in [wanted] if wanted in _COMMANDS else filter(is_available, _COMMANDS):
        module, attribute = _COMMANDS[name].rsplit(".", 1)
        command = getattr(import_module(f"blizzard.cli.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"blizzard {__version__}")
        raise typer.Exit


def _before_any_command(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    pass
