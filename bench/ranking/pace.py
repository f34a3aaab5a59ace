"""How closely a rate is kept, and what schedules cost while they wait."""

import asyncio
import time
from bisect import bisect_left
from itertools import repeat
from pathlib import Path

from bench import watching
from bench.churn.cluster import fresh_cluster
from bench.crowd import FORK, in_background
from bench.system import BenchError
from bench.usage import cpu_seconds
from blizzard import AsyncClient, Client
from blizzard.supervisor import MASTER

_WORKERS = 8
_SET_AT_ONCE = 50
_SETTLE_SECONDS = 2


def rate(directory: Path, limit: int, seconds: float) -> dict[str, float]:
    stop, whole_seconds = FORK.Event(), max(2, round(seconds))

    def work(_: int) -> list[int]:
        """When the master granted each message, by its own clock."""
        granted: list[int] = []
        with Client(processes.address, watching.PATIENCE_SECONDS) as own:
            while not stop.is_set():
                if taken := own.queue("limited").dequeue_many(max(2, limit // 50), wait=0.5):
                    granted += (each._delivery.span.first_leased_ms for each in taken)
                    own.queue("limited").ack_many(taken)
        return granted

    with fresh_cluster(directory) as (processes, client):
        queue = client.create_queue("limited", rate=(limit, 1))
        queue.enqueue_many(repeat(b"work", 2 * limit * (whole_seconds + 5)))
        with in_background(_WORKERS, work) as results:
            watching.wait_until(lambda: queue.stats()["done"] > 0, "the first delivery")
            time.sleep(whole_seconds / 2)
            killed = time.monotonic()
            processes.kill(MASTER)
            processes.start(MASTER)
            with Client(processes.address) as other:
                other.queues()
            away = time.monotonic() - killed
            time.sleep(whole_seconds / 2)
            stop.set()
            times = sorted(time_ms for granted in results() for time_ms in granted)
    busiest = max(bisect_left(times, start + 1001) - index for index, start in enumerate(times))
    in_run = bisect_left(times, times[0] + 1000 * whole_seconds)
    return {
        "the most in any second": busiest,
        "the master was away for, s": away,
        "% of the rate, over the whole run": 100 * in_run / (limit * whole_seconds),
    }


def idle_schedules(directory: Path, count: int, seconds: float) -> dict[str, float]:
    async def set_all() -> None:
        async def set_some(first: int) -> None:
            for number in range(first, count, _SET_AT_ONCE):
                await own.schedule(f"report-{number}", "reports", b"run", cron="0 0 29 2 *")

        async with AsyncClient(processes.address) as own:
            await asyncio.gather(*map(set_some, range(_SET_AT_ONCE)))

    with fresh_cluster(directory) as (processes, client):
        client.create_queue("reports")
        asyncio.run(set_all())
        if (listed := len(client.schedules())) != count:
            raise BenchError(f"{listed} of {count} schedules are listed")
        time.sleep(min(seconds, _SETTLE_SECONDS))
        master = processes.pid(MASTER)
        started, before = time.monotonic(), cpu_seconds(master)
        time.sleep(seconds)
        share = (cpu_seconds(master) - before) / (time.monotonic() - started)
    return {"the master, % of a core": 100 * share}
