"""How long an enqueue can take when a node is killed."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.churn.cluster import fresh_cluster, is_repaired, watch
from blizzard import Client
from tests.harness.group import NODES

_CALM_SECONDS = 1.0


def longest_enqueues(directory: Path, size: int) -> dict[str, float]:
    """In seconds: before the kill, and from the kill until the repair has ended."""
    stop = threading.Event()
    with fresh_cluster(directory) as (processes, client), ThreadPoolExecutor() as pool:
        client.create_queue("bench")
        producer = pool.submit(_time_enqueues, processes.address, bytes(size), stop)
        try:
            time.sleep(_CALM_SECONDS)
            killed_at = time.perf_counter()
            processes.kill(NODES[0])
            for _ in watch(client, until=lambda status: producer.done() or is_repaired(status)):
                pass
        finally:
            stop.set()
        calls = producer.result()
    return {
        "before the kill": max((took for end, took in calls if end < killed_at), default=0),
        "after it": max(took for end, took in calls if end >= killed_at),
    }


def _time_enqueues(address: str, body: bytes, stop: threading.Event) -> list[tuple[float, float]]:
    """When each call ended, and how long it took."""
    calls = []
    with Client(address) as client:
        queue = client.queue("bench")
        while not stop.is_set():
            start = time.perf_counter()
            queue.enqueue(body)
            end = time.perf_counter()
            calls.append((end, end - start))
    return calls
