"""Taking history and dedup ids out of memory, at least as fast as they are made."""

from collections import deque
from itertools import islice

from blizzard.actors.master.budget import Budget
from blizzard.actors.master.state import lookup, records
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.queues.backlog import Backlog
from blizzard.actors.master.state.queues.dedup import DedupRow
from blizzard.actors.master.state.queues.history import History, HistoryRow, size_of_results
from blizzard.wire.values import BRIEF_DEDUP_PREFIX, Place
from blizzard.wire.versions import ARCHIVE

# A step looks at this many rows. Fewer than half as many are not worth a sheet, and stay in memory.
_SHEET_ROWS = 512
_SHEET_TEXT_BYTES_MAX = 32 * 1024


class Pruning:
    def __init__(self, journal: Journal, budget: Budget) -> None:
        self._journal = journal
        self._state = journal.state
        self._budget = budget
        self._round: deque[int] = deque()
        self._cursors: dict[int, tuple[int, str]] = {}
        self._changes: dict[int, int] = {}
        """For each queue, how many runs have come or gone. Each may have left a row or an id."""
        self.overdue: dict[int, None] = {}

    def on_offers(self, offers: list[tuple[int, int, int, str]]) -> None:
        changes = self._changes
        for queue, _, _, _ in offers:
            count = changes[queue] = changes.get(queue, 0) + 1
            if count == 2 * _SHEET_ROWS:
                self.overdue[queue] = None

    def on_results(self, removals: list[tuple[int, int, int]], size: int) -> None:
        """A sheet's worth of bytes counts as its worth of rows."""
        changes = self._changes
        for queue in {queue for queue, _, _ in removals}:
            changes[queue] = changes.get(queue, 0) + size * _SHEET_ROWS // _SHEET_TEXT_BYTES_MAX
            if changes[queue] >= 2 * _SHEET_ROWS:
                self.overdue[queue] = None

    def catch_up(self) -> None:
        """Outside the budget: this work is in step with what was just done to make it needed."""
        for queue in self.overdue:
            for _ in range(self._changes.pop(queue, 0) // _SHEET_ROWS + 1):
                if self._step(queue)[0] < _SHEET_ROWS and queue not in self._cursors:
                    break
        self.overdue.clear()

    def go_round(self) -> bool:
        """Returns whether it found so much that it should go on at once."""
        if not self._round:
            self._round.extend([*self._state.queues, *self._state.forwarding])
            self._changes.clear()
        removed = 0
        while self._round and self._budget.chores > 0:
            looked_at, gone = self._step(self._round[0])
            self._budget.chores -= 1 + looked_at
            removed += gone
            if 2 * gone < _SHEET_ROWS:
                self._round.popleft()
            else:
                self._round.rotate(-1)
        return 4 * removed > _SHEET_ROWS

    def _step(self, number: int) -> tuple[int, int]:
        """Returns how many rows and ids it looked at, and how many it removed."""
        first_row, first_name = self._cursors.pop(number, (0, ""))
        if (history := self._state.history_of(number)) is None:
            return 0, 0
        rows = list(islice(history.rows.items(first_row), _SHEET_ROWS))
        names = list(islice(history.dedup_ids.by_name.items(first_name), _SHEET_ROWS))
        if _SHEET_ROWS in (len(rows), len(names)):
            self._cursors[number] = (
                rows[-1][0] + 1 if len(rows) == _SHEET_ROWS else 0,
                names[-1][0] if len(names) == _SHEET_ROWS else "",
            )
        removed = self._remove_rows(number, rows) if rows else 0
        if spent := tuple(name for name, row in names if self._is_spent(number, name, row)):
            self._journal.record(records.Pruned(number, (), spent))
        ids = self._archive_ids(self._state.queues[number]) if history.dedup_ids.in_order else 0
        return len(rows) + len(names) + ids, removed + len(spent) + ids

    def _remove_rows(self, number: int, rows: list[tuple[int, HistoryRow]]) -> int:
        state, root = self._state, self._state.root
        oldest_ms = root.time_ms - self._history_ms(number)
        spent: list[int] = []
        finished: list[int] = []
        text_bytes = until_ms = 0
        is_needed = False
        for position, row in rows:
            is_old = row.ended_ms < oldest_ms
            if row.moved_to is not None:
                target = row.moved_to[0]
                if self._may_be_live(row.moved_to, row.count):
                    continue
                # The row is the only way to what its target's history says.
                in_memory = _overlaps(state.history_of(target), row.moved_to, row.count)
                is_needed |= is_old and not in_memory and target in state.archive.sizes
                is_old = is_old and not in_memory and target not in state.archive.sizes
                kept_ms = root.time_ms + self._history_ms(target)
                until_ms = max(until_ms, kept_ms, root.forwards_until_ms)
            if is_old:
                spent.append(position)
            elif text_bytes < _SHEET_TEXT_BYTES_MAX:
                finished.append(position)
                text_bytes += len(row.error.encode()) + size_of_results(row.results)
            else:
                is_needed = True
                self._cursors[number] = position, self._cursors.get(number, (0, ""))[1]
                break
        if spent:
            self._journal.record(records.Pruned(number, tuple(spent), ()))
        is_needed |= text_bytes >= _SHEET_TEXT_BYTES_MAX
        if root.version < ARCHIVE.since or not (is_needed or 2 * len(finished) >= _SHEET_ROWS):
            return len(spent)
        self._journal.record(records.RowsArchived(number, tuple(finished), until_ms))
        return len(spent) + len(finished)

    def _history_ms(self, number: int) -> int:
        queue_row = self._state.root.queue_rows.get(number)
        return -1 if queue_row is None else int(1000 * queue_row.settings.history)

    def _may_be_live(self, place: Place, count: int) -> bool:
        """Whether these messages are still there, or the rows that lead on from there are."""
        queue, history = self._state.queues.get(place[0]), self._state.history_of(place[0])
        start, end = place[1], place[1] + count
        if queue is not None and any(queue.overlapping(start, end)):
            return True
        return history is not None and history.has_moves(start, end)

    def _archive_ids(self, queue: Backlog) -> int:
        settings, now_ms = queue.row.settings, self._state.root.time_ms
        count = size = 0
        is_due = False
        for _, (dedup_id, time_ms) in islice(
            queue.history.dedup_ids.in_order.items(0), _SHEET_ROWS
        ):
            if now_ms - time_ms < 1000 * settings.dedup_window or size >= _SHEET_TEXT_BYTES_MAX:
                break
            count += 1
            if not dedup_id.startswith(BRIEF_DEDUP_PREFIX):
                size += len(dedup_id.encode())
                is_due |= now_ms - time_ms > 1000 * settings.history
        is_due |= not size or size >= _SHEET_TEXT_BYTES_MAX or 2 * count >= _SHEET_ROWS
        if not (count and is_due):
            return 0
        self._journal.record(records.DedupIdsArchived(queue.row.id, count))
        return count

    def _is_spent(self, number: int, dedup_id: str, dedup_row: DedupRow) -> bool:
        """For an id from version 1, which never goes to the archive."""
        root = self._state.root
        settings, age_ms = root.queue_rows[number].settings, root.time_ms - dedup_row.time_ms
        if dedup_id.startswith(BRIEF_DEDUP_PREFIX):
            return age_ms > 1000 * settings.dedup_window
        return age_ms > 1000 * max(settings.dedup_window, settings.history) and not isinstance(
            lookup.find(self._state, lookup.Lead((number, dedup_row.position))),
            lookup.Live | lookup.Ended,
        )


def _overlaps(history: History | None, place: Place, count: int) -> bool:
    return history is not None and history.overlaps(place[1], count)
