"""The `enqueue`, `publish` and `dequeue` commands."""

import enum
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from blizzard import BlizzardError, Client
from blizzard.actors.client.api.handles import operations_of, settle
from blizzard.actors.client.api.item import Sendable, with_options
from blizzard.cli.decode import AsOfOption
from blizzard.cli.lines import read_lines
from blizzard.cli.options import (
    KeyFileOption,
    MasterOption,
    QueueArgument,
    duration_option,
)
from blizzard.wire.values import Verdict

# `enqueue_many` keeps every id until it returns, and a pipe may never end.
ENQUEUE_CALL_MESSAGES_MAX = 100_000
DEQUEUE_CALL_MESSAGES_MAX = 500


class Format(enum.StrEnum):
    LINES = "lines"
    DYNAMODB = "dynamodb"


FilesArgument = Annotated[
    list[Path] | None, typer.Argument(metavar="[FILE]...", help="Default: standard input.")
]
FormatOption = Annotated[
    Format, typer.Option("--format", help="A message a line, or a message a change record.")
]
KeyOption = Annotated[
    str | None,
    typer.Option("--key", metavar="KEY", help="Have them worked on one at a time, in order."),
]
DelayOption = Annotated[float | None, duration_option("Hold them back this long.")]
TtlOption = Annotated[float | None, duration_option("Expire them after this.")]
HeaderOption = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="May be given several times.")
]
PriorityOption = Annotated[
    int, typer.Option(metavar="N", help="From -100 to 100. The highest goes first.")
]
TenantOption = Annotated[
    str | None,
    typer.Option("--tenant", metavar="TENANT", help="Whose they are. Tenants take turns."),
]


def enqueue(
    name: QueueArgument,
    files: FilesArgument = None,
    input_format: FormatOption = Format.LINES,
    as_of: AsOfOption = None,
    key: KeyOption = None,
    delay: DelayOption = None,
    ttl: TtlOption = None,
    header: HeaderOption = None,
    priority: PriorityOption = 0,
    tenant: TenantOption = None,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Add messages to a queue, from files or standard input."""
    options = key, delay, ttl, None, parse_headers(header), priority, tenant
    messages = read_messages(files or [], input_format, as_of, options)
    with Client(master, key_file=key_file) as client:
        send(client.queue(name).enqueue_many, messages, "enqueued")


def publish(
    name: Annotated[str, typer.Argument(metavar="TOPIC", help="The topic's name.")],
    files: FilesArgument = None,
    input_format: FormatOption = Format.LINES,
    as_of: AsOfOption = None,
    key: KeyOption = None,
    delay: DelayOption = None,
    ttl: TtlOption = None,
    header: HeaderOption = None,
    priority: PriorityOption = 0,
    tenant: TenantOption = None,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Add messages to every queue that subscribes to a topic, from files or standard input."""
    options = key, delay, ttl, None, parse_headers(header), priority, tenant
    messages = read_messages(files or [], input_format, as_of, options)
    with Client(master, key_file=key_file) as client:
        topic = client.topic(name)
        stats = topic.stats()
        if not stats["subscriptions"] and not stats["retention"]:
            warning = f"warning: {name} has no subscription and no retention, so nothing is kept"
            print(warning, file=sys.stderr)
        send(topic.publish_many, messages, "published")


def read_messages(
    paths: list[Path], input_format: Format, as_of: str | None, options: tuple[Any, ...]
) -> Iterator[Sendable]:
    from blizzard.actors.decoder.files import read_change_records

    with_options(b"", *options)  # Bad options should not have to wait for the first line.
    for path in paths:
        path.stat()  # A mistyped name should stop the command before anything is sent.
    if input_format is Format.DYNAMODB:
        bodies = read_change_records(paths, as_of=as_of)
    elif as_of is None:
        bodies = read_lines(paths)
    else:
        raise typer.BadParameter("it is only for --format dynamodb", param_hint="--as-of")
    return (with_options(body, *options) for body in bodies)


def parse_headers(texts: list[str] | None) -> dict[str, str] | None:
    return dict(map(parse_header, texts)) if texts else None


def parse_header(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise typer.BadParameter(f"{text!r} has no '='; write NAME=VALUE", param_hint="--header")
    return name, value


def send(
    send_many: Callable[[Iterable[Sendable]], list[str]], bodies: Iterable[Sendable], verb: str
) -> None:
    """Prints how many went in. So does an error, so that the user can resume."""
    confirmed = 0
    input_errors: list[Exception] = []

    def until_bad_input() -> Iterator[Sendable]:
        try:
            yield from bodies
        except (BlizzardError, OSError) as error:
            input_errors.append(error)

    good_bodies = until_bad_input()
    try:
        while ids := send_many(itertools.islice(good_bodies, ENQUEUE_CALL_MESSAGES_MAX)):
            confirmed += len(ids)
    except BlizzardError as error:
        raise with_progress(error, confirmed + len(error.ids), verb) from None
    if input_errors:
        raise with_progress(input_errors[0], confirmed, verb)
    print(verb, count_of_messages(confirmed), flush=True)


def with_progress(error: Exception, confirmed: int, verb: str) -> Exception:
    if confirmed:
        error.add_note(f"{verb} {count_of_messages(confirmed)} before that")
    return error


def count_of_messages(count: int) -> str:
    return "1 message" if count == 1 else f"{count} messages"


def dequeue(
    name: QueueArgument,
    count: Annotated[int, typer.Option(min=1, metavar="N", help="The most to take.")] = 1,
    wait: Annotated[float, duration_option("How long to wait each time the queue is empty.")] = 0,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Print messages, one a line, acknowledging each after it is printed."""
    # Not sys.stdout.buffer: under PYTHONUNBUFFERED it may take only a part of a write.
    with (
        Client(master, key_file=key_file) as client,
        open(sys.stdout.fileno(), "wb", closefd=False) as output,
    ):
        queue = client.queue(name)
        while count > 0:
            messages = queue.dequeue_many(min(count, DEQUEUE_CALL_MESSAGES_MAX), wait=wait)
            if not messages:
                return
            try:
                output.writelines(message.body + b"\n" for message in messages)
                output.flush()
            except OSError:
                # A closed pipe is no fault of the messages, so it costs them no attempt.
                operations = operations_of(client)
                operations.result(settle(operations, messages, Verdict.RETURN))
                raise
            queue.ack_many(messages)
            count -= len(messages)
