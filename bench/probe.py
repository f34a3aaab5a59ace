"""Two light clients on a queue of their own, which time every call that they make."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from bench.crowd import FORK, in_background
from bench.system import BenchError
from bench.usage import cpu_seconds
from blizzard import Client, Queue

TRAFFIC = "enqueue, dequeue or ack"
STATS = "stats()"
MASTER_CPU = "master CPU during one stats()"
_PAUSE_SECONDS = 0.002
_START_SECONDS_MAX = 60


class Timing(NamedTuple):
    measure: str
    start: float
    end: float
    seconds: float


@dataclass
class Calls:
    timings: list[Timing] = field(default_factory=list)

    def longest_ms(self, start: float, end: float) -> dict[str, float]:
        """Of the calls that overlap that time. A very short phase may have none."""
        longest: dict[str, float] = {}
        for each in self.timings:
            if each.end >= start and each.start <= end:
                longest[each.measure] = max(longest.get(each.measure, 0), each.seconds * 1000)
        return longest


@contextmanager
def probing(address: str, master_pid: int) -> Iterator[Calls]:
    """The calls are filled in when the block ends."""
    ready, stop = FORK.Barrier(3, timeout=_START_SECONDS_MAX), FORK.Event()

    def probe(number: int) -> list[Timing]:
        gc.disable()  # Or walking its own timings would pass for a stall.
        with Client(address, timeout=300) as client:
            queue = client.create_queue("probe", tolerate=2)

            def step() -> list[Timing]:
                return _time_stats(queue, master_pid) if number else _time_traffic(queue)

            step()  # Connecting is no stall.
            ready.wait()
            timings = step()
            while not stop.is_set():
                time.sleep(_PAUSE_SECONDS)
                timings += step()
            return timings

    calls = Calls()
    with in_background(2, probe) as results:
        ready.wait()
        yield calls
        stop.set()
        calls.timings = [timing for timings in results() for timing in timings]


def _time_traffic(queue: Queue) -> list[Timing]:
    started = time.monotonic()
    body = repr(started).encode()
    queue.enqueue(body)
    enqueued = time.monotonic()
    message = queue.dequeue(wait=60)
    dequeued = time.monotonic()
    if message is None or message.body != body:
        raise BenchError("the probe did not get its message back")
    message.ack()
    spans = (started, enqueued), (enqueued, dequeued), (dequeued, time.monotonic())
    return [Timing(TRAFFIC, start, end, end - start) for start, end in spans]


def _time_stats(queue: Queue, master_pid: int) -> list[Timing]:
    start, cpu_before = time.monotonic(), cpu_seconds(master_pid)
    queue.stats()
    cpu, end = cpu_seconds(master_pid) - cpu_before, time.monotonic()
    # A long call in which the master hardly ran was waiting for a core or the disk.
    return [Timing(STATS, start, end, end - start), Timing(MASTER_CPU, start, end, cpu)]
