"""Whoever waits does the client's I/O: threads, event loops, forks and signals take turns at it."""

import asyncio
import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import blizzard
from tests.harness.processes import PATIENCE_SECONDS, drain, run_program, wait_until

OPENING = """
        import asyncio, blizzard, os, signal, sys, threading, time
        client = blizzard.Client(sys.argv[1])
        queue = client.queue(sys.argv[2])

        def signal_once_waiting(number):
            def watch():
                other = blizzard.Client(sys.argv[1]).queue(sys.argv[2])
                while not other.stats()["waiting_consumers"]:
                    time.sleep(0.01)
                os.kill(os.getpid(), number)

            threading.Thread(target=watch).start()
"""


@pytest.fixture
def run(shared_cluster, queue):
    """Runs a program whose main thread has `client` and `queue`, and returns what it printed."""
    return lambda code: run_program(OPENING + code, shared_cluster.address, queue.name).stdout


def test_many_threads_send_take_and_ack_through_one_client(queue):
    def work(thread):
        taken = []
        for number in range(20):
            queue.enqueue(b"%d %d" % (thread, number))
            with queue.dequeue(wait=PATIENCE_SECONDS) as message:
                taken.append(message.body)
        return taken

    with ThreadPoolExecutor(32) as pool:
        taken = [body for own in pool.map(work, range(32)) for body in own]
    assert sorted(taken) == sorted(b"%d %d" % (t, n) for t in range(32) for n in range(20))
    assert queue.stats()["done"] == len(taken)


def test_a_waiting_thread_is_served_after_the_one_that_waited_first_has_left(queue):
    with ThreadPoolExecutor(2) as pool:
        waits = []
        for count in (1, 2):
            waits.append(pool.submit(queue.dequeue, PATIENCE_SECONDS))
            wait_until(lambda count=count: queue.stats()["waiting_consumers"] == count)
        for wait, body in zip(waits, (b"a", b"b"), strict=True):
            queue.enqueue(body)
            assert wait.result().body == body


def test_forks_work_while_other_threads_are_in_the_middle_of_calls(run, queue):
    run("""
        stop = threading.Event()

        def keep_busy():
            while not stop.is_set():
                queue.stats()

        threads = [threading.Thread(target=keep_busy) for _ in range(2)]
        for thread in threads:
            thread.start()
        for number in range(10):
            if os.fork() == 0:
                signal.alarm(30)
                queue.enqueue(f"child {number}")
                os._exit(0)
            status = os.wait()[1]
            queue.enqueue(f"parent {number} {status}")
        stop.set()
    """)
    assert drain(queue) == [
        body for n in range(10) for body in (b"child %d" % n, b"parent %d 0" % n)
    ]


def test_ctrl_c_ends_a_wait_strands_nothing_and_leaves_the_client_usable(run):
    printed = run("""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal_once_waiting(signal.SIGINT)
        try:
            queue.dequeue(wait=600)
        except KeyboardInterrupt:
            queue.enqueue("after")
            print(queue.dequeue(wait=30).attempts)
        print(signal.getsignal(signal.SIGINT) is signal.default_int_handler)
    """)
    assert printed.split() == ["1", "True"]


def test_a_signal_handler_may_call_the_client_that_it_interrupted(run):
    printed = run("""
        signal.signal(signal.SIGUSR1, lambda *_: print(bool(queue.enqueue("from the handler"))))
        signal_once_waiting(signal.SIGUSR1)
        print(queue.dequeue(wait=600).body.decode())
    """)
    assert printed.splitlines() == ["True", "from the handler"]


def test_a_signal_handler_may_stop_a_worker_or_close_its_client(run):
    printed = run("""
        stop = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: stop.set())
        signal_once_waiting(signal.SIGTERM)
        print(list(queue.consume(stop=stop)))
        while queue.stats()["waiting_consumers"]:
            time.sleep(0.01)

        signal.signal(signal.SIGTERM, lambda *_: client.close())
        signal_once_waiting(signal.SIGTERM)
        try:
            queue.dequeue(wait=600)
        except blizzard.NotDone as error:
            print(error)
    """)
    assert printed.splitlines() == ["[]", "the client is closed; make a new one"]


def test_handlers_that_raise_at_any_moment_lose_double_and_reorder_nothing(run, queue):
    printed = run("""
        import random

        class Interrupt(BaseException):
            pass

        def interrupt(*_):
            global is_armed
            if is_armed:
                is_armed = False
                raise Interrupt

        is_armed = False
        signal.signal(signal.SIGALRM, interrupt)
        queue.stats()
        for number in range(600):
            try:
                is_armed = True
                signal.setitimer(signal.ITIMER_REAL, 10 ** random.uniform(-5.5, -2))
                queue.enqueue(str(number))
                is_armed = False
                print(number)
            except Interrupt:
                pass
        queue.enqueue("600")
        print(600)
        assert not client._operations.connection._engine.unfinished
        client.close()
    """)
    confirmed, stored = list(map(int, printed.split())), list(map(int, drain(queue)))
    assert len(confirmed) < 600, "no call was interrupted"
    assert set(confirmed) <= set(stored)
    assert stored == sorted(set(stored))


def test_an_event_loops_own_signal_handlers_still_run(run):
    printed = run("""
        async def work():
            stop = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
            signal_once_waiting(signal.SIGTERM)
            async with blizzard.AsyncClient(sys.argv[1]) as client:
                print([each async for each in client.queue(queue.name).consume(stop=stop)])

        asyncio.run(work())
    """)
    assert printed == "[]\n"


def test_two_event_loops_share_a_client_at_once(shared_cluster, queue):
    client = blizzard.AsyncClient(shared_cluster.address)
    own, sent = client.queue(queue.name), [b"%d" % number for number in range(100)]

    async def produce():
        for body in sent:
            await own.enqueue(body)

    async def take():
        async with await own.dequeue(wait=PATIENCE_SECONDS) as message:
            return message.body

    async def consume():
        return [await take() for _ in sent]

    with ThreadPoolExecutor(2) as pool:
        producer, consumer = (pool.submit(asyncio.run, each()) for each in (produce, consume))
        producer.result()
        assert consumer.result() == sent
    asyncio.run(client.close())


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="there is no /proc")
def test_a_client_outlives_event_loops_and_keeps_no_descriptor_for_them(shared_cluster, queue):
    def descriptors():
        gc.collect()
        return len(os.listdir("/proc/self/fd"))

    client = blizzard.AsyncClient(shared_cluster.address)
    own = client.queue(queue.name)
    asyncio.run(own.enqueue(b"held"))
    held, before = asyncio.run(own.dequeue()), descriptors()
    for _ in range(30):
        asyncio.run(own.stats())
    assert descriptors() < before + 10
    asyncio.run(held.ack())
    asyncio.run(client.close())
    assert queue.stats()["done"] == 1


def test_a_call_goes_on_while_its_loop_is_blocked(shared_cluster, queue):
    async def block_the_loop():
        async with blizzard.AsyncClient(shared_cluster.address) as client:
            call = asyncio.create_task(client.queue(queue.name).enqueue(b"a"))
            await asyncio.sleep(0)
            seen = queue.dequeue(wait=PATIENCE_SECONDS)
            assert await call == seen.id

    asyncio.run(block_the_loop())


def test_a_closed_client_leaves_no_thread(shared_cluster, queue):
    before = set(threading.enumerate())
    with blizzard.Client(shared_cluster.address) as client:
        client.queue(queue.name).enqueue(b"a")
        assert set(threading.enumerate()) - before
    wait_until(lambda: set(threading.enumerate()) <= before)
