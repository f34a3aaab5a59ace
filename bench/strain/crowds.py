"""Very many queues, and very many dequeues that wait."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path

from bench import watching
from bench.churn.cluster import fresh_cluster
from bench.crowd import FORK, in_background
from bench.system import BenchError
from bench.usage import cpu_seconds
from blizzard import AsyncClient, Client
from blizzard.actors.client.api.handles import operations_of
from blizzard.supervisor import MASTER
from blizzard.wire.messages import StatusPart

_CREATED_AT_ONCE = 100
_WAITERS_A_CLIENT = 5000
_SETTLE_SECONDS = 3


def status_polled(directory: Path, queues: int, seconds: float) -> dict[str, float]:
    with fresh_cluster(directory) as (processes, client):
        asyncio.run(_create(processes.address, queues - 1))
        probed = client.create_queue("probed")
        watching.announce("measuring", "calls beside the polls")
        calm = watching.longest_call_ms(probed, watching.after(seconds))
        figures = {"not polled: longest call, ms": calm}
        for name, ask in {"by pages": Client.status, "whole": _whole_status}.items():
            longest, each = _beside_polls(processes.address, ask, queues, seconds)
            figures |= {f"{name}: longest call, ms": longest, f"{name}: one status, ms": each}
        return figures


def _whole_status(client: Client) -> dict[str, list[object]]:
    """As a client of the first release asks for it."""
    operations = operations_of(client)
    return dict(operations.result(operations.status(StatusPart.WHOLE)))


def _beside_polls(
    address: str, ask: Callable[[Client], dict[str, list[object]]], queues: int, seconds: float
) -> tuple[float, float]:
    stop = FORK.Event()

    def poll(_: int) -> float:
        with Client(address) as client:
            started, polls = time.perf_counter(), 0
            while not (polls and stop.is_set()):
                if (listed := len(ask(client)["queues"])) != queues:
                    raise BenchError(f"the status has {listed} of {queues} queues")
                polls += 1
            return 1000 * (time.perf_counter() - started) / polls

    with in_background(1, poll) as results, Client(address) as client:
        longest = watching.longest_call_ms(client.queue("probed"), watching.after(seconds))
        stop.set()
        return longest, results()[0]


async def _create(address: str, queues: int) -> None:
    async def create(first: int) -> None:
        for number in range(first, queues, _CREATED_AT_ONCE):
            queue = await client.create_queue(f"queue-{number}")
            await queue.enqueue(b"waiting")

    async with AsyncClient(address) as client:
        await asyncio.gather(*map(create, range(_CREATED_AT_ONCE)))


def parked(directory: Path, waiters: int, seconds: float) -> dict[str, float]:
    hosts = -(-waiters // _WAITERS_A_CLIENT)

    async def wait(host: int) -> None:
        queue = AsyncClient(processes.address, watching.PATIENCE_SECONDS).queue("empty")
        await asyncio.gather(*(queue.dequeue(wait=3600) for _ in range(host, waiters, hosts)))

    def all_wait() -> bool:
        return bool(empty.stats()["waiting_consumers"] == waiters)

    with fresh_cluster(directory) as (processes, client):
        empty, master = client.create_queue("empty"), processes.pid(MASTER)
        with in_background(hosts, lambda host: asyncio.run(wait(host))):
            watching.wait_until(all_wait, f"{waiters} dequeues")
            time.sleep(min(seconds, _SETTLE_SECONDS))
            watching.announce("measuring", "the idle master")
            started, before = time.monotonic(), cpu_seconds(master)
            time.sleep(seconds)
            share = (cpu_seconds(master) - before) / (time.monotonic() - started)
            if not all_wait():
                raise BenchError("some dequeues stopped waiting")
    return {"the master, % of a core": 100 * share}
