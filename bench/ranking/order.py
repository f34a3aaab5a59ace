"""How soon a message gets past a backlog, and what many tenants cost."""

import time
import uuid
from itertools import repeat
from pathlib import Path

from bench import watching
from bench.churn.cluster import fresh_cluster
from bench.crowd import FORK, in_background
from bench.system import BenchError
from blizzard import Client, Item, Queue
from blizzard.supervisor import MASTER

_BATCH = 500
_FEW_TENANTS = 10
_MESSAGES_A_TENANT = 2


def urgent(directory: Path, backlog: int) -> dict[str, float]:
    with fresh_cluster(directory) as (processes, client):
        queue = client.create_queue("tickets")
        for first in range(0, backlog, 100_000):
            queue.enqueue_many(repeat(b"routine", min(100_000, backlog - first)))
        queue.enqueue(b"urgent", priority=1)
        figures = {"the next dequeue gives it after, ms": _ms_to_urgent(queue)}
        queue.enqueue(b"urgent", priority=1)
        processes.kill(MASTER)
        processes.start(MASTER)
        with Client(processes.address, watching.PATIENCE_SECONDS) as other:
            # Once this is answered, the master is serving.
            other.queues()
            after_restart = _ms_to_urgent(other.queue(queue.name))
        return figures | {"the same, from when a restarted master serves, ms": after_restart}


def _ms_to_urgent(queue: Queue) -> float:
    started = time.perf_counter()
    message = queue.dequeue(wait=watching.PATIENCE_SECONDS)
    elapsed = time.perf_counter() - started
    if message is None or message.body != b"urgent":
        raise BenchError(f"{message} came before the urgent message")
    message.ack()
    return 1000 * elapsed


def flood(directory: Path, backlog: int) -> dict[str, float]:
    with fresh_cluster(directory) as (_, client):
        queue = client.create_queue("tickets")
        queue.enqueue_many(repeat(Item(b"flood", tenant="large"), backlog))
        queue.enqueue_many(repeat(Item(b"few", tenant="small"), 10))
        bodies: list[bytes] = []
        while bodies.count(b"few") < 10:
            if (message := queue.dequeue()) is None:
                raise BenchError("the small tenant's messages never came")
            bodies.append(message.body)
            message.ack()
        return {"deliveries until all ten are out": len(bodies)}


def many_tenants(directory: Path, tenants: int) -> dict[str, float]:
    figures = {}
    for count in (_FEW_TENANTS, tenants):
        rate, longest = _cycle_beside_probe(directory, count, _MESSAGES_A_TENANT * tenants)
        figures[f"{count:,} tenants: full cycle /s"] = rate
        figures[f"{count:,} tenants: another queue's longest call, ms"] = longest
    return figures


def _cycle_beside_probe(directory: Path, tenants: int, messages: int) -> tuple[float, float]:
    # Random names, which no order of the master's happens to suit.
    items = [Item(b"work", tenant=str(uuid.uuid4())) for _ in range(tenants)]
    stop = FORK.Event()

    def probe(_: int) -> float:
        with Client(processes.address) as own:
            return watching.longest_call_ms(own.create_queue("probed"), stop.is_set)

    with fresh_cluster(directory) as (processes, client), in_background(1, probe) as results:
        queue, started = client.create_queue("shared"), time.perf_counter()
        for first in range(0, messages, _BATCH):
            numbers = range(first, min(messages, first + _BATCH))
            queue.enqueue_many([items[number % tenants] for number in numbers])
        left = messages
        while left:
            if not (taken := queue.dequeue_many(_BATCH)):
                raise BenchError(f"{left} messages never came")
            queue.ack_many(taken)
            left -= len(taken)
        rate = messages / (time.perf_counter() - started)
        stop.set()
        return rate, results()[0]
