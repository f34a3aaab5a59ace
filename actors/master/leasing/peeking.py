"""Which runs a `Peek` shows."""

from collections.abc import Iterator
from itertools import islice

from blizzard.actors.master.state import lookup
from blizzard.actors.master.state.queues.backlog import Backlog
from blizzard.actors.master.state.queues.runs import Run
from blizzard.actors.master.state.tables import State
from blizzard.wire.errors import MessageNotFound
from blizzard.wire.ids import message_id
from blizzard.wire.messages import Peek
from blizzard.wire.values import NUMBER_MAX, Place

# A peek for only some kinds of message looks no further.
_RUNS_LOOKED_AT_MAX = 10_000

Runs = Iterator[tuple[int, Run]]


def runs_to_peek(state: State, queue: Backlog, peek: Peek) -> Iterator[tuple[Backlog, Runs]]:
    """A page comes from the first of these queues that has anything to show."""
    home, queues = queue.row.id, [queue]
    if peek.only == "dead" and queue.row.dead:
        queues = list(dict.fromkeys([state.dead_queue_of(queue.row), state.queues[queue.row.dead]]))
    index, start = (0, 0) if peek.after is None else _after(state, peek.after, queues)
    for each in queues[index:]:
        runs: Runs = islice(_from(each, start), _RUNS_LOOKED_AT_MAX)
        if peek.only == "leased":
            runs = (item for item in runs if item[1].lease)
        elif peek.only == "dead" and not each.row.source:
            runs = (item for item in runs if item[1].dead_from == home)
        yield each, runs
        start = 0


def _from(queue: Backlog, start: int) -> Runs:
    for position, run in queue.overlapping(start, NUMBER_MAX):
        yield (position, run) if position >= start else (start, run.after(start - position))


def _after(state: State, id: Place, queues: list[Backlog]) -> tuple[int, int]:
    """Which of the queues the message was last in, and the position after its own there."""
    numbers, place, last = [each.row.id for each in queues], id, None
    while True:
        if place[0] in numbers:
            last = numbers.index(place[0]), place[1] + 1
        history = state.history_of(place[0])
        found = None if history is None else history.rows.floor(place[1])
        if found is None or found[0] + found[1].count <= place[1]:
            break
        following = lookup.follow(state, lookup.Lead(place, has_moved=True), *found)
        if not isinstance(following, lookup.Lead):
            break
        place = following.place
    if last is None:
        raise MessageNotFound(
            f"message {message_id(*id)} is not in {queues[0].row.name!r}, or left it long ago; "
            "peek from the start, or after another"
        )
    return last
