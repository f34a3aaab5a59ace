"""The `queue` commands."""

from typing import Annotated, Literal

import typer

from blizzard import Client, NotDone, QueueConflict, QueueSettings, QueueStats
from blizzard.actors.client.api.handles import operations_of
from blizzard.actors.client.api.listing import Listing
from blizzard.actors.client.api.values.shapes import IfExists
from blizzard.cli.confirming import YesOption, confirm, should_ask
from blizzard.cli.messages import count_of_messages
from blizzard.cli.messages.ids import read_ids
from blizzard.cli.messages.jsonl import line_of
from blizzard.cli.messages.output import binary_output
from blizzard.cli.options import (
    KeyFileOption,
    MasterOption,
    QueueArgument,
)
from blizzard.cli.settings import with_settings
from blizzard.cli.tables import print_messages, print_queues
from blizzard.wire.ids import parse_message_id
from blizzard.wire.messages import StatusPart
from blizzard.wire.settings import DEAD_SUFFIX

app = typer.Typer(help="Create, list and change queues.", no_args_is_help=True)


@app.command()
@with_settings
def create(
    name: Annotated[str, typer.Argument(help="Up to 200 letters, digits, '_', '-' and '.'.")],
    settings: QueueSettings,
    if_exists: Annotated[
        IfExists,
        typer.Option(help="If the queue has other settings: fail, keep them, or apply these."),
    ] = "check",
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Create a queue, unless it already exists."""
    with Client(master, key_file=key_file) as client:
        try:
            client.create_queue(name, if_exists=if_exists, **settings)
        except QueueConflict as conflict:
            conflict.add_note(
                "the command for that is `blizzard queue set`, or add `--if-exists update`"
            )
            raise


@app.command("set")
@with_settings
def configure(
    context: typer.Context,
    name: QueueArgument,
    settings: QueueSettings,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Change a queue's settings, for its waiting messages too. `none` lifts a limit."""
    if not settings:
        context.fail("Give a setting to change, such as --max-attempts 5.")
    with Client(master, key_file=key_file) as client:
        client.queue(name).configure(**settings)


@app.command("list")
def list_queues(
    prefix: Annotated[str, typer.Option(help="Only the queues whose names start so.")] = "",
    names: Annotated[bool, typer.Option("--names", help="Only their names, one a line.")] = False,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """List the queues and what they hold."""
    with Client(master, key_file=key_file) as client:
        if names:
            print("".join(f"{name}\n" for name in client.queues(prefix)), end="", flush=True)
        else:
            print_queues(
                Listing(operations_of(client), StatusPart.COUNTS, prefix).result()["queues"]
            )


@app.command()
def peek(
    name: QueueArgument,
    count: Annotated[int, typer.Option(min=1, metavar="N", help="The most to show.")] = 10,
    after: Annotated[
        str | None, typer.Option(metavar="ID", help="Continue after this message.")
    ] = None,
    output_format: Annotated[
        Literal["table", "jsonl"],
        typer.Option("--format", help="For people, or whole messages that `enqueue` can read."),
    ] = "table",
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Show the oldest unfinished messages, without taking them. QUEUE.dead has the dead letters."""
    with Client(master, key_file=key_file) as client:
        queue = client.queue(name)
        if output_format == "table":
            print_messages(queue.peek(count, after=after))
            return
        with binary_output() as output:
            while count and (page := queue.peek(count, after=after)):
                output.writelines(map(line_of, page))
                count, after = count - len(page), page[-1].id


@app.command()
def pause(name: QueueArgument, master: MasterOption = None, key_file: KeyFileOption = None) -> None:
    """Hand nothing out until `resume`. Enqueues and acknowledgements go on."""
    with Client(master, key_file=key_file) as client:
        client.queue(name).pause()


@app.command()
def resume(
    name: QueueArgument, master: MasterOption = None, key_file: KeyFileOption = None
) -> None:
    """Hand messages out again."""
    with Client(master, key_file=key_file) as client:
        client.queue(name).resume()


@app.command()
def redrive(
    name: QueueArgument,
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID]...", help="Only these, or with - those on standard input."),
    ] = None,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Move a queue's dead letters back to its tail, with their attempts reset."""
    ids = read_ids(arguments) if arguments else None
    with Client(master, key_file=key_file) as client:
        moved = client.queue(name).redrive(ids=ids)
    print(f"redrove {count_of_messages(moved)}", flush=True)
    if ids and (left := len(set(map(parse_message_id, ids))) - moved):
        raise NotDone(
            f"{count_of_messages(left)} stayed: only dead letters of {name} that nobody holds can "
            "be redriven; `blizzard track ID` shows where one is"
        )


@app.command()
def purge(
    name: QueueArgument,
    yes: YesOption = False,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Cancel every message in a queue, held ones too. Its dead letters stay."""
    with Client(master, key_file=key_file) as client:
        queue = client.queue(name)
        if should_ask(yes):
            confirm(f"Purge {name} of its {count_of_messages(_unfinished(queue.stats()))}?")
        print(f"purged {count_of_messages(queue.purge())}", flush=True)


@app.command()
def delete(
    name: QueueArgument,
    yes: YesOption = False,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Delete a queue with its messages, dead letters and history."""
    with Client(master, key_file=key_file) as client:
        queue = client.queue(name)
        if should_ask(yes):
            # Only NAME.dead is deleted with the queue. A queue named in `dead_queue` stays.
            twin = client.queue(name.removesuffix(DEAD_SUFFIX) + DEAD_SUFFIX)
            count = _unfinished(queue.stats()) + _unfinished(twin.stats())
            confirm(f"Delete {name} and its {count_of_messages(count)}?")
        queue.delete()


def _unfinished(stats: QueueStats) -> int:
    return stats["ready"] + stats["leased"] + stats["delayed"]
