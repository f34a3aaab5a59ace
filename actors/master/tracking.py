"""Where a message is, or what became of it."""

from typing import Any, NamedTuple

from blizzard.actors.master.backlog import Backlog, Run
from blizzard.actors.master.history import Fate
from blizzard.actors.master.state import State
from blizzard.wire.errors import MessageNotFound
from blizzard.wire.ids import message_id
from blizzard.wire.messages import Track
from blizzard.wire.values import Place


class Trace(NamedTuple):
    queue: Backlog
    position: int
    row: Run | Fate


def find(state: State, place: Place) -> Trace | None:
    """Follows a message from the place in its id, through every move and deleted queue."""
    has_moved = False
    while (history := state.history_of(place[0])) is not None:
        queue, position = state.queues.get(place[0]), place[1]
        if queue is not None and queue.ledger.deleted:
            queue = None
        if queue is not None:
            for _, run in queue.overlapping(position, position + 1):
                return Trace(queue, position, run) if has_moved or not run.origin else None
        found = history.fates.floor(position)
        if found is None or found[0] + found[1].count <= position:
            return None
        start, fate = found
        if fate.is_visitor and not has_moved:
            return None
        if fate.moved_to is None:
            if queue is None:
                return None
            is_kept = state.root.time_ms - fate.ended_ms <= 1000 * queue.ledger.settings.history
            return Trace(queue, position, fate) if is_kept else None
        place, has_moved = (fate.moved_to[0], fate.moved_to[1] + position - start), True
    return None


def require(state: State, place: Place) -> Trace:
    first = state.queues.get(place[0])
    trace = find(state, place)
    if trace is not None:
        return trace
    if first is not None and not first.ledger.deleted and place[1] < first.ledger.next_position:
        raise MessageNotFound(
            f"message {message_id(*place)} ended longer ago than the history of "
            f"{first.ledger.name!r} reaches; raise that setting to track for longer. "
            "Or it moved to a queue that has since been deleted"
        )
    raise MessageNotFound(f"message {message_id(*place)} was never sent, or its queue was deleted")


def place_of(state: State, request: Track) -> Place:
    return request.message or _claimed(state, request.queue, request.dedup_id)


def track(state: State, request: Track) -> dict[str, Any]:
    place = place_of(state, request)
    queue, _, row = require(state, place)
    report = {
        "id": message_id(*place),
        "queue": queue.ledger.name,
        "attempts": row.attempts,
        "error": row.error or None,
        "enqueued_at": row.enqueued_ms / 1000,
    }
    if isinstance(row, Fate):
        return report | {"state": row.ending.name.lower(), "finished_at": row.ended_ms / 1000}
    report |= {
        "key": row.key or None,
        "expires_at": row.expires_ms / 1000 or None,
        "nodes": state.catalog.nodes(state.catalog.batches[row.batch]),
    }
    if row.lease:
        holding = state.leases[row.lease]
        return report | {
            "state": "leased",
            "holder": holding.holder,
            "leased_at": holding.since_ms / 1000,
            "leased_until": row.due_ms / 1000 or None,
        }
    is_dead = queue.ledger.source or row.dead_from
    waiting = "dead" if is_dead else "delayed" if row.due_ms else "ready"
    return report | {"state": waiting, "ready_at": row.due_ms / 1000 or None}


def _claimed(state: State, name: str, dedup_id: str) -> Place:
    queue = state.queue_named(name)
    claim = queue.history.claims.get(dedup_id)
    if claim is None:
        raise MessageNotFound(
            f"{name!r} has no message with the dedup_id {dedup_id!r} in its history"
        )
    return queue.ledger.id, claim.position
