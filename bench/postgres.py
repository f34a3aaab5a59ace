"""A decoder from a queue to PostgreSQL, against a bare COPY and MERGE of the same rows."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from bench.decode import PEAK_MEMORY, PEAK_UNITS_PER_MIB, record_lines
from bench.options import DirectoryOption, RepeatsOption
from bench.report import machine, markdown, median_with_spread
from bench.system import BenchError
from blizzard import Client, LocalCluster
from blizzard.actors.decoder.rows.layout import RowLayout, encode_json
from blizzard.wire.dynamodb.records import decode_changes

_Row = tuple[object, ...]

_BATCH_ROWS = 10_000  # As the decoder's.
_TEMPLATE_COUNT = 1_999
_FLAT_GROWTH_MAX = 1.2
_COLUMNS = {
    "order_id": "text",
    "customer": "text",
    "status": "text",
    "total": "numeric",
    "placed_at": "numeric",
    "gift": "boolean",
    "address": "jsonb",
    "lines": "jsonb",
    "_time": "bigint",
    "_deleted": "boolean",
}
_NAMES = ", ".join(_COLUMNS)
_MERGE = f"""
    merge into bare using staged on bare.order_id = staged.order_id
    when matched and staged._deleted then delete
    when matched then update set {", ".join(f"{n} = staged.{n}" for n in list(_COLUMNS)[1:])}
    when not matched and not staged._deleted then
        insert values ({", ".join(f"staged.{name}" for name in _COLUMNS)})"""
_OURS = "blizzard decoder, from a queue"
_BARE = "COPY and MERGE of rows that are decoded already"
_DECODING = "the same, decoding records that are in memory"


def postgres(
    rows: Annotated[int, typer.Option(min=10, help="Changes in each repeat.")] = 100_000,
    repeats: RepeatsOption = 3,
    memory: Annotated[bool, typer.Option(help="Also run ten times as many, once.")] = True,
    directory: DirectoryOption = Path("."),
) -> None:
    """Time a decoder into PostgreSQL against a bare COPY and MERGE, and watch its memory."""
    from tests.harness.postgres import PostgresServer, query, why_unavailable

    if reason := why_unavailable():
        raise BenchError(reason)
    records = list(_batches(rows))
    batches = list(map(_as_rows, records))
    rates: dict[str, list[float]] = {_BARE: [], _DECODING: [], _OURS: []}
    peaks = []
    with (
        PostgresServer(directory, syncs=True) as server,
        tempfile.TemporaryDirectory(dir=directory) as scratch,
        LocalCluster(Path(scratch, "cluster")) as cluster,
    ):
        for _ in range(repeats):
            rates[_DECODING].append(rows / _time_bare(server.new_schema(), map(_as_rows, records)))
            url = server.new_schema()
            rates[_BARE].append(rows / _time_bare(url, batches))
            seconds, peak = _run_decoder(url, cluster.address, Path(scratch), rows)
            rates[_OURS].append(rows / seconds)
            peaks.append(peak)
            ours, bare = (f"(select {_NAMES} from {table})" for table in ("changes", "bare"))
            if query(url, f"({ours} except {bare}) union all ({bare} except {ours}) limit 1"):
                raise BenchError("the two tables differ")
        [version] = query(url, "show server_version")[0].values()
        print(f"{rows:,} changes, two to a key; {machine()}, PostgreSQL {version.split()[0]}\n")
        cells = [
            [name, median_with_spread(samples), f"{median(rates[_OURS]) / median(samples):.2f}"]
            for name, samples in rates.items()
        ]
        print(markdown(["writer", "rows a second", "the decoder's share"], cells), end="\n\n")
        if memory:
            url = server.new_schema()
            seconds, peak = _run_decoder(url, cluster.address, Path(scratch), 10 * rows)
            print(
                f"The decoder's peak memory: {max(peaks):.0f} MiB, and {peak:.0f} MiB for "
                f"{10 * rows:,} changes, at {10 * rows / seconds:,.0f} a second"
            )
            # A smaller run never fills a batch and the one behind it.
            if rows >= 5 * _BATCH_ROWS and peak > max(peaks) * _FLAT_GROWTH_MAX:
                raise BenchError("the decoder's memory grows with its input")


def _batches(count: int) -> Iterator[list[bytes]]:
    """Records for `count // 2` keys in no order, each changed once in either half."""
    variable = re.compile(rb"order-\d{8}|(?<=DateTime\":)\d+")
    templates = [
        variable.sub(lambda found: b"%(at)d" if found[0].isdigit() else b"order-%(key)08d", line)
        for line in record_lines(_TEMPLATE_COUNT)
    ]
    key_count = count // 2
    records = (
        templates[number % _TEMPLATE_COUNT]
        % {b"key": number % key_count * 48_271_003 % 10**8, b"at": 1_700_000_000 + number}
        for number in range(count)
    )
    while batch := list(islice(records, min(_BATCH_ROWS, key_count))):
        yield batch


def _as_rows(records: Sequence[bytes]) -> list[_Row]:
    layout = RowLayout()
    rows = (layout.row(decode_changes(record)[0]) for record in records)
    return [
        tuple(
            encode_json(row[name]).decode() if kind == "jsonb" else row[name]
            for name, kind in _COLUMNS.items()
        )
        for row in rows
    ]


def _time_bare(url: str, batches: Iterable[Sequence[_Row]]) -> float:
    """Nothing checks the rows' order or types, or remembers a deleted key."""
    import psycopg

    with psycopg.connect(url) as database, database.cursor() as cursor:
        columns = ", ".join(map(" ".join, _COLUMNS.items()))
        cursor.execute(f"create table bare ({columns}, primary key (order_id))")
        cursor.execute("create temporary table staged (like bare) on commit delete rows")
        database.commit()
        began = time.perf_counter()
        for batch in batches:
            with cursor.copy("copy staged from stdin") as copy:
                for row in batch:
                    copy.write_row(row)
            cursor.execute(_MERGE)
            database.commit()
        return time.perf_counter() - began


def _run_decoder(url: str, master: str, directory: Path, count: int) -> tuple[float, float]:
    """The seconds from its first read to its last ack, and its peak MiB."""
    with Client(master) as client:
        queue = client.create_queue("changes")
        for batch in _batches(count):
            queue.enqueue_many(batch)
    config = directory / "config.json"
    stream = {"streamType": "blizzard", "stream.blizzard.topic.name": "changes"}
    config.write_text(json.dumps({"streamConfigs": stream}))
    command = [sys.executable, "-c", PEAK_MEMORY, sys.executable, "-m", "blizzard", "decoder"]
    command += ["--config", str(config), "--postgres", url, "--master", master, "--until-idle"]
    ended = subprocess.run(command, capture_output=True, text=True)
    if ended.returncode:
        raise BenchError(f"the decoder failed: {ended.stderr}")
    times = {
        entry["event"]: datetime.fromisoformat(entry["timestamp"]).timestamp()
        for entry in map(json.loads, ended.stderr.splitlines())
    }
    seconds = times["decoder stopped"] - times["decoder started"]
    return seconds, int(ended.stdout) / PEAK_UNITS_PER_MIB
