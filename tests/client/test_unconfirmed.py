"""`consume(confirm=False)`, whose acks nobody waits for, on both clients."""

import asyncio
import signal
from contextlib import contextmanager

import pytest

import blizzard
from blizzard import Item
from tests.harness.processes import PATIENCE_SECONDS, drain, large, run_program, wait_until


class BlockingWorker:
    def __init__(self, address, name, timeout=PATIENCE_SECONDS, **options):
        self.client = blizzard.Client(address, timeout)
        self._messages = self.client.queue(name).consume(confirm=False, **options)

    def next(self):
        return next(self._messages, None)

    def ack(self, message, then=()):
        message.ack(then)

    def leave_loop(self):
        self._messages.close()

    def close(self):
        self.client.close()


class AsyncWorker:
    """Its event loop stands still between steps, as it does while a task is busy."""

    def __init__(self, address, name, timeout=PATIENCE_SECONDS, **options):
        self._runner = asyncio.Runner()
        self.client = blizzard.AsyncClient(address, timeout)
        self._messages = self.client.queue(name).consume(confirm=False, **options)

    def next(self):
        return self._run(anext(self._messages, None))

    def ack(self, message, then=()):
        self._run(message.ack(then))

    def leave_loop(self):
        self._run(self._messages.aclose())

    def close(self):
        if self._runner is not None:
            self._run(self.client.close())
            self._runner.close()
            self._runner = None

    def _run(self, awaitable):
        return self._runner.run(asyncio.wait_for(awaitable, PATIENCE_SECONDS))


@pytest.fixture(params=[BlockingWorker, AsyncWorker])
def start_worker(request, shared_cluster, queue):
    workers = []

    def start(**options):
        workers.append(request.param(shared_cluster.address, queue.name, **options))
        return workers[-1]

    yield start
    for worker in workers:
        worker.close()


@contextmanager
def master_paused(cluster):
    cluster._processes.signal("master", signal.SIGSTOP)
    try:
        yield
    finally:
        cluster._processes.signal("master", signal.SIGCONT)


def counts(queue):
    stats = queue.stats()
    return stats["done"], stats["leased"], stats["ready"]


def work_through(worker):
    bodies = []
    while (message := worker.next()) is not None:
        worker.ack(message)
        bodies.append(message.body)
    return bodies


@pytest.mark.parametrize("prefetch", [0, 7])
def test_every_ack_is_done_when_the_loop_ends(start_worker, queue, prefetch, caplog):
    sent = [b"%d" % number for number in range(50)]
    queue.enqueue_many(sent)
    assert work_through(start_worker(idle=0, prefetch=prefetch)) == sent
    assert counts(queue) == (50, 0, 0)
    assert not caplog.records


def test_the_loop_does_not_end_while_its_own_ack_blocks_a_key(start_worker, queue):
    sent = [b"%d" % number for number in range(20)]
    queue.enqueue_many(Item(body, key="same") for body in sent)
    assert work_through(start_worker(idle=0, prefetch=5)) == sent


@pytest.mark.parametrize("ending", ["leave_loop", "close"])
def test_an_early_end_completes_the_acks_and_returns_the_rest(start_worker, queue, ending):
    queue.enqueue_many([b"a", b"b", b"c", b"d"])
    worker = start_worker(prefetch=3)
    worker.ack(worker.next())
    worker.ack(worker.next())
    getattr(worker, ending)()
    assert counts(queue) == (2, 0, 2)
    assert [(each.body, each.attempts) for each in queue.dequeue_many(2)] == [(b"c", 1), (b"d", 1)]


def test_an_ack_neither_waits_for_the_master_nor_for_the_next_call(
    shared_cluster, start_worker, queue
):
    queue.enqueue_many([b"a", b"b"])
    worker = start_worker(prefetch=1)
    first, second = worker.next(), worker.next()
    with master_paused(shared_cluster):
        worker.ack(first)
        worker.ack(second, then=[(queue, b"c")])
    wait_until(lambda: counts(queue) == (2, 0, 1))


def test_an_ack_that_times_out_is_logged_and_repeated(
    shared_cluster, start_worker, queue, caplog, monkeypatch
):
    # Once the master counts as silent, writes are held back, and so cannot arrive late.
    monkeypatch.setattr("blizzard.actors.client.core.requests._SILENT_SECONDS", 0.1)
    queue.enqueue(b"a")
    worker = start_worker(timeout=1)
    message = worker.next()
    with master_paused(shared_cluster):
        worker.ack(message)
        wait_until(lambda: "may be delivered again" in caplog.text)
    wait_until(lambda: counts(queue) == (1, 0, 0))


