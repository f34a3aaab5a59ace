"""What benchmarks share: a bystander's calls, waiting, and word of progress."""

import sys
import time
from collections.abc import Callable

from bench.system import BenchError
from blizzard import Queue

PATIENCE_SECONDS = 300
_REST_SECONDS = 0.001


def announce(phase: str, what: str) -> None:
    print(f"bench: {phase} {what}", file=sys.stderr)


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise BenchError(f"gave up after {PATIENCE_SECONDS} s of waiting for {what}")
        time.sleep(0.1)


def longest_call_ms(queue: Queue, until: Callable[[], bool]) -> float:
    """Enqueues, dequeues and acks one message again and again, and times each call."""
    longest, deadline = 0.0, time.monotonic() + PATIENCE_SECONDS
    while True:
        started = time.perf_counter()
        queue.enqueue(b"probe")
        enqueued = time.perf_counter()
        message = queue.dequeue(wait=PATIENCE_SECONDS)
        dequeued = time.perf_counter()
        if message is None or time.monotonic() > deadline:
            raise BenchError(f"the strain had not ended after {PATIENCE_SECONDS} s")
        message.ack()
        # It may ask the master, and so be what a long turn holds up.
        is_over = until()
        ended = time.perf_counter()
        longest = max(longest, enqueued - started, dequeued - enqueued, ended - dequeued)
        if is_over:
            return 1000 * longest
        time.sleep(_REST_SECONDS)


def after(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() >= end
