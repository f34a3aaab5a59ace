"""What the directories take up during and after heavy traffic that leaves a few messages behind."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bench.churn.cluster import MB, fresh_cluster
from bench.system import BenchError
from blizzard import Queue
from blizzard.supervisor import MASTER
from tests.harness.group import NODES

COLUMNS = (MASTER, *NODES)
_STAGES = 4
# Longer than the wait between checkpoints, which is what frees segments.
_QUIET_SECONDS = 12
_SETTLE_SECONDS_MAX = 300


def disk_use(
    directory: Path, traffic_bytes: int, size: int, batch: int, old: int
) -> Iterator[tuple[str, list[int]]]:
    """Named moments, each with the bytes on disk for `COLUMNS`. The last row is the live data."""
    bodies = [os.urandom(size)] * batch
    calls = max(_STAGES, traffic_bytes // (size * batch))
    with fresh_cluster(directory) as (processes, client):
        paths = [processes.directory / name for name in COLUMNS]
        # Three copies, so that all of the traffic passes through every node.
        busy, forgotten = (client.create_queue(name, tolerate=2) for name in ("busy", "forgotten"))
        left_behind: list[bytes] = []
        for call in range(1, calls + 1):
            # Spread out, so that they pin as many segments as they can.
            while len(left_behind) < old * call / calls:
                left_behind.append(os.urandom(size))
                forgotten.enqueue(left_behind[-1])
            _pass_through(busy, bodies)
            if call * _STAGES % calls < _STAGES:
                yield f"after {call * batch * size / MB:,.0f} MB", list(map(bytes_on_disk, paths))
        yield "settled", settle(paths)
        yield "live data", [0, *(node["bytes"] for node in client.status()["nodes"])]
        if [message.body for message in forgotten.dequeue_many(old)] != left_behind:
            raise BenchError("the old messages did not come back as they were sent")


def _pass_through(queue: Queue, bodies: list[bytes]) -> None:
    left = len(queue.enqueue_many(bodies))
    while left:
        messages = queue.dequeue_many(left)
        if not messages:
            raise BenchError(f"{left} messages were confirmed but never came")
        queue.ack_many(messages)
        left -= len(messages)


def settle(paths: list[Path]) -> list[int]:
    sizes: list[int] = []
    started = changed = time.monotonic()
    while time.monotonic() - changed < _QUIET_SECONDS:
        if time.monotonic() - started > _SETTLE_SECONDS_MAX:
            raise BenchError(f"disk use was still changing after {_SETTLE_SECONDS_MAX} s")
        latest = list(map(bytes_on_disk, paths))
        if not sizes or any(abs(new - was) > MB for new, was in zip(latest, sizes, strict=True)):
            sizes, changed = latest, time.monotonic()
        time.sleep(0.5)
    return list(map(bytes_on_disk, paths))


def bytes_on_disk(directory: Path) -> int:
    total = 0
    for path in directory.iterdir():
        with suppress(FileNotFoundError):
            total += path.stat().st_blocks * 512
    return total
