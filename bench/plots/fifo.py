"""How far from the order of the queue its consumers, taken together, get their messages."""

import time
from collections.abc import Sequence
from pathlib import Path
from statistics import mean

from bench.churn.cluster import fresh_cluster
from bench.crowd import Rendezvous, together
from bench.results import Results
from bench.system import BenchError
from blizzard import Client, Queue

WINDOWS = {"no window": None, "window 16": 16, "window 1": 1}
_WAIT_SECONDS = 0.2
_WARM_UP_READS = 6
_PATIENCE_SECONDS = 300

Arrivals = list[tuple[float, int]]
"""When a consumer got which position."""


def by_clients(results: Results, parent: Path, counts: Sequence[int], messages: int) -> None:
    with fresh_cluster(parent) as (processes, client):
        for _ in range(int(results.settings["repeats"])):
            for count in counts:
                queues = [
                    client.create_queue(f"fifo-{window}", window=window)
                    for window in WINDOWS.values()
                ]
                for queue in queues:
                    queue.enqueue_many(b"%d" % position for position in range(messages))
                runs = _consume_all(processes.address, [queue.name for queue in queues], count)
                for name, queue, arrivals in zip(WINDOWS, queues, runs, strict=True):
                    errors = displacements(arrivals, messages)
                    values = {f"{name}: mean": mean(errors), f"{name}: largest": max(errors)}
                    results.add(count, values)
                    queue.delete()


def displacements(arrivals: Arrivals, messages: int) -> list[int]:
    order = [position for _, position in sorted(arrivals)]
    if sorted(order) != list(range(messages)):
        raise BenchError(f"the {len(order)} messages received are not the {messages} sent")
    return [abs(rank - position) for rank, position in enumerate(order)]


def _consume_all(address: str, names: list[str], count: int) -> list[Arrivals]:
    def work(_number: int, rendezvous: Rendezvous) -> list[Arrivals]:
        runs = []
        with Client(address) as client:
            # Connecting to the nodes on first use would count as error.
            client.create_queue("warm-up").enqueue(b"")
            client.queue("warm-up").peek(_WARM_UP_READS)
            for queue in map(client.create_queue, names):
                rendezvous()
                runs.append(_consume(queue))
        return runs

    by_queue = zip(*together(count, work), strict=True)
    return [[each for arrivals in runs for each in arrivals] for runs in by_queue]


def _consume(queue: Queue) -> Arrivals:
    arrivals, deadline = [], time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        if message := queue.dequeue(wait=_WAIT_SECONDS):
            arrivals.append((time.monotonic(), int(message.body)))
            message.ack()
        elif not queue.stats()["ready"]:
            break
    return arrivals
