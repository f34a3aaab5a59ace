"""The commands about one message: `track`, `cancel` and `revoke`."""

import dataclasses
import json
from datetime import datetime
from typing import Annotated, Any

import typer

from blizzard import Client, NotDone
from blizzard.cli.options import (
    JsonOption,
    KeyFileOption,
    MasterOption,
)
from blizzard.cli.tables import printable

IDS_SHOWN = 10

IdArgument = Annotated[str, typer.Argument(metavar="ID", help="The message's id, or its UUID.")]


def track(
    context: typer.Context,
    message_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="The message's id, or its UUID.")
    ] = None,
    queue: Annotated[
        str | None, typer.Option("--queue", metavar="QUEUE", help="Where to look for --dedup-id.")
    ] = None,
    dedup_id: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The dedup id that it was enqueued with.")
    ] = None,
    as_json: JsonOption = False,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Show where a message is, or what became of it."""
    with Client(master, key_file=key_file) as client:
        if message_id is not None and queue is None and dedup_id is None:
            tracking = client.track(message_id)
        elif message_id is None and queue is not None and dedup_id is not None:
            tracking = client.queue(queue).track(dedup_id)
        else:
            context.fail("Give either an ID, or both --queue and --dedup-id.")
    report = dataclasses.asdict(tracking)
    if as_json:
        print(json.dumps(report, indent=2), flush=True)
        return
    for name, value in report.items():
        if value not in (None, (), []):
            print(f"{name.replace('_', ' '):<14}{_describe(name, value)}", flush=True)


def cancel(
    message_id: IdArgument, master: MasterOption = None, key_file: KeyFileOption = None
) -> None:
    """Withdraw a message that is waiting."""
    with Client(master, key_file=key_file) as client:
        if not client.cancel(message_id):
            state = client.track(message_id).state
            advice = "`blizzard revoke` takes it back" if state == "leased" else "it is too late"
            raise NotDone(f"message {message_id} is {state}, not waiting; {advice}")


def revoke(
    message_id: IdArgument, master: MasterOption = None, key_file: KeyFileOption = None
) -> None:
    """Take a message back from its holder, to be handed out again."""
    with Client(master, key_file=key_file) as client:
        if not client.revoke(message_id):
            state = client.track(message_id).state
            raise NotDone(f"message {message_id} is {state}; only a leased one can be revoked")


def _describe(name: str, value: Any) -> str:
    if name.endswith(("_at", "_until")):
        return datetime.fromtimestamp(value).astimezone().isoformat(" ", "seconds")
    if name == "waiting_for" and len(value) > IDS_SHOWN:
        return f"{', '.join(value[:IDS_SHOWN])} and {len(value) - IDS_SHOWN} more"
    return printable(", ".join(value) if name in ("nodes", "waiting_for") else str(value))
