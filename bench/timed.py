"""Workloads that run for a given time, so that slow and fast systems are measured as long."""

import itertools
import random
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from statistics import quantiles
from typing import NamedTuple

from bench.crowd import Rendezvous, together
from bench.system import BenchError, Connect, Connection
from bench.workloads import distinct_bodies, fill

SIZE = 256
BATCH = 500
_POOL_BYTES = 16_000_000
_PADDING = random.Random(0).randbytes(SIZE - 8)
_queue_numbers = itertools.count()


class Cycle(NamedTuple):
    messages: int
    enqueue_seconds: float
    drain_seconds: float

    @property
    def rate(self) -> float:
        return self.messages / (self.enqueue_seconds + self.drain_seconds)


class Sequenced:
    """An endless sequence of bodies, made in advance, and the check that they return in order."""

    def __init__(self, size: int) -> None:
        self._to_send = itertools.cycle(_pool(size))
        self._expected = itertools.cycle(_pool(size))
        self.sent = self.received = 0

    def take(self, count: int) -> list[bytes]:
        self.sent += count
        return list(itertools.islice(self._to_send, count))

    def check(self, bodies: list[bytes]) -> None:
        if bodies != list(itertools.islice(self._expected, len(bodies))):
            raise BenchError(f"the messages after the first {self.received} are not those sent")
        self.received += len(bodies)

    def check_complete(self) -> None:
        if self.received != self.sent:
            raise BenchError(f"{self.received} messages came, of {self.sent} sent")


@contextmanager
def fresh_queue(connect: Connect) -> Iterator[tuple[str, Connection]]:
    name = f"bench-{next(_queue_numbers)}"
    with connect(name) as connection:
        yield name, connection
        if unfinished := connection.unfinished():
            raise BenchError(f"{unfinished} messages were never acknowledged")
        connection.delete()


def cycle(
    connect: Connect, seconds: float, size: int = SIZE, batch: int = BATCH, depth: int = 1
) -> Cycle:
    """Enqueue confirmed batches for half the time, then dequeue and acknowledge them all."""
    bodies = Sequenced(size)
    with fresh_queue(connect) as (_, connection):
        started = time.monotonic()
        fill(connection, (bodies.take(batch) for _ in ticks(seconds / 2)), depth)
        filled = time.monotonic()
        for received in connection.drain(batch, depth):
            bodies.check(received)
        drained = time.monotonic()
    bodies.check_complete()
    return Cycle(bodies.sent, filled - started, drained - filled)


def producers(connect: Connect, seconds: float, count: int) -> tuple[float, list[float]]:
    """Processes that enqueue one message at a time: their joint rate and latency percentiles."""

    def produce(number: int, rendezvous: Rendezvous) -> list[float]:
        with connect(queue) as own:
            own.enqueue_one(_body(number, 0))  # Some clients connect on first use.
            rendezvous()
            times = [time.monotonic()]
            for serial in ticks(seconds):
                own.enqueue_one(_body(number, serial + 1))
                times.append(time.monotonic())
            rendezvous()  # Closing must not take the cores from those still at work.
        return times

    with fresh_queue(connect) as (queue, connection):
        runs = together(count, produce)
        _check_all_came(itertools.chain.from_iterable(connection.drain(BATCH)), map(len, runs))
    latencies = [end - start for times in runs for start, end in itertools.pairwise(times)]
    elapsed = max(times[-1] for times in runs) - min(times[0] for times in runs)
    # Doubled, which moves no percentile, since `quantiles` refuses a single value.
    return len(latencies) / elapsed, quantiles(latencies * 2, n=100, method="inclusive")


def overlapped(connect: Connect, seconds: float, width: int) -> float:
    """The rate of single enqueues from one client that has `width` of them under way."""
    serials = itertools.count()
    with fresh_queue(connect) as (_, connection):
        started = time.monotonic()
        connection.enqueue_overlapped((_body(0, next(serials)) for _ in ticks(seconds)), width)
        elapsed, sent = time.monotonic() - started, next(serials)
        _check_all_came(itertools.chain.from_iterable(connection.drain(BATCH)), [sent])
    return sent / elapsed


def crowd_cycle(connect: Connect, seconds: float, clients: int, batch: int) -> Cycle:
    """Like `cycle`, but from many processes that all fill one queue and then all drain it."""

    def work(number: int, rendezvous: Rendezvous) -> tuple[int, list[bytes], list[float]]:
        with connect(queue) as own:
            # A round of one batch comes first, untimed, since clients connect on first use.
            sent, received = 0, []
            for duration in (0, seconds / 3):
                rendezvous()
                started = time.monotonic()
                for _ in ticks(duration):
                    own.enqueue([_body(number, sent + each) for each in range(batch)])
                    sent += batch
                rendezvous()
                filled = time.monotonic()
                received += list(itertools.chain.from_iterable(own.drain(batch)))
                drained = time.monotonic()
            rendezvous()
        return sent, received, [started, filled, drained]

    with fresh_queue(connect) as (queue, _):
        counts, received, times = zip(*together(clients, work), strict=True)
    _check_all_came(itertools.chain.from_iterable(received), counts)
    starts, fills, ends = zip(*times, strict=True)
    timed_messages = sum(counts) - clients * batch
    return Cycle(timed_messages, min(fills) - min(starts), max(ends) - min(fills))


def ticks(seconds: float) -> Iterator[int]:
    """Counts from 0 until the time is up, and at least once."""
    deadline = time.monotonic() + seconds
    for number in itertools.count():
        yield number
        if time.monotonic() >= deadline:
            return


@cache
def _pool(size: int) -> list[bytes]:
    # An odd length, so that the sequence does not repeat in step with the batches.
    return distinct_bodies(_POOL_BYTES // max(size, SIZE) | 1, size)


def _body(client: int, serial: int) -> bytes:
    return (client << 40 | serial).to_bytes(8) + _PADDING


def _check_all_came(received: Iterable[bytes], counts: Iterable[int]) -> None:
    sent = [_body(client, each) for client, count in enumerate(counts) for each in range(count)]
    if (bodies := sorted(received)) != sent:
        raise BenchError(f"the {len(bodies)} messages received are not the {len(sent)} sent")
