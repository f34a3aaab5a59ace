"""The commands that back up a serving cluster, and make a new one from a backup."""

import shlex
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from blizzard.backup.pace import BUSY_RATE
from blizzard.cli.options import KeyFileOption, MasterOption, duration_option, parse_size

if TYPE_CHECKING:
    from blizzard.backup.files import Manifest

_REDRAW_SECONDS = 0.2
_REPORT_SECONDS = 2.0


def backup(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty directory.")],
    busy_rate: Annotated[
        int,
        typer.Option(
            parser=parse_size,
            metavar="SIZE",
            show_default="10MB",
            help="The most to copy in a second while clients are at work.",
        ),
    ] = BUSY_RATE,
    timeout: Annotated[
        float, duration_option("How long to wait for a master, or for a batch's nodes.")
    ] = 30,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Copy a serving cluster as it is at one moment."""
    from blizzard.actors.client.api.values.arguments import as_key
    from blizzard.actors.runtime.masters import master_or_default
    from blizzard.backup.taking import take_backup
    from blizzard.wire.address import parse_addresses

    for name, value in (("--busy-rate", busy_rate), ("--timeout", timeout)):
        if not value:
            raise typer.BadParameter("must be more than 0", param_hint=name)
    masters, key = parse_addresses(master_or_default(master)), as_key(key_file)
    with _interrupted_by_sigterm(), _progress() as on_progress:
        manifest = take_backup(directory, masters, key, busy_rate, timeout, on_progress)
    print(f"backed up {_describe(manifest)}, in {directory}", file=sys.stderr)


def restore(
    source: Annotated[
        Path, typer.Argument(metavar="BACKUP", help="A directory that `backup` wrote.")
    ],
    directory: Annotated[
        Path | None,
        typer.Option("--dir", metavar="DIR", help="A new directory, for the master's and nodes'."),
    ] = None,
    nodes: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="How many nodes. Default: as many as there were."),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Only check that the backup is whole and intact.")
    ] = False,
) -> None:
    """Make a new cluster's directories from a backup."""
    from blizzard.backup.restoring import check_backup, restore_backup

    if check and (directory or nodes):
        raise typer.BadParameter("contradicts --dir and --nodes", param_hint="--check")
    if directory is None:
        if not check:
            raise typer.BadParameter("is needed, unless --check is given", param_hint="--dir")
        with _progress() as on_progress:
            manifest = check_backup(source, on_progress)
        print(f"the backup is intact: {_describe(manifest)}", file=sys.stderr)
        return
    with _interrupted_by_sigterm(), _progress() as on_progress:
        manifest, nodes, copies = restore_backup(source, directory, nodes, on_progress)
    print(f"restored {_describe(manifest)}", file=sys.stderr)
    if copies > nodes:
        print(
            f"some queues keep {copies} copies, and take no new messages until there are that many "
            "nodes or their tolerate is lowered",
            file=sys.stderr,
        )
    command = shlex.join(["blizzard", "up", "--dir", str(directory), "--nodes", str(nodes)])
    print(f"start it with `{command}`, or a server on each directory there", file=sys.stderr)


def _describe(manifest: "Manifest") -> str:
    from rich.filesize import decimal

    messages, queues = (
        f"{count:,} {noun}{'s' * (count != 1)}"
        for count, noun in ((manifest.messages, "message"), (manifest.queues, "queue"))
    )
    return f"{messages} of {queues} ({decimal(manifest.size)}) as of {manifest.taken_at}"


@contextmanager
def _interrupted_by_sigterm() -> Iterator[None]:
    """So that a job which is stopped clears up, as it does on Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _progress() -> Iterator[Callable[[str, int, int], None]]:
    """One line that is redrawn on a terminal, and in a log a line now and then."""
    from rich.filesize import decimal

    is_terminal = sys.stderr.isatty()
    last_doing, due = "", 0.0

    def show(doing: str, done: int, total: int) -> None:
        nonlocal last_doing, due
        if (now := time.monotonic()) < due and doing == last_doing:
            return
        last_doing, due = doing, now + (_REDRAW_SECONDS if is_terminal else _REPORT_SECONDS)
        share = f" of {decimal(total)} ({100 * done // total}%)" if total else ""
        line = f"{doing}: {decimal(done)}{share}"
        print(
            f"\r\x1b[K{line}" if is_terminal else f"{line}\n", end="", file=sys.stderr, flush=True
        )

    try:
        yield show
    finally:
        if is_terminal:
            print("\r\x1b[K", end="", file=sys.stderr)
