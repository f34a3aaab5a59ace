"""How fast an idle cluster replaces a node's copies, and how fast the disk alone can write."""

import itertools
import os
import time
from pathlib import Path

from bench.churn.cluster import MB, fresh_cluster, has_dead_node, is_repaired, watch
from bench.system import BenchError
from blizzard import Client
from blizzard.actors.runtime.syncing import sync_file
from blizzard.wire.limits import BATCH_BYTES_TARGET, MIB
from tests.harness.group import NODES

REPAIR = "repair"
DISK_SYNC_BYTES = {"disk, synced every 512 KiB": BATCH_BYTES_TARGET, "every 16 MiB": 16 * MIB}


def repair_and_disk_rates(directory: Path, backlog_bytes: int, size: int) -> dict[str, float]:
    """In MB a second. The disk writes as much as the repair did."""
    with fresh_cluster(directory) as (processes, client):
        queue = client.create_queue("bench")
        queue.enqueue_many(itertools.repeat(os.urandom(size), max(1, backlog_bytes // size)))
        processes.kill(NODES[0])
        copied, seconds = _time_repair(client)
        rates = {REPAIR: copied / seconds / MB}
        # Nothing is deleted until the end. In a virtual machine, a write into page cache that was
        # just freed can be several times as fast, and the repair had no such luck.
        for name, sync_bytes in DISK_SYNC_BYTES.items():
            path = processes.directory / f"plain-{sync_bytes}"
            rates[name] = _disk_rate(path, copied, sync_bytes) / MB
    return rates


def _time_repair(client: Client) -> tuple[int, float]:
    # The clock starts at the last look that shows no death, so the rate errs on the low side.
    started, before = time.perf_counter(), client.status()["repair"]["bytes_copied"]
    for status in watch(client, until=is_repaired):
        if not has_dead_node(status):
            started, before = time.perf_counter(), status["repair"]["bytes_copied"]
    seconds, copied = time.perf_counter() - started, status["repair"]["bytes_copied"] - before
    if not copied:
        raise BenchError("the killed node held nothing; use a larger --backlog")
    return copied, seconds


def _disk_rate(path: Path, total_bytes: int, sync_bytes: int) -> float:
    block = os.urandom(BATCH_BYTES_TARGET)
    with path.open("wb", buffering=0) as file:
        started = time.perf_counter()
        while file.tell() < total_bytes:
            for _ in range(sync_bytes // len(block)):
                file.write(block)
            sync_file(file.fileno())
        return file.tell() / (time.perf_counter() - started)
