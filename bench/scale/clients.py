"""A cluster with very many clients, and one with nothing to do."""

import asyncio
import resource
import time
from pathlib import Path

from bench.churn.cluster import MB, fresh_cluster
from bench.crowd import FORK, in_background
from bench.results import Results
from bench.system import BenchError
from bench.usage import cpu_by_process, cpu_since, resident_bytes
from blizzard import AsyncClient, LeaseLost
from blizzard.supervisor import MASTER, Supervisor

SERVED = "many clients: served, %"
IDLE = "idle"
_QUEUE = "crowd"
_CLIENTS_A_PROCESS = 50
_CLIENTS_A_PRODUCER = 20
_DESCRIPTORS_A_CLIENT = 32
_PATIENCE_SECONDS = 120
_SETTLE_SECONDS = 1


def idle(results: Results, directory: Path, seconds: float, repeats: int) -> None:
    with fresh_cluster(directory) as (processes, client):
        queue = client.create_queue(_QUEUE, tolerate=2)
        queue.enqueue(b"waiting")
        time.sleep(_SETTLE_SECONDS)
        for _ in range(repeats):
            for name, share in _cpu_percent(processes, seconds).items():
                results.add(f"{IDLE}: {name}, % of a core", {"measured": share})


def many(results: Results, directory: Path, count: int, seconds: float) -> None:
    """Most clients wait in a dequeue. The rest, connected too, then send one message for each."""
    _allow_descriptors(max(count + 1000, _CLIENTS_A_PROCESS * _DESCRIPTORS_A_CLIENT))
    producers = max(1, count // _CLIENTS_A_PRODUCER)
    consumers, hosts = count - producers, -(-count // _CLIENTS_A_PROCESS)
    go = FORK.Event()

    async def serve(number: int, released: asyncio.Future[bool]) -> int | None:
        async with AsyncClient(processes.address, timeout=_PATIENCE_SECONDS) as own:
            own_queue = await own.create_queue(_QUEUE)
            if number < producers:
                await released
                for each in range(number, consumers, producers):
                    await own_queue.enqueue(b"%d" % each)
                return None
            message = await own_queue.dequeue(wait=2 * _PATIENCE_SECONDS + seconds)
            if message is None:
                return None
            try:
                await message.ack()
            except LeaseLost:
                return None  # An overloaded cluster took this client for dead: it was not served.
            return int(message.body)

    async def host(first: int) -> list[int | None]:
        released = asyncio.ensure_future(asyncio.to_thread(go.wait))
        return await asyncio.gather(*(serve(each, released) for each in range(first, count, hosts)))

    with fresh_cluster(directory) as (processes, client):
        queue = client.create_queue(_QUEUE, tolerate=2)
        with in_background(hosts, lambda first: asyncio.run(host(first))) as outcomes:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while (waiting := queue.stats()["waiting_consumers"]) < consumers:
                if time.monotonic() > deadline:
                    raise BenchError(f"only {waiting} of {consumers} consumers got to wait")
                time.sleep(0.1)
            measured = {
                "master while they wait, % of a core": _cpu_percent(processes, seconds)[MASTER],
                "master memory, MB": resident_bytes(processes.pid(MASTER)) / MB,
            }
            started = time.monotonic()
            go.set()
            received = [each for some in outcomes() for each in some if each is not None]
            measured["time to serve and close all, s"] = time.monotonic() - started
    if len(set(received)) != len(received):
        raise BenchError("a message went to two consumers")
    for name, value in measured.items():
        results.add(f"many clients: {name}", {"measured": value})
    results.add(SERVED, {"measured": 100 * len(received) / consumers})


def _cpu_percent(processes: Supervisor, seconds: float) -> dict[str, float]:
    started, before = time.monotonic(), cpu_by_process(processes)
    time.sleep(seconds)
    used, elapsed = cpu_since(processes, before), time.monotonic() - started
    return {name: 100 * cpu / elapsed for name, cpu in used.items()}


def _allow_descriptors(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < wanted:
        raise BenchError(f"this needs {wanted} descriptors a process, but `ulimit -Hn` is {hard}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
