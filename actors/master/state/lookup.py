"""Finding a message by its id or dedup id, wherever it has moved or however it ended."""

from typing import NamedTuple

from blizzard.actors.master.state.backlog import Backlog, Run
from blizzard.actors.master.state.history import HistoryRow
from blizzard.actors.master.state.tables import State
from blizzard.wire.errors import MessageNotFound
from blizzard.wire.ids import message_id
from blizzard.wire.messages import Track
from blizzard.wire.values import Place


class Trace(NamedTuple):
    queue: Backlog
    position: int
    row: Run | HistoryRow


def find(state: State, place: Place) -> Trace | None:
    """Follows a message from the place in its id, through every move and deleted queue."""
    has_moved = False
    while (history := state.history_of(place[0])) is not None:
        queue, position = state.queues.get(place[0]), place[1]
        if queue is not None and queue.row.deleted:
            queue = None
        if queue is not None:
            for _, run in queue.overlapping(position, position + 1):
                return Trace(queue, position, run) if has_moved or not run.origin else None
        found = history.rows.floor(position)
        if found is None or found[0] + found[1].count <= position:
            return None
        start, history_row = found
        if history_row.is_visitor and not has_moved:
            return None
        if history_row.moved_to is None:
            if queue is None:
                return None
            is_kept = state.root.time_ms - history_row.ended_ms <= 1000 * queue.row.settings.history
            return Trace(queue, position, history_row) if is_kept else None
        place, has_moved = (
            (history_row.moved_to[0], history_row.moved_to[1] + position - start),
            True,
        )
    return None


def require(state: State, place: Place) -> Trace:
    first = state.queues.get(place[0])
    trace = find(state, place)
    if trace is not None:
        return trace
    if first is not None and not first.row.deleted and place[1] < first.row.next_position:
        raise MessageNotFound(
            f"message {message_id(*place)} ended longer ago than the history of "
            f"{first.row.name!r} reaches; raise that setting to track for longer. "
            "Or it moved to a queue that has since been deleted"
        )
    raise MessageNotFound(f"message {message_id(*place)} was never sent, or its queue was deleted")


def place_of(state: State, request: Track) -> Place:
    return request.message or _by_dedup_id(state, request.queue, request.dedup_id)


def _by_dedup_id(state: State, name: str, dedup_id: str) -> Place:
    queue = state.queue_named(name)
    dedup_row = queue.history.dedup_ids.get(dedup_id)
    if dedup_row is None:
        raise MessageNotFound(
            f"{name!r} has no message with the dedup_id {dedup_id!r} in its history"
        )
    return queue.row.id, dedup_row.position
