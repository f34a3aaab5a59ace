"""The blocking client against real processes."""

import enum
import itertools
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import blizzard
from blizzard.wire.limits import MIB
from tests.harness.processes import drain, wait_until


def counts(client, queue):
    return next(each for each in client.status()["queues"] if each["name"] == queue.name)


def test_a_message_comes_out_with_the_id_and_body_that_went_in(queue):
    sent = queue.enqueue("naïve")
    with queue.dequeue() as message:
        assert (message.id, message.body, message.attempts) == (sent, "naïve".encode(), 1)
    assert queue.dequeue() is None


@pytest.mark.parametrize("size", [0, 65_535, 65_536, 16 * MIB])
def test_bodies_of_every_allowed_size_survive(queue, size):
    body = (b"0123456789" * (size // 10 + 1))[:size]
    queue.enqueue(bytearray(body))
    assert drain(queue) == [body]


def test_a_message_over_the_limit_is_refused_by_size(queue):
    with pytest.raises(blizzard.MessageTooLarge, match="16777217 bytes"):
        queue.enqueue(bytes(16 * MIB + 1))


@pytest.mark.parametrize("source", [list, iter])
def test_enqueue_many_keeps_order_across_batches(queue, source):
    bodies = [b"%d" % number * (20_000 if number % 97 == 0 else 1) for number in range(5000)]
    ids = queue.enqueue_many(source(bodies))
    messages = []
    while more := queue.dequeue_many(777):
        messages += more
    assert [(each.id, each.body) for each in messages] == list(zip(ids, bodies, strict=True))
    assert len(set(ids)) == len(bodies)
    queue.ack_many(messages)


@pytest.mark.parametrize("source", [list, iter])
def test_a_failing_enqueue_many_commits_exactly_the_prefix_it_reports(queue, source):
    with pytest.raises(blizzard.MessageTooLarge) as failure:
        queue.enqueue_many(source([b"a", b"b", bytes(16 * MIB + 1), b"c"]))
    assert [(each.id, each.body) for each in queue.dequeue_many(9)] == list(
        zip(failure.value.ids, [b"a", b"b"], strict=True)
    )


def test_enqueue_many_does_not_hold_back_a_source_that_pauses(queue):
    def source():
        yield b"first"
        with queue.dequeue(wait=30) as message:
            yield b"after " + message.body

    queue.enqueue_many(source())
    assert drain(queue) == [b"after first"]


def test_returned_messages_go_back_to_their_place(queue):
    queue.enqueue_many([b"a", b"b", b"c", b"d"])
    a, b, c = queue.dequeue_many(3)
    c.release()
    b.ack()
    a.release()
    assert [(each.body, each.attempts) for each in queue.dequeue_many(9)] == [
        (b"a", 1),
        (b"c", 1),
        (b"d", 1),
    ]


def test_an_exception_nacks_and_is_raised_again(queue):
    queue.enqueue(b"a")
    with pytest.raises(ZeroDivisionError), queue.dequeue():
        raise ZeroDivisionError
    assert queue.dequeue(wait=30).attempts == 2


def test_ack_many_is_all_or_nothing(shared_client, queue):
    queue.enqueue_many([b"a", b"b"])
    a, b = queue.dequeue_many(2)
    b.release()
    with pytest.raises(blizzard.LeaseLost):
        queue.ack_many([a, b])
    assert (counts(shared_client, queue)["leased"], counts(shared_client, queue)["ready"]) == (1, 1)
    with a:
        a.ack()
    with pytest.raises(blizzard.LeaseLost):
        a.ack()


def test_waiters_are_served_in_order_of_arrival(shared_client, queue):
    with ThreadPoolExecutor(3) as pool:
        waits = []
        for number in (1, 2, 3):
            waits.append(pool.submit(queue.dequeue, 30))
            wait_until(lambda n=number: counts(shared_client, queue)["waiting_consumers"] == n)
        queue.enqueue_many([b"1", b"2", b"3"])
        assert [each.result().body for each in waits] == [b"1", b"2", b"3"]


def test_threads_share_a_client_and_each_keeps_its_order(queue):
    def produce(thread):
        return [queue.enqueue(f"{thread} {number}") for number in range(40)]

    with ThreadPoolExecutor(8) as pool:
        ids = list(pool.map(produce, range(8)))
    bodies = {each.id: each.body.decode() for each in queue.dequeue_many(1000)}
    for thread, own in enumerate(ids):
        assert [bodies[each] for each in own] == [f"{thread} {number}" for number in range(40)]
        assert [each for each in bodies if each in own] == own


def test_consume_ends_when_idle_and_releases_what_it_never_handed_out(queue):
    queue.enqueue_many([b"a", b"b", b"c"])
    stop = threading.Event()
    for message in queue.consume(stop=stop, prefetch=5):
        message.ack()
        stop.set()
    assert [(each.body, each.attempts) for each in queue.consume(idle=0.1)] == [
        (b"b", 1),
        (b"c", 1),
    ]


def test_stop_ends_a_consumer_that_is_waiting(shared_client, queue):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        consumed = pool.submit(list, queue.consume(stop=stop))
        wait_until(lambda: counts(shared_client, queue)["waiting_consumers"] == 1)
        stop.set()
        assert consumed.result() == []
    queue.enqueue(b"a")
    assert queue.dequeue(wait=30).attempts == 1


def test_closing_a_client_hands_back_what_it_holds(shared_cluster, queue):
    queue.enqueue_many([b"a", b"b"])
    with blizzard.Client(shared_cluster.address) as other:
        held = other.queue(queue.name).dequeue_many(2)
    assert [each.attempts for each in queue.dequeue_many(2)] == [2, 2]
    with pytest.raises(blizzard.NotDone, match="closed"):
        held[0].ack()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_uses_the_parents_client(queue):
    queue.enqueue(b"parent")
    child = multiprocessing.get_context("fork").Process(target=queue.enqueue, args=[b"child"])
    child.start()
    child.join()
    queue.enqueue(b"parent again")
    assert drain(queue) == [b"parent", b"child", b"parent again"]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_an_orphaned_fork_does_not_keep_its_dead_parents_message(queue):
    queue.enqueue(b"a")
    read_end, write_end = os.pipe()

    def hold_fork_and_die():
        os.close(write_end)
        queue.dequeue()
        if os.fork() == 0:
            os.read(read_end, 1)
        os.kill(os.getpid(), signal.SIGKILL)

    worker = multiprocessing.get_context("fork").Process(target=hold_fork_and_die)
    worker.start()
    try:
        wait_until(lambda: worker.exitcode)
        assert queue.dequeue(wait=30).attempts == 2
    finally:
        os.close(write_end)
        os.close(read_end)


def test_subclasses_of_bytes_and_str_are_taken_as_their_values(shared_client, queue_name):
    name = enum.Enum("Names", {"ONE": queue_name}, type=str).ONE
    queue = shared_client.create_queue(name)
    queue.enqueue(type("Blob", (bytes,), {})(b"a"))
    assert shared_client.queue(queue_name).dequeue_many(True)[0].body == b"a"


def test_create_queue_is_idempotent_and_names_a_conflict(shared_client, queue_name):
    shared_client.create_queue(queue_name, tolerate=2)
    shared_client.create_queue(queue_name, tolerate=2)
    shared_client.create_queue(queue_name)
    with pytest.raises(blizzard.QueueConflict, match=r"tolerate=2 \(not 1\)"):
        shared_client.create_queue(queue_name, tolerate=1)


def test_a_missing_queue_is_named_until_it_exists(shared_client, queue_name):
    missing = shared_client.queue(queue_name)
    for call in (
        missing.dequeue,
        lambda: missing.enqueue(b"a"),
        lambda: missing.enqueue_many(itertools.repeat(b"a")),
    ):
        with pytest.raises(blizzard.QueueNotFound, match=queue_name):
            call()
    shared_client.create_queue(queue_name)
    missing.enqueue(b"b")
    assert drain(missing) == [b"b"]


def test_too_few_nodes_refuse_the_write(shared_cluster, queue_name):
    with blizzard.Client(shared_cluster.address, timeout=1) as client:
        queue = client.create_queue(queue_name, tolerate=3)
        with pytest.raises(blizzard.NotEnoughNodes, match="4 copies"):
            queue.enqueue(b"a")
        assert queue.dequeue() is None


@pytest.mark.parametrize(
    "call",
    [
        lambda client, queue: client.queue("no spaces"),
        lambda client, queue: client.create_queue("q", tolerate=-1),
        lambda client, queue: client.create_queue("q", tolerat=1),
        lambda client, queue: queue.enqueue({"not": "bytes"}),
        lambda client, queue: queue.enqueue_many(b"one body"),
        lambda client, queue: queue.dequeue(wait=float("nan")),
        lambda client, queue: queue.dequeue_many(0),
        lambda client, queue: queue.ack_many([None]),
        lambda client, queue: blizzard.Client("nowhere"),
    ],
)
def test_bad_arguments_are_refused(shared_client, queue, call):
    with pytest.raises(blizzard.InvalidArgument):
        call(shared_client, queue)


def test_if_exists_decides_between_the_given_settings_and_the_queues(shared_client, queue_name):
    def create(if_exists, **settings):
        stats = shared_client.create_queue(queue_name, if_exists=if_exists, **settings).stats()
        return stats["window"], stats["max_attempts"]

    assert create("update", window=5, max_attempts=2) == (5, 2)
    assert create("keep", window=6) == (5, 2)
    assert create("update", window=7) == (7, 2)
    with pytest.raises(blizzard.QueueConflict):
        create("check", window=8)
    with pytest.raises(blizzard.InvalidArgument, match="must exist"):
        create("update", dead_queue="no-such-queue")
    with pytest.raises(blizzard.InvalidArgument, match='"keep"'):
        create("replace")
    shared_client.queue(queue_name).delete()
    assert create("keep", window=9) == (9, 10)
