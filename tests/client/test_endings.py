"""Clients and loops that end at awkward moments: in finalisers, in forks, with no master."""

import asyncio
import gc
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

import blizzard
from blizzard.actors.client.bridge.connection import _close_at_exit
from blizzard.actors.client.core.actor import ClientActor
from tests.harness.processes import ENVIRONMENT, PATIENCE_SECONDS, wait_until


@pytest.fixture
def nobody():
    """An address where no master answers."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused.getsockname()[1]}"


def test_a_slow_source_is_not_read_on_into_a_write_that_failed(nobody):
    def source():
        yield b"first"
        wait_until(lambda: not client._operations.connection._engine.unfinished)
        yield b"second"
        pytest.fail("the failure went unnoticed")

    with blizzard.Client(nobody, timeout=0.05) as client, pytest.raises(blizzard.Unreachable):
        client.queue("q").enqueue_many(source())


@pytest.mark.parametrize("close_again", [blizzard.Client.close, lambda _: _close_at_exit()])
def test_a_close_that_is_under_way_is_waited_for(nobody, monkeypatch, close_again):
    client = blizzard.Client(nobody, timeout=0.1)
    monkeypatch.setattr(
        "blizzard.actors.client.bridge.connection._every_connection",
        [client._operations.connection],
    )
    monkeypatch.setattr(
        "blizzard.actors.client.bridge.connection._EXIT_SECONDS_MAX", PATIENCE_SECONDS
    )
    question = client._operations.status()
    client._operations.connection.close()
    close_again(client)
    assert question.done()


def test_a_thread_that_cannot_start_leaves_nothing_to_wait_for(nobody, monkeypatch):
    def refuse(_thread):
        raise RuntimeError("can't start new thread")

    client = blizzard.Client(nobody)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    with pytest.raises(RuntimeError, match="new thread"):
        client.status()
    assert client._operations.connection.close() is None


@pytest.fixture(params=["the caller's thread", "the background thread"])
def collect_in_a_turn(request, monkeypatch):
    """Has the garbage collector strike in the middle of a client's own work."""
    handle, is_caller = ClientActor.handle, request.param == "the caller's thread"

    def collect(client, make_garbage):
        target, collected = client._operations.connection._engine.actor, threading.Event()
        caller = threading.current_thread()

        def collect_and_handle(actor, event, now):
            is_there = actor is target and (threading.current_thread() is caller) == is_caller
            if is_there and not collected.is_set():
                gc.collect()
                collected.set()
            return handle(actor, event, now)

        gc.disable()
        try:
            cycle = [make_garbage()]
            cycle.append(cycle)
            del cycle
            monkeypatch.setattr(ClientActor, "handle", collect_and_handle)
            if is_caller:
                wait_until(lambda: client.queues() and collected.is_set())
            assert collected.wait(PATIENCE_SECONDS)
        finally:
            gc.enable()

    return collect


@pytest.mark.parametrize("confirm", [True, False])
def test_a_consumer_that_is_collected_in_a_turn_releases_its_messages(
    shared_client, queue, collect_in_a_turn, confirm
):
    def abandoned_consumer():
        messages = queue.consume(prefetch=1, confirm=confirm)
        next(messages).ack()
        return messages

    queue.enqueue_many([b"a", b"b"])
    collect_in_a_turn(shared_client, abandoned_consumer)
    assert queue.dequeue(wait=PATIENCE_SECONDS).body == b"b"
    assert queue.stats()["done"] == 1


def test_a_finaliser_in_a_turn_makes_its_calls_without_waiting(
    shared_cluster, queue, collect_in_a_turn
):
    client = blizzard.Client(shared_cluster.address)
    own, outcomes = client.queue(queue.name), []
    own.stats()

    class Owner:
        def __del__(self):
            for call in (lambda: own.enqueue("a"), lambda: own.enqueue_many(["b"])):
                try:
                    call()
                except blizzard.OutcomeUnknown:
                    outcomes.append("unknown")
            client.close()
            outcomes.append("closed")

    collect_in_a_turn(client, Owner)
    client.close()
    assert outcomes == ["unknown", "unknown", "closed"]
    assert [each.body for each in queue.dequeue_many(2)] == [b"a", b"b"]


@contextmanager
def master_paused(cluster):
    cluster._processes.signal("master", signal.SIGSTOP)
    try:
        yield
    finally:
        cluster._processes.signal("master", signal.SIGCONT)


def test_a_nack_and_a_release_that_fail_unseen_are_repeated(shared_cluster, queue, monkeypatch):
    # Once the master counts as silent, writes are held back, and so cannot arrive late.
    monkeypatch.setattr("blizzard.actors.client.core.requests._SILENT_SECONDS", 0.1)
    queue.configure(backoff=(0, 0))
    queue.enqueue_many([b"a", b"b"])
    with blizzard.Client(shared_cluster.address, timeout=0.3) as client:
        messages = client.queue(queue.name).consume(prefetch=1)
        message = next(messages)
        with master_paused(shared_cluster):
            with pytest.raises(blizzard.Unreachable), message:
                client.status()
            messages.close()
        wait_until(lambda: queue.stats()["ready"] == 2)
        assert [each.attempts for each in queue.dequeue_many(2)] == [2, 1]


def test_a_nack_is_not_repeated_once_its_lease_is_lost(shared_client, queue, monkeypatch):
    lists, repeat = [], ClientActor._repeat_failed_releases

    def spy(actor, now):
        had_any = bool(actor._releases)
        repeat(actor, now)
        if had_any:
            lists.append(list(actor._releases))

    monkeypatch.setattr(ClientActor, "_repeat_failed_releases", spy)
    id = queue.enqueue(b"a")
    with pytest.raises(KeyError), queue.dequeue():
        shared_client.revoke(id)
        raise KeyError
    wait_until(lambda: [] in lists, timeout=20)


def test_closing_a_client_releases_what_a_live_iterator_took_ahead(shared_cluster, queue):
    queue.enqueue_many([b"a", b"b"])
    with blizzard.Client(shared_cluster.address) as client:
        messages = client.queue(queue.name).consume(prefetch=1)
        next(messages).ack()
    assert queue.dequeue().attempts == 1
    with pytest.raises(blizzard.NotDone, match="closed"):
        next(messages)


def test_leaving_an_async_loop_early_costs_the_prefetched_nothing(shared_cluster, queue):
    async def take_one():
        async with blizzard.AsyncClient(shared_cluster.address) as client:
            async for message in client.queue(queue.name).consume(prefetch=1):
                return await message.ack()

    queue.enqueue_many([b"a", b"b"])
    asyncio.run(take_one())
    assert queue.dequeue().attempts == 1


def test_a_forked_child_leaves_its_parents_prefetched_messages_alone(shared_cluster, queue):
    program = (
        "import blizzard, os, sys\n"
        "for message in blizzard.Client(sys.argv[1]).queue(sys.argv[2]).consume(None, 0, 1):\n"
        "    if os.fork() == 0:\n"
        "        sys.exit()\n"
        "    os.wait()\n"
        "    message.ack()"
    )
    queue.enqueue_many([b"a", b"b"])
    command = [sys.executable, "-c", program, shared_cluster.address, queue.name]
    subprocess.run(command, env=ENVIRONMENT, check=True, timeout=PATIENCE_SECONDS)
    assert queue.stats()["done"] == 2
