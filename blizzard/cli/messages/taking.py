"""The `dequeue` command."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, BinaryIO, Literal

import typer

from blizzard import Client
from blizzard.actors.client.api.blocking import receive
from blizzard.actors.client.api.handles import operations_of, settle, take
from blizzard.cli.messages.jsonl import line_of
from blizzard.cli.messages.output import binary_output, wait_until_safe
from blizzard.cli.options import KeyFileOption, MasterOption, QueueArgument, duration_option
from blizzard.wire.values import Verdict

CALL_MESSAGES_MAX = 500


def dequeue(
    name: QueueArgument,
    count: Annotated[int, typer.Option(min=1, metavar="N", help="The most to take.")] = 1,
    wait: Annotated[float, duration_option("How long to wait each time the queue is empty.")] = 0,
    output_format: Annotated[
        Literal["lines", "jsonl"],
        typer.Option("--format", help="Only bodies, or whole messages that `enqueue` can read."),
    ] = "lines",
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Print messages, one a line, acknowledging each after it is printed."""
    with Client(master, key_file=key_file) as client, _output_of(name) as output:
        queue, operations = client.queue(name), operations_of(client)
        # One message of each key a call would make a move slow, and shuffle the keys.
        key_runs = output_format == "jsonl"
        while count > 0:
            call = take([queue], min(count, CALL_MESSAGES_MAX), wait, key_runs=key_runs)
            if not (messages := receive(operations, call)):
                return
            try:
                if output_format == "jsonl":
                    output.writelines(map(line_of, messages))
                    output.flush()
                    wait_until_safe(output)
                else:
                    output.writelines(message.body + b"\n" for message in messages)
                    output.flush()
            except OSError:
                # A closed pipe is no fault of the messages, so it costs them no attempt.
                operations.result(settle(operations, messages, Verdict.RETURN))
                raise
            queue.ack_many(messages)
            count -= len(messages)


@contextmanager
def _output_of(name: str) -> Iterator[BinaryIO]:
    try:
        with binary_output() as output:
            yield output
    except OSError as error:
        error.add_note(f"the messages that were not written stay in {name}; write them elsewhere")
        raise
