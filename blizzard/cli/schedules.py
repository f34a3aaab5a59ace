"""The `schedule` commands."""

import json
import os
from typing import Annotated

import typer

from blizzard import Client, InvalidArgument
from blizzard.cli.options import (
    JsonOption,
    KeyFileOption,
    MasterOption,
    QueueArgument,
    duration_option,
)
from blizzard.cli.tables import print_schedules

app = typer.Typer(help="Have messages enqueued at set times.", no_args_is_help=True)

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="The schedule's name.")]


@app.command("set")
def set_schedule(
    context: typer.Context,
    name: NameArgument,
    queue: QueueArgument,
    body: Annotated[
        str, typer.Argument(metavar="[BODY]", help="Each message's body. Default: empty.")
    ] = "",
    cron: Annotated[
        str | None,
        typer.Option(metavar="EXPRESSION", help="When it is due, as in '30 9 * * 1-5'."),
    ] = None,
    every: Annotated[float | None, duration_option("How often it is due, from now on.")] = None,
    timezone: Annotated[
        str, typer.Option(metavar="ZONE", help="The zone of --cron, such as Europe/Berlin.")
    ] = "UTC",
    overlap: Annotated[
        bool, typer.Option("--overlap", help="Run even while the last message is unfinished.")
    ] = False,
    catch_up: Annotated[
        int, typer.Option(metavar="N", help="How many missed runs to make after downtime.")
    ] = 1,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Create a schedule, or replace the one of that name."""
    if (cron is None) == (every is None):
        context.fail("Give either --cron or --every, such as --cron '0 * * * *' or --every 1h.")
    with Client(master, key_file=key_file) as client:
        client.schedule(
            name,
            queue,
            os.fsencode(body),
            cron=cron,
            every=every,
            timezone=timezone,
            overlap=overlap,
            catch_up=catch_up,
        )


@app.command("list")
def list_schedules(
    as_json: JsonOption = False, master: MasterOption = None, key_file: KeyFileOption = None
) -> None:
    """List the schedules, and when each is next due."""
    with Client(master, key_file=key_file) as client:
        schedules = client.schedules()
    if as_json:
        as_text = [
            {**each, "body": each["body"].decode(errors="backslashreplace")} for each in schedules
        ]
        print(json.dumps(as_text, indent=2), flush=True)
    else:
        print_schedules(schedules)


@app.command()
def delete(name: NameArgument, master: MasterOption = None, key_file: KeyFileOption = None) -> None:
    """Delete a schedule. The messages that it has made stay."""
    with Client(master, key_file=key_file) as client:
        if not client.unschedule(name):
            raise InvalidArgument(f"there is no schedule {name!r}; see `blizzard schedule list`")
