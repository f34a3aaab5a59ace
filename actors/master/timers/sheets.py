"""Dropping the archive's sheets: when their history is over, or sooner if it outgrows its size."""

from itertools import islice

from blizzard.actors.master.budget import Budget
from blizzard.actors.master.state.archive import Sheet, SheetKey
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.records import SheetsChanged

_SHEETS_A_STEP = 128


class Sheets:
    def __init__(self, journal: Journal, budget: Budget, size_max: int) -> None:
        self._journal = journal
        self._state = journal.state
        self._archive = journal.state.archive
        self._budget = budget
        self._size_max = size_max
        self._cursor: SheetKey = 0, 0

    def evict(self) -> bool:
        """From the queue that has most, so that a flood spares the others. True if more must go."""
        archive, excess, evicted = self._archive, self._archive.size - self._size_max, []
        if excess <= 0:
            return False
        queue = max(archive.sizes, key=archive.sizes.__getitem__)
        for key, sheet in islice(archive.sheets.items((queue, 0)), _SHEETS_A_STEP):
            if key[0] != queue or excess <= 0:
                break
            evicted.append(key)
            excess -= sheet.size
        self._budget.chores -= len(evicted)
        self._journal.record(SheetsChanged(evicted=tuple(evicted)))
        return excess > 0

    def go_round(self) -> bool:
        """Returns whether it found so much that it should go on at once."""
        sheets = list(islice(self._archive.sheets.items(self._cursor), _SHEETS_A_STEP))
        self._cursor = sheets[-1][0] if len(sheets) == _SHEETS_A_STEP else (0, 0)
        self._budget.chores -= len(sheets)
        ended = tuple(key for key, sheet in sheets if sheet.is_open and self._ended(key[0], sheet))
        expired = tuple(key for key, sheet in sheets if self._has_expired(key[0], sheet))
        if ended or expired:
            self._journal.record(SheetsChanged(ended, expired))
        return 4 * (len(ended) + len(expired)) > _SHEETS_A_STEP

    def _ended(self, number: int, sheet: Sheet) -> bool:
        queue = self._state.queues.get(number)
        return queue is None or not (
            any(queue.overlapping(sheet.start, sheet.end))
            or queue.history.overlaps(sheet.start, sheet.end - sheet.start)
        )

    def _has_expired(self, number: int, sheet: Sheet) -> bool:
        root = self._state.root
        queue_row = root.queue_rows.get(number)
        history_ms = 0 if queue_row is None else 1000 * queue_row.settings.history
        until_ms = max(sheet.latest_ms + history_ms, sheet.kept_until_ms)
        return not sheet.is_open and root.time_ms > until_ms
