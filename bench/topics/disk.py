"""The bytes on disk with one subscriber and with ten, and after the last of them has finished."""

import os
from pathlib import Path

from bench.churn.cluster import MB, fresh_cluster
from bench.churn.disk import bytes_on_disk, settle
from bench.system import BenchError
from bench.topics.speed import BATCH, SIZE, SUBSCRIBERS, subscribed
from blizzard import Item, Queue


def use(directory: Path, messages: int, keyed: bool = False) -> dict[str, float]:
    (one,) = _stages(directory, messages, keyed, 1, drains=False)
    ten, *draining = _stages(directory, messages, keyed, SUBSCRIBERS, drains=not keyed)
    stages = ("with one queue yet to finish, MB", "when all have finished, with spare segments, MB")
    figures = {"one subscriber, MB": one, "ten subscribers, MB": ten, "ten to one": ten / one}
    return figures | dict(zip(stages, draining, strict=False))


def _stages(directory: Path, messages: int, keyed: bool, count: int, drains: bool) -> list[float]:
    """What the master's and the nodes' directories have gained since they were empty."""
    with fresh_cluster(directory) as (processes, client):
        paths = [processes.directory / name for name in processes.names]
        topic, queues = subscribed(client, "events", count)
        empty = sum(map(bytes_on_disk, paths))
        bodies = (os.urandom(SIZE) for _ in range(messages))
        topic.publish_many(
            Item(body, key=f"{n}") if keyed else body for n, body in enumerate(bodies)
        )
        sizes = [sum(settle(paths))]
        for some in (queues[1:], queues[:1]) if drains else ():
            for queue in some:
                _finish(queue, messages)
            sizes.append(sum(settle(paths)))
    return [(size - empty) / MB for size in sizes]


def _finish(queue: Queue, left: int) -> None:
    while left:
        if not (messages := queue.dequeue_many(10 * BATCH)):
            raise BenchError(f"{left} messages never came to {queue.name}")
        queue.ack_many(messages)
        left -= len(messages)
