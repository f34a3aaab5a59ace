"""The command that runs a whole cluster on this machine."""

import contextlib
import signal
from pathlib import Path
from typing import Annotated

import typer

from blizzard.cli.servers import DirectoryOption, ListenOption
from blizzard.supervisor import Supervisor
from blizzard.wire.address import DEFAULT_MASTER


def up(
    directory: DirectoryOption = Path("blizzard-data"),
    nodes: Annotated[int, typer.Option(min=1, metavar="N", help="How many nodes to run.")] = 3,
    listen: ListenOption = DEFAULT_MASTER,
) -> None:
    """Run a local cluster in the foreground, restarting any process that dies."""
    import structlog

    from blizzard.actors.runtime.logs import configure_logging

    configure_logging("up")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    processes = Supervisor(directory, listen)
    with contextlib.suppress(KeyboardInterrupt), contextlib.closing(processes):
        processes.start_cluster(nodes)
        structlog.get_logger().info(
            "cluster is up", processes=processes.names, logs=str(directory / "*.log")
        )
        print(processes.address, flush=True)
        processes.restart_forever()
