"""How long a call on another queue takes during a replay, or beside a topic with many filters."""

import itertools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.churn.cluster import fresh_cluster
from bench.probe import TRAFFIC, probing
from bench.system import BenchError
from blizzard import Item, Queue
from blizzard.supervisor import MASTER, Supervisor
from blizzard.wire.filters import FILTERS_MAX

EVEN = {"parity": ["even"]}
_BATCH = 500


def replay(directory: Path, messages: int, where: dict[str, Any] | None) -> dict[str, float]:
    with fresh_cluster(directory) as (processes, client):
        topic, queue = client.create_topic("events", retention=3600), client.create_queue("late")
        for start in range(0, messages, _BATCH):
            topic.publish_many(_alternating(min(_BATCH, messages - start)))
        figures = _beside_probe(processes, lambda: topic.subscribe(queue, where, since=0))
        _check_count(queue, (messages + 1) // 2 if where else messages)
        return figures


def many_filters(directory: Path, messages: int) -> dict[str, float]:
    with fresh_cluster(directory) as (processes, client):
        topic = client.create_topic("events")
        queues = [client.create_queue(f"even-{number}") for number in range(FILTERS_MAX)]
        for queue in queues:
            topic.subscribe(queue, EVEN)
        figures = _beside_probe(processes, lambda: topic.publish_many(_alternating(messages)))
        _check_count(queues[-1], (messages + 1) // 2)
        return figures


def _alternating(count: int) -> list[Item]:
    items = [Item(b"event", headers={"parity": parity}) for parity in ("even", "odd")]
    return list(itertools.islice(itertools.cycle(items), count))


def _beside_probe(processes: Supervisor, work: Callable[[], object]) -> dict[str, float]:
    with probing(processes.address, processes.pid(MASTER)) as calls:
        start = time.monotonic()
        work()
        end = time.monotonic()
    longest = calls.longest_ms(start, end).get(TRAFFIC, 0)
    return {"takes, s": end - start, "another queue's longest call, ms": longest}


def _check_count(queue: Queue, expected: int) -> None:
    if (ready := queue.stats()["ready"]) != expected:
        raise BenchError(f"{queue.name} has {ready} messages, not {expected}")
