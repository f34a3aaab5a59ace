"""The work that is timed. A workload returns its rates by name, in messages a second."""

import random
import time

from bench.system import BenchError, Connection

CYCLE = "full cycle"


def distinct_bodies(count: int, size_bytes: int) -> list[bytes]:
    """Random bodies, so that nothing can be compressed and a swap cannot go unseen."""
    generator = random.Random(0)
    return [generator.randbytes(size_bytes) for _ in range(count)]


def batched_cycle(connection: Connection, bodies: list[bytes], batch_size: int) -> dict[str, float]:
    """Enqueue everything, one confirmed batch at a time, then dequeue and acknowledge it."""
    started = time.perf_counter()
    for offset in range(0, len(bodies), batch_size):
        connection.enqueue(bodies[offset : offset + batch_size])
    filled = time.perf_counter()
    received: list[bytes] = []
    for batch in connection.drain(batch_size):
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
