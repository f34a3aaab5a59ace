"""The processes that hold messages or wait for them."""

from collections import Counter, defaultdict
from typing import Any

from blizzard.actors.client.api.operations import Operations
from blizzard.actors.gateway.console.visit import Row

_QUEUES_NAMED = 20


async def read_workers(operations: Operations) -> list[Row]:
    # A process may have several clients, and an operator thinks of it as one worker.
    held: defaultdict[str, Counter[str]] = defaultdict(Counter)
    awaited: defaultdict[str, set[str]] = defaultdict(set)
    releases: dict[str, str | None] = {}
    after: int | None = 0
    while after is not None:
        page = await operations.awaited(operations.clients(after))
        for client in page["clients"]:
            held[client["holder"]].update(client["held"])
            awaited[client["holder"]].update(client["waiting_on"])
            releases[client["holder"]] = client["release"] or releases.get(client["holder"])
        after = page["next"]
    return [
        _worker(name, held[name], awaited[name]) | {"release": releases[name]}
        for name in held
        if held[name] or awaited[name]
    ]


def _worker(name: str, held: Counter[str], awaited: set[str]) -> dict[str, Any]:
    return {
        "name": name,
        "leased": held.total(),
        "holds": held.most_common(_QUEUES_NAMED),
        "queues_held": len(held),
        "awaits": sorted(awaited)[:_QUEUES_NAMED],
        "queues_awaited": len(awaited),
    }
