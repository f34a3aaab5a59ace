"""The commands for taking nodes away, and for when too much was lost."""

import sys
import time
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from blizzard import Client, InvalidArgument, NotEnoughNodes
from blizzard.actors.client.api.handles import operations_of
from blizzard.cli.options import KeyFileOption, MasterOption
from blizzard.cli.tables import print_table
from blizzard.wire.commands import Abandon, Retire
from blizzard.wire.ids import message_ids
from blizzard.wire.settings import DEAD_SUFFIX, check_queue_name
from blizzard.wire.topics import check_topic_name, destination_of, topic_in

_POLL_SECONDS = 0.2
_REPORT_SECONDS = 2.0


def retire(
    node: Annotated[str, typer.Argument(help="The node's id or address, as `status` shows it.")],
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Move a node's data to the others, and wait until it has left the cluster."""
    from rich.filesize import decimal

    with Client(master, key_file=key_file) as client:
        operations = operations_of(client)
        node = operations.result(operations.command(Retire(node[:256])))
        reported = time.monotonic()
        while True:
            status = client.status()
            state = next((each["state"] for each in status["nodes"] if each["id"] == node), None)
            if state is None:
                break
            if state == "dead" and status["unavailable"] and not status["repair"]["bytes_left"]:
                raise NotEnoughNodes(f"node {node} is dead, and {status['warnings'][0]}")
            if time.monotonic() - reported > _REPORT_SECONDS:
                reported = time.monotonic()
                left = f"{decimal(status['repair']['bytes_left'])} left to copy"
                print("; ".join([left, *status["warnings"]]), file=sys.stderr)
            time.sleep(_POLL_SECONDS)
    print(f"node {node} is retired; its directory can be deleted", file=sys.stderr)


def abandon(
    queue: Annotated[
        str, typer.Argument(help="The queue that is waiting for lost messages, or topic:NAME.")
    ],
    yes: Annotated[bool, typer.Option("--yes", help="Confirm; this cannot be undone.")] = False,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Give up the messages that no living node holds, and print their ids."""
    if not yes:
        raise InvalidArgument(
            "abandoned messages are lost for good, even if their nodes return; add --yes to confirm"
        )
    if (topic := topic_in(queue)) is not None:
        names = [destination_of(check_topic_name(topic))]
    else:
        # Dead letters stay in their first queue's batches, and are lost with them.
        name = check_queue_name(queue).removesuffix(DEAD_SUFFIX)
        names = [name, name + DEAD_SUFFIX]
    total = 0
    with Client(master, key_file=key_file) as client:
        operations = operations_of(client)
        for step in chain(*(operations.sweep(Abandon, each) for each in names)):
            for first_queue, position, count in operations.result(step)["messages"]:
                print(*message_ids(first_queue, position, count), sep="\n", flush=True)
                total += count
    print(f"abandoned {total:,} messages", file=sys.stderr)


def recover(
    directory: Annotated[
        Path, typer.Option("--dir", metavar="DIR", help="A new directory, for the master.")
    ],
    nodes: Annotated[
        list[Path],
        typer.Argument(metavar="NODE_DIR...", help="The stopped nodes' directories, or copies."),
    ],
) -> None:
    """Rebuild a lost master from what the nodes hold. Finished messages may come again."""
    from blizzard import recovery
    from blizzard.actors.runtime.diagnostics import configure_logging

    configure_logging("recover")
    found = recovery.recover(directory, nodes, lambda path: print("reading", path, file=sys.stderr))
    rows = [[name, str(tolerate), f"{count:,}"] for name, tolerate, count in found]
    queues = [row for row in rows if not topic_in(row[0])]
    print_table(["QUEUE"], ["TOLERATE", "MESSAGES"], queues)
    if topics := [[topic_in(name), *rest] for name, *rest in rows if topic_in(name)]:
        print()
        print_table(["TOPIC"], ["TOLERATE", "MESSAGES"], topics)
        print(
            "subscriptions were not recovered; create each topic's queues and subscribe them "
            "again, and they get the messages found, while `blizzard topic list` shows those as "
            "retained",
            file=sys.stderr,
        )
    print(
        f"start the master on {directory}, then the nodes; queue settings were not recovered, "
        "so check them",
        file=sys.stderr,
    )
