"""`bin/bench backup`."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from bench import report
from bench.churn.cluster import MB, fresh_cluster
from bench.options import DirectoryOption, RepeatsOption, SecondsOption, SizeOption
from bench.probe import TRAFFIC, probing
from bench.system import BenchError
from bench.usage import resident_bytes
from bench.watching import announce
from blizzard import Client
from blizzard.actors.runtime.syncing import sync_file
from blizzard.cli.options import parse_size
from blizzard.supervisor import MASTER, Supervisor

_BLIZZARD = [sys.executable, "-m", "blizzard"]
_BYTES_A_CALL = 8 * MB
_POLL_SECONDS = 0.01
# For the master to count the cluster as idle.
_REST_SECONDS = 1.1

Figures = dict[str, float]


def backup(
    backlog: Annotated[
        int, typer.Option(parser=parse_size, metavar="SIZE", help="How much is waiting.")
    ] = 1000 * MB,
    size: SizeOption = 1000,
    seconds: SecondsOption = 3,
    repeats: RepeatsOption = 3,
    directory: DirectoryOption = Path("."),
) -> None:
    """Time a backup and a restore against the disk's rate, and clients' calls beside a backup."""
    with fresh_cluster(directory) as (processes, client):
        announce("filling", f"a queue with {backlog / MB:,.0f} MB")
        messages = _fill(client, backlog, size)
        scratch = processes.directory / "scratch"
        idle = [_idle(processes, scratch, backlog, messages) for _ in range(repeats)]
        busy = [_busy(processes, scratch, seconds) for _ in range(repeats)]
    print(
        f"{messages:,} messages of {size:,} bytes, two copies on three nodes; {report.machine()}.\n"
        f"The median of {repeats} repeats. Rates include the command's start.\n"
    )
    rows = [
        [name, report.number(statistics.median(each[name] for each in runs))]
        for runs in (idle, busy)
        for name in runs[0]
    ]
    print(report.markdown(["figure", "measured"], rows))


def _fill(client: Client, backlog: int, size: int) -> int:
    queue, count = client.create_queue("backlog"), max(1, backlog // size)
    bodies = [os.urandom(size) for _ in range(min(count, 1 + _BYTES_A_CALL // size))]
    for start in range(0, count, len(bodies)):
        queue.enqueue_many(bodies[: count - start])
    return count


def _idle(processes: Supervisor, scratch: Path, backlog: int, messages: int) -> Figures:
    scratch.mkdir()
    time.sleep(_REST_SECONDS)
    disk_rate = backlog / _time_plain_write(scratch / "plain", backlog)
    took, peak = _run("backup", str(scratch / "backup"), "--master", processes.address)
    if f'"messages": {messages},' not in (scratch / "backup" / "backup.json").read_text():
        raise BenchError(f"the backup does not have the {messages} messages")
    back, back_peak = _run("restore", str(scratch / "backup"), "--dir", str(scratch / "restored"))
    shutil.rmtree(scratch)
    return {
        "the disk, writing one file and syncing it, MB/s": disk_rate / MB,
        "backup of an idle cluster, MB/s": backlog / took / MB,
        "as a share of the disk's rate, %": 100 * backlog / took / disk_rate,
        "the backup's peak memory, MB": peak / MB,
        "restore, MB/s": backlog / back / MB,
        "the restore's peak memory, MB": back_peak / MB,
    }


def _busy(processes: Supervisor, scratch: Path, seconds: float) -> Figures:
    command = [*_BLIZZARD, "backup", str(scratch), "--master", processes.address]
    with probing(processes.address, processes.pid(MASTER)) as calls:
        alone = _span(seconds)
        with subprocess.Popen(command, stderr=subprocess.PIPE) as child:
            assert child.stderr is not None
            child.stderr.readline()  # It has its cut.
            beside = _span(seconds)
            copied = sum(path.stat().st_size for path in scratch.iterdir())
            child.terminate()
    shutil.rmtree(scratch)
    traffic = [each for each in calls.timings if each.measure == TRAFFIC]
    without, during = (
        _p99([each.seconds for each in traffic if each.end >= start and each.start <= end])
        for start, end in (alone, beside)
    )
    return {
        "a client's p99 with no backup, ms": 1000 * without,
        "a client's p99 beside a backup, ms": 1000 * during,
        "the one over the other": during / without,
        "backup of that busy cluster, MB/s": copied / seconds / MB,
    }


def _span(seconds: float) -> tuple[float, float]:
    start = time.monotonic()
    time.sleep(seconds)
    return start, time.monotonic()


def _p99(samples: list[float]) -> float:
    return sorted(samples)[len(samples) * 99 // 100]


def _time_plain_write(path: Path, size: int) -> float:
    chunk = os.urandom(MB)
    start = time.monotonic()
    with path.open("wb", buffering=0) as file:
        for offset in range(0, size, MB):
            file.write(chunk[: size - offset])
        sync_file(file.fileno())
    took = time.monotonic() - start
    path.unlink()
    return took


def _run(*arguments: str) -> tuple[float, int]:
    """Returns the command's seconds, and its peak memory."""
    start, peak = time.monotonic(), 0
    with subprocess.Popen([*_BLIZZARD, *arguments], stderr=subprocess.PIPE, text=True) as child:
        while child.poll() is None:
            # A process that has just ended has no such figure.
            with suppress(IndexError, OSError):
                peak = resident_bytes(child.pid, at_peak=True)
            time.sleep(_POLL_SECONDS)
        if child.returncode:
            raise BenchError(f"{arguments[0]} failed: {child.communicate()[1]}")
    return time.monotonic() - start, peak
