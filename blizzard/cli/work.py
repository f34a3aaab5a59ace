"""The `work` command."""

import shutil
import signal
from typing import Annotated

import typer

from blizzard import Client, InvalidArgument
from blizzard.cli.options import (
    KeyFileOption,
    MasterOption,
    QueueArgument,
    duration_option,
)
from blizzard.hangup import drop_unwritable_logs, stop_on_hangup

# Each slot has three descriptors open, and a process often may have only 1024.
CONCURRENCY_MAX = 256


def work(
    name: QueueArgument,
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="A program and its arguments.")
    ],
    concurrency: Annotated[
        int, typer.Option(min=1, max=CONCURRENCY_MAX, metavar="N", help="How many to run at once.")
    ] = 1,
    timeout: Annotated[
        float | None, duration_option("Kill and nack a run that takes longer.")
    ] = None,
    result: Annotated[
        bool, typer.Option("--result", help="Ack with the command's output as the result.")
    ] = False,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Run a command for each message. Exit status 0 acks, and any other nacks.

    The body is on standard input. $BLIZZARD_ID, $BLIZZARD_KEY, $BLIZZARD_PRIORITY, $BLIZZARD_TENANT
    and $BLIZZARD_ATTEMPTS are set, and $BLIZZARD_HEADER_NAME for each header.
    """
    from blizzard.actors.runtime.diagnostics import configure_logging
    from blizzard.cli.command_worker import Worker

    if timeout == 0:
        raise typer.BadParameter("make it above 0, or leave it out", param_hint="--timeout")
    if shutil.which(command[0]) is None:
        raise InvalidArgument(
            f"cannot run {command[0]!r}: it is not an executable file or a program on PATH; "
            "for a line of shell, use sh -c '...'"
        )
    drop_unwritable_logs()
    configure_logging("work")
    with Client(master, key_file=key_file) as client:
        worker = Worker(client.queue(name), command, timeout, result)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: worker.interrupt())
        stop_on_hangup(worker.interrupt)
        worker.run(concurrency)
