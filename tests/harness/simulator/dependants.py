"""What a master's state shows of the messages that wait for others."""

from collections.abc import Iterator

from blizzard.actors.master.state.lookup import Lead, Live, find
from blizzard.actors.master.state.queues.runs import WAITING_MS
from blizzard.actors.master.state.tables import State
from blizzard.wire.values import Place


def waiting(state: State) -> dict[Place, Live]:
    found = {id: find(state, Lead(id)) for id, _ in state.dependencies.dependants.items((0, 0))}
    return {id: of for id, of in found.items() if type(of) is Live and of.run.due_ms == WAITING_MS}


def knots(state: State) -> Iterator[Place]:
    """Those that wait for a message that has been moved, which their key or slot may now block."""
    for id in waiting(state):
        inputs = (find(state, Lead(each)) for each in state.dependencies.waiting_for(id))
        if any(type(each) is Live and each.run.origin for each in inputs):
            yield id
