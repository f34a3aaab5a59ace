"""The `topic` commands."""

import json
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from blizzard import Client, InvalidArgument, QueueConflict, TopicSettings
from blizzard.actors.client.api.handles import operations_of
from blizzard.actors.client.api.listing import pages_of_topics
from blizzard.actors.client.api.values.shapes import IfExists, Scope
from blizzard.cli.confirming import YesOption, confirm, should_ask
from blizzard.cli.messages import count_of_messages
from blizzard.cli.options import (
    DURATION,
    JsonOption,
    KeyFileOption,
    MasterOption,
    QueueArgument,
    duration_option,
    parse_duration,
)
from blizzard.cli.tables import print_subscriptions, print_topics
from blizzard.wire.topics import read_policy

app = typer.Typer(help="Create topics, and subscribe queues to them.", no_args_is_help=True)

# In 2001. A smaller number was meant as a duration or a date, and would replay everything.
_EPOCH_SECONDS_MIN = 10**9

TopicArgument = Annotated[str, typer.Argument(metavar="TOPIC", help="The topic's name.")]
TolerateOption = Annotated[
    int | None, typer.Option(metavar="F", help="How many node losses to survive. Default: 1.")
]
RetentionOption = Annotated[
    str | None,
    typer.Option(metavar="DURATION|none", help="Keep messages this long, to be replayed."),
]
DedupWindowOption = Annotated[
    float | None, duration_option("How long a dedup id repels duplicates. Default: 5m.")
]


def parse_time(text: str) -> float:
    """Seconds since the epoch, from those, from a duration before now, or from ISO 8601."""
    if match := DURATION.fullmatch(text):
        seconds = parse_duration(text)
        if match[2]:
            return max(0.0, time.time() - seconds)
        if not seconds or seconds >= _EPOCH_SECONDS_MIN:
            return seconds
    else:
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
            return max(0.0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    raise typer.BadParameter(
        f"{text!r} is not a time; write it like 7d for a week ago, like 2024-05-01T12:00:00Z, "
        "or 0 for all that is retained"
    )


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="Up to 200 letters, digits, '_', '-' and '.'.")],
    tolerate: TolerateOption = None,
    retention: RetentionOption = None,
    dedup_window: DedupWindowOption = None,
    if_exists: Annotated[
        IfExists,
        typer.Option(help="If the topic has other settings: fail, keep them, or apply these."),
    ] = "check",
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Create a topic, unless it already exists."""
    settings = _given(tolerate, retention, dedup_window)
    with Client(master, key_file=key_file) as client:
        try:
            client.create_topic(name, if_exists=if_exists, **settings)
        except QueueConflict as conflict:
            conflict.add_note(
                "the command for that is `blizzard topic set`, or add `--if-exists update`"
            )
            raise


@app.command("set")
def configure(
    context: typer.Context,
    name: TopicArgument,
    tolerate: TolerateOption = None,
    retention: RetentionOption = None,
    dedup_window: DedupWindowOption = None,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Change a topic's settings, for its retained messages too. `--retention none` keeps none."""
    if not (settings := _given(tolerate, retention, dedup_window)):
        context.fail("Give a setting to change, such as --retention 7d.")
    with Client(master, key_file=key_file) as client:
        client.topic(name).configure(**settings)


@app.command("list")
def list_topics(
    prefix: Annotated[str, typer.Option(help="Only the topics whose names start so.")] = "",
    names: Annotated[bool, typer.Option("--names", help="Only their names, one a line.")] = False,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """List the topics and what they retain."""
    with Client(master, key_file=key_file) as client:
        if names:
            print("".join(f"{name}\n" for name in client.topics(prefix)), end="", flush=True)
            return
        operations, found = operations_of(client), list[Any]()
        for page in pages_of_topics(operations, found, prefix):
            operations.result(page)
    print_topics(found)


@app.command()
def subscribe(
    name: TopicArgument,
    queue: QueueArgument,
    where: Annotated[
        str,
        typer.Option(metavar="JSON", help="""A filter policy, such as '{"region": ["de"]}'."""),
    ] = "{}",
    scope: Annotated[
        Scope, typer.Option(help="What the filter looks at: the headers, or a JSON body.")
    ] = "headers",
    since: Annotated[
        float | None,
        typer.Option(
            parser=parse_time,
            metavar="TIME",
            help="First replay what is retained from then: 7d, 2024-05-01T12:00:00Z, or 0 for all.",
        ),
    ] = None,
    fallback: Annotated[
        str | None, typer.Option(metavar="QUEUE", help="Takes the messages while QUEUE is deleted.")
    ] = None,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Have a queue get the topic's messages, or replace its filter. Returns once it is live."""
    policy = _parse_policy(where)
    with Client(master, key_file=key_file) as client:
        topic = client.topic(name)
        if since is not None:
            if any((of["queue"], of["state"]) == (queue, "live") for of in topic.subscriptions()):
                _warn(f"{queue} is subscribed already; to replay into it, unsubscribe it first")
            elif not topic.stats()["retention"]:
                _warn(f"{name} has no --retention, so there is nothing to replay")
        topic.subscribe(queue, policy, scope, since, fallback=fallback)


@app.command()
def subscriptions(
    name: TopicArgument,
    as_json: JsonOption = False,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """List the queues that are subscribed, with their filters."""
    with Client(master, key_file=key_file) as client:
        found = client.topic(name).subscriptions()
    if as_json:
        print(json.dumps(found, indent=2), flush=True)
    else:
        print_subscriptions(found)


@app.command()
def unsubscribe(
    name: TopicArgument,
    queue: QueueArgument,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Give a queue no more of the topic's messages. Those that it has stay."""
    with Client(master, key_file=key_file) as client:
        if not client.topic(name).unsubscribe(queue):
            raise InvalidArgument(
                f"{queue!r} is not subscribed to {name!r}; "
                f"see `blizzard topic subscriptions {name}`"
            )


@app.command()
def delete(
    name: TopicArgument,
    yes: YesOption = False,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Delete a topic with its subscriptions and what it retains. Queues keep their messages."""
    with Client(master, key_file=key_file) as client:
        topic = client.topic(name)
        if should_ask(yes):
            retained = count_of_messages(topic.stats()["retained"])
            confirm(f"Delete {name}, its subscriptions and the {retained} that it retains?")
        topic.delete()


def _given(
    tolerate: int | None, retention: str | None, dedup_window: float | None
) -> TopicSettings:
    settings = TopicSettings()
    if tolerate is not None:
        settings["tolerate"] = tolerate
    if dedup_window is not None:
        settings["dedup_window"] = dedup_window
    if retention is not None:
        try:
            settings["retention"] = None if retention == "none" else parse_duration(retention)
        except typer.BadParameter as error:
            advice = f"{error.message}, or none"
            raise typer.BadParameter(advice, param_hint="--retention") from None
    return settings


def _parse_policy(text: str) -> dict[str, Any]:
    # An empty text is more often an unset variable than a wish for every message.
    try:
        if isinstance(policy := read_policy(text), dict):
            return policy
        cause = f"{text!r:.80} is not a JSON object"
    except InvalidArgument as error:
        cause = str(error)
    advice = f"""{cause}; write it like '{{"region": ["de"]}}', with the quotes"""
    raise typer.BadParameter(advice, param_hint="--where")


def _warn(text: str) -> None:
    print("warning:", text, file=sys.stderr)
