"""Send change records through a replicated queue into a table, killing a node on the way."""

import json
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, track
from rich.table import Column, Table
from rich.text import Text

from blizzard import BlizzardError, Client, LocalCluster
from blizzard.actors.decoder.files import read_change_records, read_changes
from examples.demo.orders import order_history
from examples.demo.replay import differences, read_records, replay

CHANGE_COUNT = 50_000
ORDER_COUNT = 2_500
VICTIM = "node-1"
ROWS_SHOWN = 5
COLUMNS_SHOWN = 7

console = Console(markup=False, highlight=False, soft_wrap=True)
progress_console = Console(stderr=True)


class DemoFailed(BlizzardError):
    """A step of the demo did not end as it should."""


class Demo:
    """The steps, on one running cluster."""

    def __init__(
        self, cluster: LocalCluster, client: Client, scratch: Path, database: Path
    ) -> None:
        self._cluster = cluster
        self._client = client
        self._scratch = scratch
        self._database = database
        self._has_killed = False

    def send(self, name: str, paths: Sequence[Path], count: int) -> None:
        queue = self._client.create_queue(name, tolerate=1)
        started = time.monotonic()
        records = iter(
            track(
                read_change_records(paths),
                "Enqueueing",
                total=count,
                console=progress_console,
                transient=True,
                disable=not progress_console.is_terminal,
            )
        )
        sent = len(queue.enqueue_many(islice(records, count // 2)))
        if not self._has_killed:
            self._cluster._processes.kill(VICTIM)
            self._has_killed = True
            console.print(f"Killed {VICTIM} after {sent:,} of {count:,} records.")
        sent += len(queue.enqueue_many(records))
        console.print(f"Enqueued {_pace(sent, started)}, each synced on two nodes.")

    def decode(self, name: str, count: int) -> None:
        config, log = self._scratch / "stream.json", self._scratch / "decoder.log"
        settings = {"streamType": "blizzard", "stream.blizzard.topic.name": name}
        config.write_text(json.dumps({"streamConfigs": settings}))
        command = [sys.executable, "-m", "blizzard", "decoder", "--until-idle"]
        command += ["--config", str(config), "--sqlite", str(self._database)]
        command += ["--master", self._cluster.address]
        started = time.monotonic()
        with log.open("w") as log_file, subprocess.Popen(command, stderr=log_file) as decoder:
            try:
                self._follow(decoder, name, count)
            finally:
                decoder.terminate()
        if decoder.returncode != 0:
            raise DemoFailed(f"the decoder failed:\n{log.read_text()}")
        console.print(f"Decoded {_pace(count, started)} into the table {name}.")

    def check(self, name: str, paths: Sequence[Path]) -> None:
        expected = replay(chain.from_iterable(map(read_records, paths)))
        if problems := differences(expected, self._database, name):
            raise DemoFailed("\n".join(["the table differs from the input:", *problems[:10]]))
        self._show_first_rows(name)
        rows = "1 live row" if len(expected) == 1 else f"{len(expected):,} live rows"
        console.print(f"The table matches an independent replay of the input: {rows}.")

    def _follow(self, decoder: subprocess.Popen[bytes], name: str, count: int) -> None:
        with Progress(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            console=progress_console,
            transient=True,
            disable=not progress_console.is_terminal,
        ) as progress:
            task = progress.add_task("Decoding", total=count)
            while decoder.poll() is None:
                [queue] = [q for q in self._client.status()["queues"] if q["name"] == name]
                progress.update(task, completed=count - queue["ready"] - queue["leased"])
                time.sleep(0.1)

    def _show_first_rows(self, name: str) -> None:
        with closing(sqlite3.connect(self._database)) as database:
            cursor = database.execute(f"select * from {name} order by 1 limit {ROWS_SHOWN}")
            columns = [description[0] for description in cursor.description]
            rows = cursor.fetchall()
        if not rows:
            return
        hidden_count = len(columns) - COLUMNS_SHOWN
        table = Table(
            *(Column(Text(column)) for column in columns[:COLUMNS_SHOWN]),
            caption=f"and {hidden_count} more columns" if hidden_count > 0 else None,
            box=None,
        )
        for row in rows:
            table.add_row(
                *(Text("" if cell is None else str(cell)) for cell in row[:COLUMNS_SHOWN])
            )
        console.print(table, soft_wrap=False)


def _pace(count: int, started: float) -> str:
    seconds = time.monotonic() - started
    return f"{count:,} records in {seconds:.1f} s ({count / seconds:,.0f} a second)"


def _generate_orders(path: Path) -> Path:
    console.print(f"Generating {CHANGE_COUNT:,} changes to {ORDER_COUNT:,} orders.")
    with path.open("w") as file:
        file.writelines(f"{record}\n" for record in order_history(CHANGE_COUNT, ORDER_COUNT))
    return path


def _group_by_key(paths: Sequence[Path]) -> list[tuple[list[Path], int]]:
    """Count the records, and keep files apart whose keys show them to be of different tables."""
    groups: dict[frozenset[str], tuple[list[Path], int]] = {}
    for path in paths:
        keys = [frozenset(change.key) for change in read_changes([path])]
        if not path.is_file():
            raise DemoFailed(f"the demo reads its input twice; save {path} as a file first")
        if not keys:
            raise DemoFailed(f"{path} holds no change records")
        members, count = groups.get(keys[0], ([], 0))
        groups[keys[0]] = [*members, path], count + len(keys)
    return list(groups.values())


def _run(files: Sequence[Path], scratch: Path) -> None:
    groups = _group_by_key(files or [_generate_orders(scratch / "orders.jsonl")])
    # Apart from the scratch directory, as the table is left behind for the user to query.
    database = Path(tempfile.mkdtemp(prefix="blizzard-demo-")) / "table.sqlite"
    with LocalCluster(scratch / "cluster", nodes=3) as cluster, Client(cluster.address) as client:
        console.print(f"Started a master at {cluster.address} and three nodes.")
        demo = Demo(cluster, client, scratch, database)
        for number, (paths, count) in enumerate(groups, start=1):
            name = "changes" if number == 1 else f"changes_{number}"
            demo.send(name, paths, count)
            demo.decode(name, count)
            demo.check(name, paths)
    console.print(f"Query it with: sqlite3 {database} 'select * from changes'")


def main(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE]...",
            help="DynamoDB Streams records or Lambda events; a generated order history by default.",
        ),
    ] = None,
) -> None:
    """Send change records through a replicated queue into a table, killing a node on the way."""
    try:
        with tempfile.TemporaryDirectory(prefix="blizzard-demo-") as scratch:
            _run(files or [], Path(scratch))
    except BlizzardError as error:
        raise SystemExit(f"demo: {error}") from None


if __name__ == "__main__":
    app = typer.Typer(add_completion=False)
    app.command()(main)
    app(prog_name="bin/demo")
