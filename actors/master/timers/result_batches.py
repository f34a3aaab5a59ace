"""Letting go of the batches of large results when their queue's history is over."""

from itertools import islice, takewhile

from blizzard.actors.master.budget import Budget
from blizzard.actors.master.state.dependencies import first_under, under
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.queues.backlog import Backlog
from blizzard.actors.master.state.records import ResultsDropped


class ResultBatches:
    def __init__(self, journal: Journal, budget: Budget) -> None:
        self._journal = journal
        self._state = journal.state
        self._budget = budget

    def is_due(self, queue: Backlog) -> bool:
        batches = self._state.result_batches
        first = first_under(batches, (queue.row.id,)) if batches else None
        return first is not None and self._is_over(queue, first[1])

    def step(self, queue: Backlog) -> bool:
        """Returns whether it dropped any."""
        keys = (key[1:] for key, _ in under(self._state.result_batches, (queue.row.id,)))
        old = takewhile(lambda key: self._is_over(queue, key[0]), keys)
        if batches := tuple((at, id) for at, id in islice(old, max(1, self._budget.chores))):
            self._budget.chores -= len(batches)
            self._journal.record(ResultsDropped(queue.row.id, batches))
        return bool(batches)

    def _is_over(self, queue: Backlog, time_ms: int) -> bool:
        age_ms = self._state.root.time_ms - time_ms
        return queue.row.deleted or age_ms > 1000 * queue.row.settings.history