def test_a_lost_lease_is_logged_and_costs_its_neighbours_nothing(
    shared_client, start_worker, queue, caplog
):
    ids = queue.enqueue_many([b"a", b"b", b"c"])
    worker = start_worker(idle=0, prefetch=2)
    messages = [worker.next() for _ in ids]
    assert shared_client.revoke(ids[1])
    for message in messages:
        worker.ack(message)
    worker.leave_loop()
    (record,) = caplog.records
    assert (record.name, record.levelname) == ("blizzard", "WARNING")
    assert "lease was lost" in record.getMessage()
    assert counts(queue)[:2] == (2, 0)
    assert queue.dequeue(wait=PATIENCE_SECONDS).body == b"b"


def test_then_keeps_its_order_on_both_routes(shared_client, start_worker, queue):
    target = shared_client.create_queue(queue.name + "-next")
    results = [b"%d" % number if number % 3 else large(b"%d" % number) for number in range(40)]
    queue.enqueue_many([b""] * len(results))
    worker = start_worker(idle=0, prefetch=10)
    for result in results:
        worker.ack(worker.next(), then=[(target.name, result)])
    assert worker.next() is None
    assert counts(queue) == (len(results), 0, 0)
    assert drain(target) == results


@pytest.mark.parametrize("ending", [None, "leave_loop", "close"])
def test_a_refused_then_is_logged_and_its_message_comes_again(start_worker, queue, caplog, ending):
    queue.configure(backoff=(0, 0))
    queue.enqueue(b"a")
    worker = start_worker()
    worker.ack(worker.next(), then=[("no-such-queue", b"")])
    if ending:
        getattr(worker, ending)()
    again = queue.dequeue(wait=PATIENCE_SECONDS)
    assert (again.body, again.attempts) == (b"a", 2)
    assert "no-such-queue" in caplog.text


def test_a_second_ack_raises(start_worker, queue):
    queue.enqueue(b"a")
    worker = start_worker()
    worker.ack(message := worker.next())
    with pytest.raises(blizzard.LeaseLost):
        worker.ack(message)


def test_a_program_that_just_ends_completes_its_acks(shared_cluster, queue):
    program = """
        import blizzard, sys
        messages = blizzard.Client(sys.argv[1]).queue(sys.argv[2]).consume(confirm=False)
        next(messages).ack()
    """
    queue.enqueue(b"a")
    assert run_program(program, shared_cluster.address, queue.name).stderr == ""
    assert counts(queue) == (1, 0, 0)


def test_a_handler_that_raises_at_any_moment_drops_no_ack_that_returned(shared_cluster, queue):
    program = """
        import blizzard, random, signal, sys

        def interrupt(*_):
            if is_armed:
                raise TimeoutError

        signal.signal(signal.SIGALRM, interrupt)
        queue = blizzard.Client(sys.argv[1]).queue(sys.argv[2])
        for number, message in enumerate(queue.consume(idle=0, prefetch=500, confirm=False), 1):
            message.ack()
            if number % 20 == 0:
                try:
                    is_armed = True
                    signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 1e-4))
                    queue.stats()
                    is_armed = False
                except TimeoutError:
                    is_armed = False
        print(queue.stats()["done"])
    """
    queue.enqueue_many([b""] * 4000)
    assert run_program(program, shared_cluster.address, queue.name).stdout == "4000\n"


def test_a_forked_child_leaves_its_parents_acks_alone(shared_cluster, queue):
    program = """
        import blizzard, os, sys, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        queue = blizzard.Client(sys.argv[1]).queue(sys.argv[2])
        for message in queue.consume(idle=0, prefetch=2, confirm=False):
            message.ack()
            if os.fork() == 0:
                queue.stats()
                sys.exit()
            assert os.wait()[1] == 0
    """
    queue.enqueue_many([b"a", b"b", b"c"])
    # An ack that both had sent would be lost for one of them, and logged.
    assert run_program(program, shared_cluster.address, queue.name).stderr == ""
    assert counts(queue) == (3, 0, 0)
