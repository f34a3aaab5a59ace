"""The work that every system is given, and the names of what it measures."""

from collections.abc import Callable
from functools import partial

from bench import timed
from bench.system import Connect
from bench.workloads import CYCLE, DEPTH

MEDIAN_LATENCY = "one enqueue: median ms"
TAIL_LATENCY = "one enqueue: p99 ms"
TASKS = "32 unbatched tasks on one connection /s"
LARGE = "64 KiB messages: full cycle MB/s"
_LARGE_BYTES = 64 * 1024
_LARGE_BATCH = 64


def producer_rate(count: int) -> str:
    return f"unbatched producers: {count} /s"


def batched_rate(depth: int, phase: str = CYCLE) -> str:
    return f"batches of {timed.BATCH}, {depth} under way: {phase} /s"


def _batched(connect: Connect, seconds: float, depth: int) -> dict[str, float]:
    cycle = timed.cycle(connect, seconds, depth=depth)
    return {
        batched_rate(depth, "enqueue"): cycle.messages / cycle.enqueue_seconds,
        batched_rate(depth, "dequeue + ack"): cycle.messages / cycle.drain_seconds,
        batched_rate(depth): cycle.rate,
    }


def _producers(connect: Connect, seconds: float, count: int) -> dict[str, float]:
    rate, percentiles = timed.producers(connect, seconds, count)
    latencies = {MEDIAN_LATENCY: percentiles[49] * 1000, TAIL_LATENCY: percentiles[98] * 1000}
    return (latencies if count == 1 else {}) | {producer_rate(count): rate}


def _tasks(connect: Connect, seconds: float) -> dict[str, float]:
    return {TASKS: timed.overlapped(connect, seconds, 32)}


def _large(connect: Connect, seconds: float) -> dict[str, float]:
    cycle = timed.cycle(connect, seconds, _LARGE_BYTES, _LARGE_BATCH)
    return {LARGE: cycle.rate * _LARGE_BYTES / 1e6}


WORK: dict[str, Callable[[Connect, float], dict[str, float]]] = {
    **{f"batched-{depth}": partial(_batched, depth=depth) for depth in (DEPTH, 1)},
    **{f"producers-{count}": partial(_producers, count=count) for count in (1, 8, 32)},
    "tasks": _tasks,
    "large": _large,
}
