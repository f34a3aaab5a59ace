"""The `worker` command."""

from typing import Annotated

import typer

from blizzard.cli.options import KeyFileOption, MasterOption
from blizzard.wire.limits import WORKER_CONCURRENCY_MAX, WORKER_PROCESSES_MAX


def worker(
    app: Annotated[
        str, typer.Argument(metavar="MODULE:APP", help="Where the App is, as in shop.jobs:app.")
    ],
    queues: Annotated[
        list[str] | None,
        typer.Option(
            "--queue", metavar="QUEUE", help="Repeatable. Default: all of the app's queues."
        ),
    ] = None,
    processes: Annotated[
        int | None,
        typer.Option(
            min=1, max=WORKER_PROCESSES_MAX, metavar="N", help="Default: one for each core."
        ),
    ] = None,
    concurrency: Annotated[
        int,
        typer.Option(
            min=1,
            max=WORKER_CONCURRENCY_MAX,
            metavar="N",
            help="Threads or coroutines in each process.",
        ),
    ] = 1,
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="End once the queues have no unfinished call.")
    ] = False,
    quiet: Annotated[
        bool, typer.Option("--quiet", help="Log no line for a call that succeeds.")
    ] = False,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Run the Python tasks of an app. The current directory is importable.

    SIGTERM or Ctrl-C lets the running tasks finish, and a second one kills them.
    """
    from blizzard.tasks.worker.pipes import Launch
    from blizzard.tasks.worker.serve import serve

    serve(Launch(app, concurrency, master, key_file), queues or (), processes, until_idle, quiet)
