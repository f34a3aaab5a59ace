"""Each queue's picker, kept up with what the log records, and the scans that outlast a turn."""

from collections import OrderedDict
from collections.abc import Callable
from itertools import islice
from typing import TypeVar

from blizzard.actors.master.budget import Budget
from blizzard.actors.master.leasing.picker import Picker
from blizzard.actors.master.leasing.ranked_picker import RankedPicker
from blizzard.actors.master.state.consequences import Consequences
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.queues.backlog import Backlog
from blizzard.actors.master.state.records import Indexed

T = TypeVar("T")


class Pickers:
    def __init__(self, journal: Journal, budget: Budget) -> None:
        self._journal = journal
        self._state = journal.state
        self._budget = budget
        self._pickers: dict[int, Picker | RankedPicker] = {}
        self.to_index: OrderedDict[int, None] = OrderedDict()
        self.to_survey: dict[int, None] = {}
        """Queues about which a question could not be answered at once."""
        # Now, since making one takes a step for each lane.
        for queue in self._state.named.values():
            if queue.lanes is not None:
                self.of(queue)

    def of(self, queue: Backlog) -> Picker | RankedPicker:
        number = queue.row.id
        picker = self._pickers.get(number)
        if picker is None:
            if queue.lanes is None:
                picker = Picker(queue, self._budget)
            else:
                picker = RankedPicker(queue, queue.lanes, self._budget)
            if queue.row.is_indexing:
                self.to_index[number] = None
            self._pickers[number] = picker
        return picker

    def follow(self, consequences: Consequences) -> None:
        pickers = self._pickers
        for number, start, end, key in consequences.offers:
            if (picker := pickers.get(number)) is not None:
                queue = self._state.queues[number]
                if picker.lanes is queue.lanes and not queue.row.deleted:
                    picker.offer(start, end, key)
                else:
                    del pickers[number]
        for number, position, count in consequences.removals:
            if number in pickers:
                pickers[number].window.on_removed(position, count)
        for number, priority, tenant in consequences.eased:
            if isinstance(picker := pickers.get(number), RankedPicker):
                picker.on_eased((priority, tenant))
        # Only now, since a new picker starts from the state that the whole record has left.
        for number, _, _, _ in consequences.offers:
            found = self._state.queues.get(number)
            if found is not None and found.lanes is not None and not found.row.deleted:
                self.of(found)

    def ask(self, queue: Backlog, question: Callable[[Picker | RankedPicker, int], T]) -> T:
        """If it takes long, the answer is None, and the search goes on for the next to ask."""
        budget = self._budget
        left, budget.leasing = budget.leasing, budget.question
        answer = question(self.of(queue), self._state.root.time_ms)
        if budget.leasing <= 0:
            self.to_survey[queue.row.id] = None
        budget.leasing = left
        return answer

    def survey(self) -> None:
        while self.to_survey and self._budget.leasing > 0:
            queue = self._state.queues.get(self.to_survey.popitem()[0])
            if queue is not None and not queue.row.deleted:
                self.of(queue).obstacle(self._state.root.time_ms)
                if self._budget.leasing <= 0:
                    self.to_survey[queue.row.id] = None
            self._budget.leasing -= 1

    def index(self) -> None:
        """One step for one of the queues that have become ranked with messages already in them."""
        queue = self._state.queues.get(self.to_index.popitem(last=False)[0])
        if queue is None or queue.row.deleted or not queue.row.is_indexing:
            return
        count, end = self._budget.indexing, queue.row.ranked_from or 0
        runs = list(islice(queue.overlapping(queue.row.indexed_until, end), count + 1))
        self._journal.record(Indexed(queue.row.id, runs[-1][0] if len(runs) > count else end))
        if queue.row.is_indexing:
            self.to_index[queue.row.id] = None
