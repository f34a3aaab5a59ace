"""The work that every system is given, and the names of what it measures."""

from collections.abc import Callable
from functools import partial

from bench import timed
from bench.peers import workers
from bench.system import BenchError, Connect
from bench.workloads import CYCLE, DEPTH

MEDIAN_LATENCY = "one enqueue: median ms"
TAIL_LATENCY = "one enqueue: p99 ms"
TASKS = "32 unbatched tasks on one connection /s"
LARGE = "64 KiB messages: full cycle MB/s"
_LARGE_BYTES = 64 * 1024
_LARGE_BATCH = 64
# For each of --seconds. By default that is 4.4 MiB of bodies, several times the master's cache.
_BACKLOG = 12_000
# By default about 1,000, so that ten lie beyond the p99.
_HANDOVERS = 670

Work = Callable[[Connect, float], dict[str, float]]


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


def _one_worker(connect: Connect, seconds: float, per_call: int, backlog: int) -> dict[str, float]:
    rate = workers.backlog_rate(connect, round(backlog * seconds), per_call, 1, prefetch=100)
    return {f"one worker, prefetch 100, backlog sent {per_call} a call /s": rate}


def _eight_workers(connect: Connect, seconds: float) -> dict[str, float]:
    rate = workers.backlog_rate(connect, round(_BACKLOG * seconds), 10, 8, prefetch=0)
    return {"8 workers, no prefetch, backlog sent 10 a call /s": rate}


def _handover(connect: Connect, seconds: float) -> dict[str, float]:
    percentiles = workers.handover(connect, round(_HANDOVERS * seconds))
    return {
        "enqueue to a waiting worker: median ms": percentiles[49] * 1000,
        "enqueue to a waiting worker: p99 ms": percentiles[98] * 1000,
    }


WORK: dict[str, Work] = {
    **{f"batched-{depth}": partial(_batched, depth=depth) for depth in (DEPTH, 1)},
    **{f"producers-{count}": partial(_producers, count=count) for count in (1, 8, 32)},
    "tasks": _tasks,
    # Tens are quick to send and to drain, so a longer backlog is both cheap and needed.
    "worker-tens": partial(_one_worker, per_call=10, backlog=3 * _BACKLOG),
    "worker-singles": partial(_one_worker, per_call=1, backlog=_BACKLOG),
    "workers-8": _eight_workers,
    "handover": _handover,
    "large": _large,
}


def select(only: str) -> list[Work]:
    """The work whose name has any of these comma-separated parts, or all if there are none."""
    parts = only.replace(",", " ").split() or [""]
    for part in parts:
        if not any(part in name for name in WORK):
            raise BenchError(f"--only takes parts of {', '.join(WORK)}, not {part}")
    return [work for name, work in WORK.items() if any(part in name for part in parts)]
