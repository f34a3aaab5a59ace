"""Queues whose messages each have a row of their own in the master."""

import time
import uuid
from pathlib import Path

from bench import watching
from bench.churn.cluster import MB, fresh_cluster
from bench.system import BenchError
from bench.usage import resident_bytes
from blizzard import Item, Queue
from blizzard.supervisor import MASTER
from blizzard.wire.limits import WINDOW_MAX

_ROUNDS = 10
_BATCH = 500
_DAY = 86_400


def window(directory: Path, cycles: int) -> dict[str, float]:
    with fresh_cluster(directory) as (_, client):
        queues = [client.create_queue("plain"), client.create_queue("window", window=WINDOW_MAX)]
        for queue in queues:
            # Neighbours with different ttls cannot share a row.
            count = WINDOW_MAX + cycles + _ROUNDS
            queue.enqueue_many(Item(b"work", ttl=_DAY + number) for number in range(count))
        watching.announce("measuring", "dequeues and acks")
        each = -(-cycles // _ROUNDS)
        rounds = [[_cycle_ms(queue, each) for queue in queues] for _ in range(_ROUNDS)]
    plain, windowed = (sum(times) / _ROUNDS for times in zip(*rounds, strict=True))
    return {
        "dequeue and ack, no window, ms": plain,
        f"dequeue and ack, window={WINDOW_MAX}, ms": windowed,
    }


def _cycle_ms(queue: Queue, count: int) -> float:
    started = time.perf_counter()
    for _ in range(count):
        if (message := queue.dequeue()) is None:
            raise BenchError(f"{queue.name} gave no message")
        message.ack()
    return 1000 * (time.perf_counter() - started) / count


def delayed(directory: Path, messages: int) -> dict[str, float]:
    with fresh_cluster(directory) as (processes, client):
        queue = client.create_queue("delayed")
        queue.enqueue_many(Item(b"later", delay=_DAY + number) for number in range(messages))
        queue.enqueue(b"ready")
        watching.announce("measuring", "the restart")
        processes.kill(MASTER)
        started = time.perf_counter()
        processes.start(MASTER)
        queue.stats()
        answered = time.perf_counter()
        message = queue.dequeue(wait=watching.PATIENCE_SECONDS)
        ended = time.perf_counter()
        if message is None or message.body != b"ready":
            raise BenchError("the ready message was not handed out")
    return {
        "the restarted master answers after, s": answered - started,
        "its first dequeue, ms": 1000 * (ended - answered),
    }


def dedup_ids(directory: Path, messages: int, is_brief: bool) -> dict[str, float]:
    with fresh_cluster(directory) as (processes, client):
        queue = client.create_queue("ids", history=1, dedup_window=1) if is_brief else None
        queue, master = queue or client.create_queue("ids"), processes.pid(MASTER)
        watching.announce("measuring", "the master's memory")
        started, figures = time.perf_counter(), {}
        for name in ("at the start", "after a third", "after two thirds"):
            figures[f"master memory {name}, MB"] = resident_bytes(master) / MB
            _pass_through(queue, messages // 3)
        figures["master memory at the end, MB"] = resident_bytes(master) / MB
        return figures | {"messages a second": messages / (time.perf_counter() - started)}


def _pass_through(queue: Queue, messages: int) -> None:
    for first in range(0, messages, _BATCH):
        left = min(_BATCH, messages - first)
        queue.enqueue_many(Item(b"work", dedup_id=str(uuid.uuid4())) for _ in range(left))
        while left:
            if not (taken := queue.dequeue_many(left, wait=watching.PATIENCE_SECONDS)):
                raise BenchError(f"{left} messages never came")
            queue.ack_many(taken)
            left -= len(taken)
