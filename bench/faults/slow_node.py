"""How long calls take while one node of five hardly runs."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import quantiles

from bench.churn.cluster import fresh_processes
from bench.system import BenchError
from blizzard import Client
from blizzard.wire.limits import INLINE_BYTES_MAX
from tests.harness.slowing import Slowing

NODES = 5
SIZES = {"small": 256, "large": 2 * INLINE_BYTES_MAX}
_CALLS_A_SECOND = 40
# Dequeues trail by more than the master keeps at hand, so that bodies come from the nodes.
_BACKLOG = 2500

Figures = dict[str, float]


def latencies(directory: Path, settle: float, seconds: float) -> dict[str, Figures]:
    """The p95 of each kind of call in ms, over `seconds`: at first, and `settle` into the fault."""
    with fresh_processes(directory, NODES) as processes, Client(processes.address) as client:
        for name, size in SIZES.items():
            queue = client.create_queue(name)
            for _ in range(min(_BACKLOG, round(_CALLS_A_SECOND * 60 * seconds))):
                queue.enqueue(bytes(size))
        measure = partial(_measure, processes.address)
        figures = {"all well": measure(seconds)}
        with closing(Slowing(partial(processes.signal, "node-1"))):
            started = time.monotonic()
            figures["as the node turns slow"] = measure(min(seconds, settle))
            measure(started + settle - time.monotonic())
            figures[f"from {settle:g} s on"] = measure(seconds)
        return figures


def _measure(address: str, seconds: float) -> Figures:
    with ThreadPoolExecutor(2 * len(SIZES)) as pool:
        calls = {
            f"{kind}, {name}": pool.submit(_p95, address, name, kind, seconds)
            for name in SIZES
            for kind in ("enqueue", "dequeue")
        }
    return {label: call.result() for label, call in calls.items()}


def _p95(address: str, name: str, kind: str, seconds: float) -> float:
    with Client(address) as client:
        queue, body = client.queue(name), bytes(SIZES[name])
        taken: list[float] = []

        def dequeue() -> None:
            if (message := queue.dequeue()) is None:
                raise BenchError(f"the queue {name} ran empty")
            message.ack()

        call: Callable[[], object] = dequeue if kind == "dequeue" else partial(queue.enqueue, body)
        end = time.monotonic() + seconds
        while (started := time.monotonic()) < end or len(taken) < 2:
            call()
            taken.append(time.monotonic() - started)
            time.sleep(max(0.0, 1 / _CALLS_A_SECOND - taken[-1]))
    return 1000 * quantiles(taken, n=20, method="inclusive")[-1]
