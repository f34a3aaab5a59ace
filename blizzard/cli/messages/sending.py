"""The `enqueue` and `publish` commands."""

import enum
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from blizzard import BlizzardError, Client, Item
from blizzard.actors.client.api.values.item import Sendable, unpack
from blizzard.cli.decode import AsOfOption
from blizzard.cli.messages import count_of_messages, jsonl
from blizzard.cli.messages.ids import FROM_INPUT, read_ids
from blizzard.cli.messages.lines import STANDARD_INPUT, read_lines, sources, standard_input
from blizzard.cli.messages.unsent import Unsent
from blizzard.cli.options import (
    KeyFileOption,
    MasterOption,
    QueueArgument,
    duration_option,
)
from blizzard.wire.limits import MIB

# A call's ids, and a pipe's lines, are kept until it returns, and a pipe may never end.
CALL_MESSAGES_MAX = 100_000
CALL_BYTES_MAX = 64 * MIB

SendMany = Callable[[Iterable[Sendable]], list[str]]


class Format(enum.StrEnum):
    LINES = "lines"
    JSONL = "jsonl"
    DYNAMODB = "dynamodb"


FilesArgument = Annotated[
    list[Path] | None, typer.Argument(metavar="[FILE]...", help="Default: standard input.")
]
FormatOption = Annotated[
    Format,
    typer.Option(
        "--format",
        help="A body a line, whole messages as `dequeue` prints them, or change records.",
    ),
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
    int | None, typer.Option(metavar="N", help="From -100 to 100. The highest goes first.")
]
TenantOption = Annotated[
    str | None,
    typer.Option("--tenant", metavar="TENANT", help="Whose they are. Tenants take turns."),
]
AfterOption = Annotated[
    list[str] | None,
    typer.Option(metavar="IDS", help="Hold them back until these messages are done. Repeatable."),
]
IdsOption = Annotated[
    bool, typer.Option("--ids", help="Print their ids, one a line, instead of how many.")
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
    priority: PriorityOption = None,
    tenant: TenantOption = None,
    after: AfterOption = None,
    ids: IdsOption = False,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Add messages to a queue, from files or standard input."""
    paths = named_files(files)
    options = given(key=key, delay=delay, ttl=ttl, priority=priority, tenant=tenant)
    options |= given(headers=parse_headers(header), after=parse_after(after, paths))
    messages, unsent = read_messages(paths, input_format, as_of, options)
    with Client(master, key_file=key_file) as client:
        queue = client.queue(name)
        if unsent:
            queue.stats()  # If it fails before it has read anything, `dequeue` keeps everything.
        send(queue.enqueue_many, messages, unsent, "enqueued", ids)


def publish(
    name: Annotated[str, typer.Argument(metavar="TOPIC", help="The topic's name.")],
    files: FilesArgument = None,
    input_format: FormatOption = Format.LINES,
    as_of: AsOfOption = None,
    key: KeyOption = None,
    delay: DelayOption = None,
    ttl: TtlOption = None,
    header: HeaderOption = None,
    priority: PriorityOption = None,
    tenant: TenantOption = None,
    ids: IdsOption = False,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Add messages to every queue that subscribes to a topic, from files or standard input."""
    options = given(key=key, delay=delay, ttl=ttl, priority=priority, tenant=tenant)
    options |= given(headers=parse_headers(header))
    messages, unsent = read_messages(named_files(files), input_format, as_of, options)
    with Client(master, key_file=key_file) as client:
        topic = client.topic(name)
        stats = topic.stats()
        if not stats["subscriptions"] and not stats["retention"]:
            warning = f"warning: {name} has no subscription and no retention, so nothing is kept"
            print(warning, file=sys.stderr)
        send(topic.publish_many, messages, unsent, "published", ids)


def given(**options: object) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def named_files(files: list[Path] | None) -> list[Path]:
    """None at all stands for standard input, and so does a lone `-` unless a file has that name."""
    dash = Path(FROM_INPUT)
    return [] if not files or (files == [dash] and not dash.exists()) else files


def read_messages(
    paths: list[Path], input_format: Format, as_of: str | None, options: dict[str, Any]
) -> tuple[Iterator[Sendable], Unsent | None]:
    Item(b"", **options)  # Bad options should not have to wait for the first line.
    if not paths:
        standard_input()
    for path in paths:
        path.stat()  # A mistyped name should stop the command before anything is sent.
    if input_format is Format.DYNAMODB:
        from blizzard.actors.decoder.files import read_change_records

        bodies = read_change_records(paths, as_of=as_of)
    elif as_of is not None:
        raise typer.BadParameter("it is only for --format dynamodb", param_hint="--as-of")
    elif input_format is Format.LINES:
        bodies = read_lines(paths)
    elif paths or sys.stdin.seekable() or sys.stdin.isatty():
        return jsonl.read_items(sources(paths, jsonl.LINE_BYTES_MAX), options), None
    else:
        unsent = Unsent(sys.stdin.buffer)
        return jsonl.read_items([(STANDARD_INPUT, unsent.lines())], options), unsent
    return (Item(body, **options) for body in bodies) if options else bodies, None


def parse_after(texts: list[str] | None, files: list[Path]) -> list[str] | None:
    if not texts:
        return None
    if FROM_INPUT in texts and not files:
        raise typer.BadParameter(
            "standard input cannot hold both ids and messages; put the messages in a file",
            param_hint="--after",
        )
    # An empty shell variable must not let the messages go at once.
    if not (ids := read_ids(texts)):
        raise typer.BadParameter("it has no id; `enqueue --ids` prints them", param_hint="--after")
    return ids


def parse_headers(texts: list[str] | None) -> dict[str, str] | None:
    return dict(map(parse_header, texts)) if texts else None


def parse_header(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise typer.BadParameter(f"{text!r} has no '='; write NAME=VALUE", param_hint="--header")
    return name, value


def send(
    send_many: SendMany,
    messages: Iterator[Sendable],
    unsent: Unsent | None,
    verb: str,
    prints_ids: bool,
) -> None:
    """Prints how many went in. So does an error, so that the user can resume."""
    confirmed = 0
    with unsent.saved_on_failure() if unsent else nullcontext():
        try:
            for ids in in_calls(send_many, messages):
                confirmed += len(ids)
                if unsent:
                    unsent.confirm(len(ids))
                if prints_ids and ids:
                    print("\n".join(ids), flush=True)
        except (BlizzardError, OSError) as error:
            if confirmed:
                error.add_note(f"{verb} {count_of_messages(confirmed)} before that")
            raise
    if not prints_ids:
        print(verb, count_of_messages(confirmed), flush=True)
    if unsent and unsent.was_interrupted:
        raise KeyboardInterrupt


def in_calls(send_many: SendMany, messages: Iterator[Sendable]) -> Iterator[list[str]]:
    """The ids that each call confirmed, even the one that fails."""
    input_errors: list[Exception] = []

    def for_one_call() -> Iterator[Sendable]:
        size = 0
        try:
            for count, message in enumerate(messages, start=1):
                yield message
                size += unpack(message)[2]
                if count == CALL_MESSAGES_MAX or size >= CALL_BYTES_MAX:
                    return
        except (BlizzardError, OSError) as error:
            input_errors.append(error)

    try:
        while ids := send_many(for_one_call()):
            yield ids
    except BlizzardError as error:
        yield list(error.ids)
        raise
    if input_errors:
        raise input_errors[0]
