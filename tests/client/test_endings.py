"""Clients and loops that end at awkward moments: in finalisers, in forks, with no master."""

import gc
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from support import ENVIRONMENT, PATIENCE_SECONDS, wait_until

import blizzard
from blizzard.actors.client.thread import _close_at_exit


@pytest.fixture
def nobody():
    """An address where no master answers."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused.getsockname()[1]}"


def test_a_slow_source_is_not_read_on_into_a_write_that_failed(nobody):
    def source():
        yield b"first"
        wait_until(lambda: not client._thread._unfinished)
        yield b"second"
        pytest.fail("the failure went unnoticed")

    with blizzard.Client(nobody, timeout=0.05) as client, pytest.raises(blizzard.Unreachable):
        client.queue("q").enqueue_many(source())


@pytest.mark.parametrize("close_again", [blizzard.Client.close, lambda _: _close_at_exit()])
def test_a_close_that_is_under_way_is_waited_for(nobody, monkeypatch, close_again):
    client = blizzard.Client(nobody, timeout=0.1)
    monkeypatch.setattr("blizzard.actors.client.thread._every_thread", [client._thread])
    monkeypatch.setattr("blizzard.actors.client.thread._EXIT_SECONDS_MAX", PATIENCE_SECONDS)
    question = client._status()
    client._thread.close()
    close_again(client)
    assert question.future.done()


def test_a_thread_that_cannot_start_leaves_nothing_to_wait_for(nobody, monkeypatch):
    def refuse(_thread):
        raise RuntimeError("can't start new thread")

    client = blizzard.Client(nobody)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    with pytest.raises(RuntimeError, match="new thread"):
        client.status()
    assert client._thread.close() is None


def collect_on_io_thread(client, make_garbage):
    gc.disable()
    try:
        cycle = [make_garbage()]
        cycle.append(cycle)
        del cycle
        collected = threading.Event()
        client._thread._shell.loop.call_soon_threadsafe(lambda: (gc.collect(), collected.set()))
        assert collected.wait(PATIENCE_SECONDS)
    finally:
        gc.enable()


def test_a_finaliser_on_the_io_thread_makes_its_calls_without_waiting(shared_cluster, queue):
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

    collect_on_io_thread(client, Owner)
    client.close()
    assert outcomes == ["unknown", "unknown", "closed"]
    assert [each.body for each in queue.dequeue_many(2)] == [b"a", b"b"]
