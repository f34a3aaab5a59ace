"""The `result` command."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Annotated, Literal

import typer

from blizzard import Client, MessageFailed, NotDone
from blizzard.actors.client.api.results import Ending
from blizzard.cli.messages.endings import endings
from blizzard.cli.messages.ids import read_ids
from blizzard.cli.messages.jsonl import as_line, as_value
from blizzard.cli.messages.output import binary_output
from blizzard.cli.options import KeyFileOption, MasterOption, duration_option
from blizzard.cli.tables import printable


def result(
    arguments: Annotated[
        list[str],
        typer.Argument(metavar="ID...", help="The messages' ids, or - for standard input's."),
    ],
    wait: Annotated[float, duration_option("How long to wait, in all, for them to end.")] = 0,
    output_format: Annotated[
        Literal["lines", "jsonl", "raw"],
        typer.Option(
            "--format", help="A result a line, each with its id and state, or just bytes."
        ),
    ] = "lines",
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Print the results that messages were acknowledged with, in the order given."""
    ids = read_ids(arguments)
    missing, first_cause = 0, ""
    with (
        Client(master, key_file=key_file) as client,
        binary_output() as output,
        closing(_Bar(len(ids), len(ids) > 1 and wait > 0 and sys.stderr.isatty())) as bar,
    ):
        for ended, next_ones in endings(client, ids, wait):
            with bar.advanced(ended, makes_way=bool(next_ones) and output.isatty()):
                for id, ending in next_ones:
                    output.write(_shown(id, ending, output_format))
                    if not isinstance(ending, bytes):
                        missing, first_cause = missing + 1, first_cause or _cause(id, ending)
                output.flush()
    if missing:
        count = f"no result for {missing} of {len(ids)}, and the first: " if len(ids) > 1 else ""
        raise NotDone(count + printable(first_cause))


def _shown(id: str, ending: Ending | None, output_format: str) -> bytes:
    if output_format != "jsonl":
        # An empty line for one that has none keeps the others beside their ids.
        return (ending if isinstance(ending, bytes) else b"") + b"\n" * (output_format == "lines")
    if isinstance(ending, bytes):
        return as_line(id=id, state="done", result=as_value(ending), error=None)
    if isinstance(ending, MessageFailed):
        return as_line(id=id, state=ending.state, result=None, error=ending.error)
    if ending is None:
        return as_line(id=id, state="unfinished", result=None, error=None)
    return as_line(id=id, state="unknown", result=None, error=str(ending))


def _cause(id: str, error: Exception | None) -> str:
    return str(error or f"message {id} is unfinished; give it more time with --wait")


class _Bar:
    def __init__(self, total: int, is_shown: bool) -> None:
        self._progress = None
        if is_shown:
            from rich.console import Console
            from rich.progress import MofNCompleteColumn, Progress

            columns = (*Progress.get_default_columns(), MofNCompleteColumn())
            console = Console(stderr=True)
            self._progress = Progress(
                *columns, console=console, transient=True, redirect_stdout=False
            )
            self._task = self._progress.add_task("ended", total=total)
            self._progress.start()

    @contextmanager
    def advanced(self, count: int, makes_way: bool) -> Iterator[None]:
        if self._progress:
            self._progress.advance(self._task, count)
            if makes_way:
                self._progress.stop()
        yield
        if self._progress:
            self._progress.start()

    def close(self) -> None:
        if self._progress:
            self._progress.stop()
