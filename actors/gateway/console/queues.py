"""The list of queues with their rates and totals, and one queue's own page."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from blizzard.actors.client.api.aio import AsyncClient
from blizzard.actors.client.api.handles import operations_of
from blizzard.actors.client.api.listing import Listing
from blizzard.actors.gateway.console.survey import Survey
from blizzard.actors.gateway.console.visit import Row, Visit
from blizzard.actors.gateway.watch import with_timeout
from blizzard.wire.messages import StatusPart

_SUMMED = ("ready", "leased", "delayed", "dead", "bytes", "added", "finished")
_SORTED_BY = (*_SUMMED, "oldest_age", "waiting_consumers")
_LIMITS = ("concurrency", "tenant_concurrency", "rate", "tenant_rate", "window", "max_bytes")
_SHOWN: dict[str, Callable[[Row], object]] = {
    "all": lambda queue: True,
    "blocked": lambda queue: queue.get("held_back_by") or queue["blocked_by"] or queue["paused"],
    "dead": lambda queue: queue["dead"],
    "limited": lambda queue: queue.get("tenants") or any(map(queue.get, _LIMITS)),
}
_RATE_SECONDS = 3
_RATE_SECONDS_MAX = 60
_COUNTERS_SECONDS_APART = 0.5


class Census(NamedTuple):
    time: float
    queues: list[dict[str, Any]]
    totals: dict[str, Any]
    counts: dict[str, int]
    """How many queues each filter shows."""


class Queues:
    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self.survey = Survey(self._count)
        self._counters: deque[tuple[float, dict[str, tuple[int, int]]]] = deque()

    async def listing(self, visit: Visit) -> dict[str, Any]:
        is_shown = _SHOWN[visit.choice("show", tuple(_SHOWN))]
        census = await self.survey.latest()
        page = visit.page_of(list(filter(is_shown, census.queues)), _SORTED_BY)
        return page | {"time": census.time, "totals": census.totals, "counts": census.counts}

    async def one(self, visit: Visit) -> dict[str, Any]:
        stats = await with_timeout(self._client.queue(visit.required("queue")).stats())
        return {**stats, "time": time.time()}

    async def _count(self) -> Census:
        report = await Listing(operations_of(self._client), StatusPart.COUNTS).awaited()
        now, queues = time.time(), report["queues"]
        self._add_rates(queues)
        targets = {queue["dead_queue"] for queue in queues}
        for queue in queues:
            queue["takes_dead_letters"] = queue["name"] in targets
        totals = {key: sum(queue[key] or 0 for queue in queues) for key in _SUMMED}
        totals["oldest_age"] = max((queue["oldest_age"] or 0 for queue in queues), default=0)
        if all(queue["added"] is None for queue in queues):
            totals |= {"added": None, "finished": None}
        counts = {name: sum(1 for _ in filter(test, queues)) for name, test in _SHOWN.items()}
        return Census(now, queues, totals, counts)

    def _add_rates(self, queues: list[dict[str, Any]]) -> None:
        now, kept = time.monotonic(), self._counters
        while kept and (
            kept[0][0] < now - _RATE_SECONDS_MAX
            or (len(kept) > 1 and kept[1][0] <= now - _RATE_SECONDS)
        ):
            kept.popleft()
        then, before = kept[0] if kept else (now, {})
        for queue in queues:
            queue["added"] = queue["finished"] = None
            if then < now and (counters := before.get(queue["name"])):
                # A count goes down only when its queue is deleted and made again.
                queue["added"] = max(0, queue["enqueued"] - counters[0]) / (now - then)
                queue["finished"] = max(0, queue["done"] - counters[1]) / (now - then)
        if not kept or kept[-1][0] <= now - _COUNTERS_SECONDS_APART:
            kept.append((now, {each["name"]: (each["enqueued"], each["done"]) for each in queues}))
