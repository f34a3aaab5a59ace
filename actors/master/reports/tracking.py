"""Where a message is, or what became of it."""

from typing import Any

from blizzard.actors.master.state.history import HistoryRow
from blizzard.actors.master.state.lookup import place_of, require
from blizzard.actors.master.state.tables import State
from blizzard.wire.ids import message_id
from blizzard.wire.messages import Track


def track(state: State, request: Track) -> dict[str, Any]:
    place = place_of(state, request)
    queue, _, row = require(state, place)
    report = {
        "id": message_id(*place),
        "queue": queue.row.name,
        "attempts": row.attempts,
        "error": row.error or None,
        "enqueued_at": row.enqueued_ms / 1000,
    }
    if isinstance(row, HistoryRow):
        return report | {"state": row.ending.name.lower(), "finished_at": row.ended_ms / 1000}
    report |= {
        "key": row.key or None,
        "expires_at": row.expires_ms / 1000 or None,
        "nodes": state.catalog.nodes(state.catalog.batches[row.batch]),
    }
    if row.lease:
        lease_row = state.leases[row.lease]
        return report | {
            "state": "leased",
            "holder": lease_row.holder,
            "leased_at": lease_row.since_ms / 1000,
            "leased_until": row.due_ms / 1000 or None,
        }
    is_dead = queue.row.source or row.dead_from
    waiting = "dead" if is_dead else "delayed" if row.due_ms else "ready"
    return report | {"state": waiting, "ready_at": row.due_ms / 1000 or None}
