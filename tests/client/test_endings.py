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
