"""What a long queue costs the master."""

import time
from itertools import islice
from pathlib import Path

from bench import timed
from bench.churn.cluster import MB, fresh_cluster
from bench.results import Results
from bench.system import BenchError
from bench.usage import resident_bytes
from blizzard import Client, Queue
from blizzard.actors.client.api.handles import operations_of
from blizzard.actors.client.core.calls import Draft
from blizzard.supervisor import MASTER, Supervisor

MEMORY = "batched backlog: master memory, MB"
RESTART = "batched backlog: time to serve after a kill, s"
FULL_CYCLE = "batched backlog: full cycle /s"
EMPTY_CYCLE = "empty cluster: full cycle /s"
GROWTH = "one batch a message: master memory gained for each, B"
SLOPE = "one batch a message: the same over the second half, B"
# A commit of one small message for each of these still goes through the master.
SINGLES_QUEUES = 50
_QUEUE = "backlog"
_CHUNK = 10_000
_PATIENCE_SECONDS = 300


def batched(results: Results, directory: Path, count: int, seconds: float, repeats: int) -> None:
    # The empty queue has a cluster of its own, whose master the backlog cannot slow.
    with fresh_cluster(directory) as (processes, client), fresh_cluster(directory) as (_, other):
        queue, bodies = client.create_queue(_QUEUE, tolerate=2), timed.Sequenced(timed.SIZE)
        empty, others = other.create_queue(_QUEUE, tolerate=2), timed.Sequenced(timed.SIZE)
        while bodies.sent < count:
            queue.enqueue_many(bodies.take(min(timed.BATCH * 20, count - bodies.sent)))
        results.add(MEMORY, {"measured": resident_bytes(processes.pid(MASTER)) / MB})
        _cycle_rate(empty, others, seconds / 3)  # The other cluster is warm by now.
        turns = [(FULL_CYCLE, queue, bodies), (EMPTY_CYCLE, empty, others)]
        for repeat in range(repeats):
            for name, each, sequence in reversed(turns) if repeat % 2 else turns:
                results.add(name, {"measured": _cycle_rate(each, sequence, seconds)})
        for _ in range(repeats):
            results.add(RESTART, {"measured": _time_to_serve(processes)})
        _drain(queue, bodies, _CHUNK)


def one_at_a_time(results: Results, directory: Path, count: int) -> None:
    with fresh_cluster(directory) as (processes, client):
        queues = {
            client.create_queue(f"{_QUEUE}{number}", tolerate=2): timed.Sequenced(timed.SIZE)
            for number in range(SINGLES_QUEUES)
        }
        # What the first enqueues load once is no cost of a message.
        _enqueue_singly(client, queues, SINGLES_QUEUES)
        halves, memory = (count // 2, count - count // 2), [resident_bytes(processes.pid(MASTER))]
        for half in halves:
            _enqueue_singly(client, queues, half)
            memory.append(resident_bytes(processes.pid(MASTER)))
        results.add(GROWTH, {"measured": (memory[2] - memory[0]) / count})
        results.add(SLOPE, {"measured": (memory[2] - memory[1]) / halves[1]})
        for queue, bodies in queues.items():
            _require_singles(client, queue)
            _drain(queue, bodies, timed.BATCH)


def _enqueue_singly(client: Client, queues: dict[Queue, timed.Sequenced], count: int) -> None:
    """One commit at a time, since the master joins what a turn brings for the same queue."""
    operations = operations_of(client)
    for offset in range(0, count, len(queues)):
        drafts = tuple(
            Draft(queue.name, bodies.take(1), timed.SIZE)
            for queue, bodies in islice(queues.items(), count - offset)
        )
        operations.result(operations.write(drafts))


def _require_singles(client: Client, queue: Queue) -> None:
    """Messages that shared a batch would flatter the figure."""
    operations = operations_of(client)
    look = operations.connection.submit(operations.peek(queue.name, timed.BATCH))
    spans = [each.span for each in operations.result(look)]
    if len({span.batch for span in spans}) < sum(span.count for span in spans):
        raise BenchError("messages that were sent singly share a batch")


def _cycle_rate(queue: Queue, bodies: timed.Sequenced, seconds: float) -> float:
    """Adds at the tail and takes as many from the head, so that the backlog keeps its size."""
    started, sent_before = time.monotonic(), bodies.sent
    for _ in timed.ticks(seconds / 2):
        queue.enqueue_many(bodies.take(timed.BATCH))
    count = bodies.sent - sent_before
    _consume(queue, bodies, count, timed.BATCH)
    return count / (time.monotonic() - started)


def _consume(queue: Queue, bodies: timed.Sequenced, count: int, batch: int) -> None:
    goal = bodies.received + count
    while messages := bodies.received < goal and queue.dequeue_many(
        min(batch, goal - bodies.received), wait=30
    ):
        bodies.check([message.body for message in messages])
        queue.ack_many(messages)
    if bodies.received != goal:
        raise BenchError(f"{goal - bodies.received} messages never came")


def _drain(queue: Queue, bodies: timed.Sequenced, batch: int) -> None:
    _consume(queue, bodies, bodies.sent - bodies.received, batch)
    if not queue.join(timeout=0.1):
        raise BenchError("more messages were waiting than were sent")


def _time_to_serve(processes: Supervisor) -> float:
    """From SIGKILL, through the start of a new process, to a message in a new client's hands."""
    started = time.monotonic()
    processes.kill(MASTER)
    processes.start(MASTER)
    with Client(processes.address, timeout=_PATIENCE_SECONDS) as client:
        message = client.queue(_QUEUE).dequeue(wait=_PATIENCE_SECONDS)
        elapsed = time.monotonic() - started
        if message is None:
            raise BenchError("the restarted master served nothing")
        message.release()
    return elapsed
