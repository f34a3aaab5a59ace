"""Publishing to ten queues against one, and against a RabbitMQ fanout exchange."""

import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import cast

from bench import watching
from bench.churn.cluster import fresh_cluster
from bench.system import BenchError, Connect, FanningConnection
from bench.systems import rabbitmq_quorum
from bench.systems.blizzard_cluster import BLIZZARD
from bench.workloads import DEPTH, distinct_bodies
from blizzard import Client, Queue, Topic

SIZE, BATCH, SUBSCRIBERS = 256, 500, 10


def subscribed(client: Client, name: str, count: int) -> tuple[Topic, list[Queue]]:
    topic = client.create_topic(name, tolerate=2)
    queues = [client.create_queue(f"{name}-{number}", tolerate=2) for number in range(count)]
    for queue in queues:
        topic.subscribe(queue)
    return topic, queues


def publishing(directory: Path, messages: int, repeats: int) -> dict[str, float]:
    batches = _in_batches(distinct_bodies(messages, SIZE))
    rates: dict[int, list[float]] = {1: [], SUBSCRIBERS: []}
    for repeat in range(repeats):
        # A cluster each, or one's checkpoints and deletes would fall in the other's time.
        for count in sorted(rates, reverse=bool(repeat % 2)):
            with fresh_cluster(directory) as (_, client):
                topic, queues = subscribed(client, "events", count)
                topic.publish(b"connected")
                started = time.perf_counter()
                for batch in batches:
                    topic.publish_many(batch)
                rates[count].append(messages / (time.perf_counter() - started))
                if any(queue.stats()["ready"] != messages + 1 for queue in queues):
                    raise BenchError("a queue lacks some of what was published")
    one, ten = map(median, rates.values())
    return {"to one queue /s": one, "to ten queues /s": ten, "ten to one": ten / one}


def against_rabbitmq(
    directory: Path, messages: int, rabbit_messages: int, repeats: int
) -> dict[str, float]:
    """Each gets as many messages as take it a few seconds."""
    counts = {BLIZZARD: messages, rabbitmq_quorum.RABBITMQ: rabbit_messages}
    if obstacle := rabbitmq_quorum.obstacle():
        watching.announce("leaving out", f"RabbitMQ: {obstacle}")
        del counts[rabbitmq_quorum.RABBITMQ]
    with ExitStack() as stack:
        root = Path(
            stack.enter_context(tempfile.TemporaryDirectory("", "blizzard-bench-", directory))
        )
        connects = {
            system: stack.enter_context(system.start(Path(tempfile.mkdtemp(dir=root))))
            for system in counts
        }
        rates: dict[str, list[float]] = {system.name: [] for system in counts}
        for repeat in range(1 + repeats):
            for system, connect in connects.items():
                rates[system.name].append(_fan_out(connect, f"fan-{repeat}", counts[system]))
    # The first was to warm up.
    figures = {f"{name}, published /s": median(each[1:]) for name, each in rates.items()}
    if not obstacle:
        ours, theirs = figures.values()
        figures["Blizzard to RabbitMQ"] = ours / theirs
    return figures


def _fan_out(connect: Connect, name: str, messages: int) -> float:
    bodies = distinct_bodies(messages, SIZE)
    with ExitStack() as stack:
        connections = [stack.enter_context(connect(f"{name}-{n}")) for n in range(SUBSCRIBERS)]
        queues = cast(list[FanningConnection], connections)
        for queue in queues:
            queue.subscribe(name)
        started = time.perf_counter()
        queues[0].publish_pipelined(name, _in_batches(bodies), DEPTH)
        seconds = time.perf_counter() - started
        for queue in queues:
            started = time.perf_counter()
            batches = list(queue.drain(BATCH, DEPTH))
            seconds += time.perf_counter() - started
            if [body for batch in batches for body in batch] != bodies or queue.unfinished():
                raise BenchError("a queue did not give exactly what was published")
        for queue in queues:
            queue.delete()
    return messages / seconds


def _in_batches(bodies: Sequence[bytes]) -> list[Sequence[bytes]]:
    return [bodies[start : start + BATCH] for start in range(0, len(bodies), BATCH)]
