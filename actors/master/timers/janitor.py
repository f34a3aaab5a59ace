"""Slow work in the background: old history and dedup ids, deleted queues, retention, moves."""

from collections import OrderedDict, deque
from itertools import islice

from blizzard.actors.master.budget import Budget
from blizzard.actors.master.state import records
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.queues.backlog import Backlog
from blizzard.actors.master.state.topics import Topic
from blizzard.actors.master.timers.moves import Moves
from blizzard.actors.master.timers.pruning import Pruning
from blizzard.actors.master.timers.replays import TopicChores
from blizzard.actors.master.timers.result_batches import ResultBatches
from blizzard.actors.master.timers.retention import Retention
from blizzard.actors.master.timers.sheets import Sheets

_REST_SECONDS = 0.5


class Janitor:
    def __init__(self, journal: Journal, budget: Budget, archive_bytes: int) -> None:
        self._journal = journal
        self._state = journal.state
        self._budget = budget
        self.pruning = Pruning(journal, budget)
        self._sheets = Sheets(journal, budget, archive_bytes)
        self._retention = Retention(journal, budget)
        self._results = ResultBatches(journal, budget)
        self._moves = Moves(journal, budget)
        self._topics = TopicChores(journal, budget)
        self._round: deque[int] = deque()
        self._working: OrderedDict[int, None] = OrderedDict()
        """Queues that have more to do, and so do not wait for the next round."""
        self._next_round = self._next_pruning = float("-inf")
        self.busy = False

    def on_tick(self, now: float) -> None:
        # Each kind of chore gets the whole share, but only one kind is likely to need it.
        share = self._budget.chores
        self.pruning.catch_up()
        self.busy = self._sheets.evict()
        if now >= self._next_pruning:
            self._budget.chores = share
            has_more = self.pruning.go_round() | self._sheets.go_round()
            self._next_pruning = now + (0 if has_more else _REST_SECONDS)
            self.busy |= has_more
        if not self._round and now >= self._next_round:
            self._next_round = now + _REST_SECONDS
            self._round.extend(self._state.queues)
        self._budget.chores = share
        while self._round and self._budget.chores > 0:
            self._budget.chores -= 2
            queue = self._state.queues.get(number := self._round.popleft())
            if type(queue) is Topic and queue.topic_row.former:
                self._topics.forget_receivers(queue)
            if self._has_chores(number):
                self._working[number] = None
        self._budget.chores = share
        for _ in range(len(self._working)):
            self._budget.chores -= 1
            if self._has_chores(number := self._working.popitem(last=False)[0]):
                self.busy |= self._step(self._state.queues[number])
                self._working[number] = None
            if self._budget.chores <= 0:
                self.busy = True
                break

    def _has_chores(self, number: int) -> bool:
        queue = self._state.queues.get(number)
        if queue is None:
            self._retention.forget(number)
            return False
        if type(queue) is Topic and (queue.replays or queue.row.deleted):
            # A deleted topic stays, to say how its batches are kept, while its queues have any.
            return bool(queue.replays or queue.row.unfinished or not queue.topic_row.former)
        if queue.row.deleted:
            return not queue.row.source
        return (
            self._retention.is_due(queue)
            or self._moves.is_running(queue)
            or self._results.is_due(queue)
        )

    def _step(self, queue: Backlog) -> bool:
        """Returns whether there may be more to do at once."""
        if queue.row.deleted:
            self._clear(queue)
            return True
        if type(queue) is Topic:
            return self._retention.step(queue) | self._topics.replay(queue)
        return self._retention.step(queue) | self._moves.step(queue) | self._results.step(queue)

    def _clear(self, queue: Backlog) -> None:
        for each in filter(None, (queue, self._state.queues.get(queue.row.dead))):
            runs = islice(each.runs.items(0), max(1, self._budget.chores))
            if ranges := tuple((position, run.count) for position, run in runs):
                self._budget.chores -= len(ranges)
                self._journal.record(records.Discarded(each.row.id, ranges))
                return
            if self._results.step(each):
                return
        # Until those are done, a result may owe its copies to this queue alone.
        if self._state.dependencies.has_chores:
            return
        # It goes through every placement group.
        self._budget.chores = 0
        self._journal.record(records.Dropped(queue.row.id))
