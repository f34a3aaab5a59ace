"""Where a queue's window ends. Kept only in memory, and moved on as messages finish."""

from blizzard.actors.master.budget import Budget
from blizzard.actors.master.state.queues.backlog import Backlog
from blizzard.wire.values import NUMBER_MAX

_RUNS_A_STEP = 8


class Window:
    def __init__(self, queue: Backlog, budget: Budget) -> None:
        self._queue = queue
        self._budget = budget
        self._edge = self._inside = 0
        """How many unfinished messages lie before the edge."""

    def on_removed(self, position: int, count: int) -> None:
        if position < self._edge:
            self._inside -= min(count, self._edge - position)

    def end(self) -> int:
        """The position after the `window` oldest messages, or less if the budget runs out."""
        size = self._queue.row.settings.window
        if size is None or size >= self._queue.row.unfinished:
            return NUMBER_MAX
        if self._inside > size:
            self._edge = self._inside = 0
        if self._inside < size:
            for steps, (position, run) in enumerate(
                self._queue.overlapping(self._edge, NUMBER_MAX)
            ):
                start = max(position, self._edge)
                taken = min(position + run.count - start, size - self._inside)
                self._edge, self._inside = start + taken, self._inside + taken
                self._budget.leasing -= steps % _RUNS_A_STEP == _RUNS_A_STEP - 1
                if self._inside == size or self._budget.leasing <= 0:
                    break
        return self._edge
