"""Workers that hang, die or are frozen, as real processes."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

import blizzard
from tests.harness.processes import ENVIRONMENT, wait_until

# Well past the time in which a dead client's messages return. CI holds it for 30 s.
GIL_SECONDS = int(os.environ.get("GIL_SECONDS", 6))


@contextmanager
def worker(cluster, queue, code):
    """A process that runs `code` with `queue` at hand, and is talked to a line at a time."""
    opening = (
        "import blizzard, ctypes\n"
        f"address = {cluster.address!r}\n"
        f"queue = blizzard.Client(address).queue({queue.name!r})\n"
    )
    arguments = [sys.executable, "-u", "-c", opening + code]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(arguments, text=True, env=ENVIRONMENT, **pipes) as process:
        try:
            assert process.stdout.readline() == "holding\n"
            yield process
        finally:
            process.kill()


# A PyDLL call keeps the GIL, so no other thread of the worker can run at all.
HOLD_THE_GIL = f"ctypes.PyDLL(None).sleep({GIL_SECONDS})"
ASYNC_WORKER = """
import asyncio, time
async def work():
    async with blizzard.AsyncClient(address) as client:
        async with await client.queue(queue.name).dequeue():
            print('holding'); {}
asyncio.run(work())
"""
BUSY_WORKERS = [
    f"m = queue.dequeue(); print('holding'); {HOLD_THE_GIL}; m.ack()",
    f"for m in queue.consume(idle=0, confirm=False): print('holding'); {HOLD_THE_GIL}; m.ack()",
    ASYNC_WORKER.format(HOLD_THE_GIL),
    ASYNC_WORKER.format(f"time.sleep({GIL_SECONDS})"),
]


def test_a_worker_that_holds_the_gil_or_blocks_its_loop_keeps_its_message(
    shared_cluster, shared_client, queue
):
    sent, processes = [], []
    with ExitStack() as stack:
        queues = [shared_client.create_queue(f"{queue.name}-{n}") for n in range(len(BUSY_WORKERS))]
        for own, code in zip(queues, BUSY_WORKERS, strict=True):
            sent.append(own.enqueue(b"long task"))
            processes.append(stack.enter_context(worker(shared_cluster, own, code)))
        while any(process.poll() is None for process in processes):
            assert shared_client.dequeue(queues, wait=0.5) is None
        assert [process.returncode for process in processes] == [0] * len(processes)
    for tracking in map(shared_client.track, sent):
        assert (tracking.state, tracking.attempts) == ("done", 1)


def test_a_killed_workers_messages_return_singly_and_none_is_blamed(
    shared_cluster, shared_client, queue_name
):
    queue = shared_client.create_queue(queue_name, max_attempts=1)
    queue.enqueue_many([b"a", b"b"])
    with worker(shared_cluster, queue, "queue.dequeue_many(2); print('holding'); input()"):
        pass
    returned = [queue.dequeue_many(9, wait=30) for _ in range(2)]
    assert [[(each.body, each.error) for each in some] for some in returned] == [
        [(b"a", "its holder died")],
        [(b"b", "its holder died")],
    ]


def test_a_program_that_just_ends_is_not_taken_for_dead(shared_cluster, queue):
    queue.enqueue(b"a")
    with worker(shared_cluster, queue, "m = queue.dequeue(); print('holding')") as process:
        assert process.wait() == 0
    assert queue.dequeue(wait=30).error == "its holder closed without settling it"


def test_a_worker_killed_while_waiting_costs_the_next_message_nothing(shared_cluster, queue):
    with worker(shared_cluster, queue, "print('holding'); queue.dequeue(wait=60)") as process:
        wait_until(lambda: queue.stats()["waiting_consumers"])
        process.kill()
        process.wait()
    queue.enqueue(b"a")
    assert queue.dequeue(wait=30).attempts == 1


def test_a_worker_frozen_past_its_deadline_cannot_touch_the_next_delivery(
    shared_cluster, shared_client, queue
):
    sent = queue.enqueue(b"a")
    code = (
        "m = queue.dequeue(lease=0.5); print('holding'); input()\n"
        "try: m.ack()\n"
        "except blizzard.LeaseLost: print('lost')"
    )
    with worker(shared_cluster, queue, code) as process:
        process.send_signal(signal.SIGSTOP)
        second = queue.dequeue(wait=30)
        process.send_signal(signal.SIGCONT)
        assert process.communicate("\n")[0] == "lost\n"
    assert (shared_client.track(sent).state, second.attempts) == ("leased", 2)
    second.ack()


def test_a_waiting_worker_takes_work_again_after_the_master_restarts(cluster, client):
    queue = client.create_queue("q")
    with worker(cluster, queue, "print('holding'); print(next(queue.consume()).body)") as process:
        wait_until(lambda: queue.stats()["waiting_consumers"] == 1)
        cluster._processes.kill("master")
        impatient = blizzard.Client(cluster.address, timeout=0.2)
        with impatient, pytest.raises(blizzard.Unreachable):
            impatient.queue("q").enqueue(b"never stored")
        cluster._processes.start("master")
        queue.enqueue(b"after")
        assert process.stdout.readline() == "b'after'\n"
