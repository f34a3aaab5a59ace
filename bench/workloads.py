"""The work that is timed. A workload returns its rates by name, in messages a second."""

import random
import time
from collections.abc import Iterable, Sequence

from bench.system import BenchError, Connection

CYCLE = "full cycle"
# In batches of 500, this is the most that a quorum queue lets a consumer have.
DEPTH = 4


def distinct_bodies(count: int, size_bytes: int) -> list[bytes]:
    """Random bodies, so that nothing can be compressed and a swap cannot go unseen."""
    generator = random.Random(0)
    return [generator.randbytes(size_bytes) for _ in range(count)]


def fill(connection: Connection, batches: Iterable[Sequence[bytes]], depth: int) -> None:
    if depth > 1:
        connection.enqueue_pipelined(batches, depth)
    else:
        for batch in batches:
            connection.enqueue(batch)


def batched_cycle(
    connection: Connection, bodies: list[bytes], batch_size: int, depth: int
) -> dict[str, float]:
    """Enqueue everything, then dequeue and acknowledge it, with `depth` batches under way."""
    started = time.perf_counter()
    offsets = range(0, len(bodies), batch_size)
    fill(connection, (bodies[offset : offset + batch_size] for offset in offsets), depth)
    filled = time.perf_counter()
    received: list[bytes] = []
    for batch in connection.drain(batch_size, depth):
        received += batch
    drained = time.perf_counter()

    if received != bodies:
        raise BenchError(f"the {len(received)} messages received are not the {len(bodies)} sent")
    if unfinished := connection.unfinished():
        raise BenchError(f"{unfinished} messages were never acknowledged")
    return {
        "enqueue": len(bodies) / (filled - started),
        "dequeue + ack": len(bodies) / (drained - filled),
        CYCLE: len(bodies) / (drained - started),
    }
