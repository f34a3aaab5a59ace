"""Moving a queue's messages elsewhere in the background, whatever becomes of whoever asked."""

from itertools import islice
from math import ceil

from msgspec.structs import replace

from blizzard.actors.master.budget import Budget
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.queues.backlog import Backlog, Move
from blizzard.actors.master.state.queues.runs import Run
from blizzard.actors.master.state.records import MoveChanged, Redriven
from blizzard.actors.master.state.tables import State
from blizzard.wire import commands
from blizzard.wire.errors import InvalidArgument, QueueConflict
from blizzard.wire.values import NUMBER_MAX
from blizzard.wire.versions import MOVES_KEEP_TIMES

_COST_OF_A_RUN = 5
_BURST_MS = 1000


def start(state: State, command: commands.StartMove) -> tuple[MoveChanged, int]:
    queue = state.queue_named(command.queue)
    queue_row, root = queue.row, state.root
    if command.target:
        target = state.queue_named(command.target)
        if target is queue or target.row.source:
            raise InvalidArgument(
                f"messages of {queue_row.name!r} cannot move to {command.target!r}"
            )
    if _running(queue) is not None:
        raise QueueConflict(f"messages are being moved from {queue_row.name!r} already")
    head = root.index, command.target, command.rate, root.time_ms
    move = Move(*head, queue_row.unfinished, queue_row.next_position, root.time_ms)
    return MoveChanged(queue_row.id, move), move.id


def stop(state: State, command: commands.StopMove) -> tuple[MoveChanged | None, int | None]:
    queue = state.queue_named(command.queue)
    move = _running(queue)
    if move is None or move.id != command.move:
        return None, None
    return MoveChanged(queue.row.id, replace(move, state="cancelled")), move.moved


def _running(queue: Backlog) -> Move | None:
    moves = queue.row.moves
    return moves[0] if moves and moves[0].state == "running" else None


class Moves:
    def __init__(self, journal: Journal, budget: Budget) -> None:
        self._journal = journal
        self._state = journal.state
        self._budget = budget

    def is_running(self, queue: Backlog) -> bool:
        return _running(queue) is not None

    def step(self, queue: Backlog) -> bool:
        """Returns whether there is more to do at once."""
        if (move := _running(queue)) is None:
            return False
        advanced = self._advance(queue, move, max(1, self._budget.chores // _COST_OF_A_RUN))
        if advanced != move:
            self._journal.record(MoveChanged(queue.row.id, advanced))
        return advanced.state == "running" and advanced != move

    def _advance(self, queue: Backlog, move: Move, budget: int) -> Move:
        now_ms = self._state.root.time_ms
        # Time that the master was away is not made up for.
        since_ms = max(move.paid_until_ms, now_ms - _BURST_MS)
        allowed = move.rate * max(0, now_ms - since_ms) // 1000 if move.rate else NUMBER_MAX
        keeps_times = self._state.root.version >= MOVES_KEEP_TIMES.since
        runs = list(islice(queue.overlapping(move.position, move.end), budget))
        for position, run in runs:
            count = run.count
            self._budget.chores -= _COST_OF_A_RUN
            if not run.lease:
                target = self._target(move, run)
                if target is None:
                    what = f"queue {move.target!r}" if move.target else "source queue of a message"
                    return replace(move, state="failed", error=f"the {what} does not exist")
                if not (count := min(count, allowed)):
                    return move
                ranges = ((position, count),)
                self._journal.record(Redriven(queue.row.id, ranges, target.row.id, keeps_times))
                allowed -= count
                since_ms += ceil(1000 * count / move.rate) if move.rate else 0
                move = replace(move, moved=move.moved + count, paid_until_ms=since_ms)
            move = replace(move, position=position + count)
            if count < run.count:
                return move
        return move if len(runs) == budget else replace(move, state="completed")

    def _target(self, move: Move, run: Run) -> Backlog | None:
        if move.target:
            return self._state.named.get(move.target)
        source = self._state.queues.get(run.dead_from)
        return None if source is None or source.row.deleted else source
