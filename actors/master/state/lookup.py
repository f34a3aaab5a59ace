"""Finding a message by its id, wherever it has moved or however it ended."""

from typing import NamedTuple

from blizzard.actors.master.state.queues.backlog import Backlog, is_given
from blizzard.actors.master.state.queues.history import HistoryRow
from blizzard.actors.master.state.queues.runs import Run
from blizzard.actors.master.state.tables import State
from blizzard.wire.errors import MessageNotFound
from blizzard.wire.ids import message_id
from blizzard.wire.values import Place


class Live(NamedTuple):
    queue: int
    position: int
    run: Run


class Ended(NamedTuple):
    queue: int
    row: HistoryRow


class Lead(NamedTuple):
    """Where to look next. From `find`, it is a place that only the archive can tell of."""

    place: Place
    has_moved: bool = False


def find(state: State, lead: Lead) -> Live | Ended | Lead | None:
    """Follows a message through every move and deleted queue. A live one needs no archive."""
    while True:
        number, position = lead.place
        if (queue := usable_queue(state, number)) is not None:
            if not queue.row.has_given(position):
                return None
            for _, run in queue.overlapping(position, position + 1):
                return Live(number, position, run) if lead.has_moved or not run.origin else None
        history = state.history_of(number)
        found = None if history is None else history.rows.floor(position)
        if found is None or found[0] + found[1].count <= position:
            return lead if number in state.archive.sizes else None
        following = follow(state, lead, *found)
        if not isinstance(following, Lead):
            return following
        lead = following


def follow(state: State, lead: Lead, start: int, row: HistoryRow) -> Ended | Lead | None:
    """What the row that covers the lead's place says."""
    if row.is_visitor and not lead.has_moved:
        return None
    if row.moved_to is not None:
        return Lead((row.moved_to[0], row.moved_to[1] + lead.place[1] - start), has_moved=True)
    queue = usable_queue(state, lead.place[0])
    if queue is None or state.root.time_ms - row.ended_ms > 1000 * queue.row.settings.history:
        return None
    return Ended(queue.row.id, row)


def find_live(state: State, place: Place) -> Live | None:
    """None if it has ended. Raises `MessageNotFound` if nothing can be known of it."""
    found = find(state, Lead(place))
    if found is None:
        raise not_found(state, place)
    return found if isinstance(found, Live) else None


def may_have_existed(state: State, id: Place) -> bool:
    if (queue_row := state.root.queue_rows.get(id[0])) is None:
        return is_given(id[0], state.root.next_queue, state.root.skipped_queues)
    return queue_row.is_queue and queue_row.has_given(id[1])


def not_found(state: State, place: Place) -> MessageNotFound:
    if place[0] in state.root.topic_rows:
        return MessageNotFound(
            f"{message_id(*place)} is an id that a topic gave; use the `id` that the message has "
            "in one of its queues"
        )
    first = usable_queue(state, place[0])
    if first is None or not first.row.has_given(place[1]):
        return MessageNotFound(
            f"message {message_id(*place)} was never sent, or its queue was deleted"
        )
    is_cut = state.root.time_ms - first.row.history_cut_ms < 1000 * first.row.settings.history
    remedy = "the master's --max-history" if is_cut else "that setting"
    return MessageNotFound(
        f"message {message_id(*place)} ended longer ago than the history of "
        f"{first.row.name!r} reaches; raise {remedy} to track for longer. "
        "Or it moved to a queue that has since been deleted"
    )


def usable_queue(state: State, number: int) -> Backlog | None:
    queue = state.queues.get(number)
    return None if queue is None or queue.row.deleted or not queue.row.is_queue else queue
