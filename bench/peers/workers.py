"""Workers that handle and acknowledge one message at a time, each in a process of its own."""

import time
from itertools import chain
from statistics import quantiles

from bench.crowd import FORK, Rendezvous, together
from bench.system import BenchError, Connect
from bench.timed import SIZE, fresh_queue
from bench.workloads import distinct_bodies

# Each worker ends on one of these, so that no wait for an empty queue is timed.
_LAST = bytes(SIZE)
_WARM_UP_HANDOVERS = 10
# Time for the ack to be synced, and for the worker to be waiting again.
_PAUSE_SECONDS = 0.005


def backlog_rate(connect: Connect, count: int, per_call: int, workers: int, prefetch: int) -> float:
    """Messages a second, from the first request until the last ack is known to have been taken."""
    sent = distinct_bodies(count, SIZE) + [_LAST] * workers

    def work(_number: int, rendezvous: Rendezvous) -> tuple[list[bytes], float, float]:
        received: list[bytes] = []
        started = 0.0

        def start() -> None:
            nonlocal started
            rendezvous()
            started = time.monotonic()

        def handle(body: bytes) -> bool:
            received.append(body)
            return body != _LAST

        with connect(queue) as own:
            own.work(prefetch, start, handle)
            ended = time.monotonic()
            rendezvous()  # Closing must not take the cores from those still at work.
        return received, started, ended

    with fresh_queue(connect) as (queue, connection):
        connection.preload(sent[at : at + per_call] for at in range(0, len(sent), per_call))
        shares, starts, ends = zip(*together(workers, work), strict=True)
    _check(sorted(chain.from_iterable(shares)), sorted(sent))
    return len(sent) / float(max(ends) - min(starts))


def handover(connect: Connect, samples: int) -> list[float]:
    """Percentiles of the time from the start of an enqueue to a waiting worker's hands."""
    sent = [*distinct_bodies(_WARM_UP_HANDOVERS + max(samples, 2), SIZE), _LAST]
    arrived = FORK.Semaphore(0)

    def take_part(number: int, rendezvous: Rendezvous) -> list[tuple[float, bytes]]:
        seen: list[tuple[float, bytes]] = []

        def handle(body: bytes) -> bool:
            seen.append((time.monotonic(), body))
            arrived.release()
            return body != _LAST

        with connect(queue) as own:
            if number:
                own.work(0, rendezvous, handle)
            else:
                rendezvous()
                for body in sent:
                    time.sleep(_PAUSE_SECONDS)
                    seen.append((time.monotonic(), body))
                    own.enqueue_one(body)
                    arrived.acquire()
        return seen

    with fresh_queue(connect) as (queue, _):
        departures, arrivals = together(2, take_part)
    _check([body for _, body in arrivals], sent)
    # All processes read the same monotonic clock.
    times = [end - start for (start, _), (end, _) in zip(departures, arrivals, strict=True)]
    return quantiles(times[_WARM_UP_HANDOVERS:-1], n=100, method="inclusive")


def _check(received: list[bytes], sent: list[bytes]) -> None:
    if received != sent:
        raise BenchError(f"the {len(received)} messages received are not the {len(sent)} sent")
