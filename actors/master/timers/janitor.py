"""Slow work in the background: old history and dedup ids, deleted queues, retention, moves."""

from collections import deque
from itertools import islice

from blizzard.actors.master.state import records
from blizzard.actors.master.state.backlog import Backlog
from blizzard.actors.master.state.history import DedupRow, History, HistoryRow
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.lookup import find
from blizzard.actors.master.timers.moves import Moves
from blizzard.actors.master.timers.retention import Retention
from blizzard.wire.values import BRIEF_DEDUP_PREFIX

_ROWS_A_STEP = 400
_REST_SECONDS = 0.5


class Janitor:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._state = journal.state
        self._retention = Retention(journal)
        self._moves = Moves(journal)
        self._round: deque[int] = deque()
        self._cursors: dict[int, tuple[int, str]] = {}
        self._next_step = float("-inf")
        self.busy = False

    def on_tick(self, now: float) -> None:
        if now < self._next_step and not self.busy:
            return
        self._next_step = now + _REST_SECONDS
        doomed = next((each for each in self._state.queues.values() if each.row.deleted), None)
        if doomed is not None:
            self._clear(doomed)
        self.busy = any([self._prune_some(), self._retention.step(), self._moves.step(), doomed])

    def _clear(self, queue: Backlog) -> None:
        for each in (queue, self._state.queues[queue.row.dead]):
            runs = islice(each.runs.items(0), _ROWS_A_STEP)
            if ranges := tuple((position, run.count) for position, run in runs):
                self._journal.record(records.Discarded(each.row.id, ranges))
                return
        self._journal.record(records.Dropped(queue.row.id))

    def _prune_some(self) -> bool:
        """Returns whether it found so much that it should go on at once."""
        if not self._round:
            self._round.extend([*self._state.queues, *self._state.forwarding])
        seen = pruned = 0
        while self._round and seen < _ROWS_A_STEP:
            number = self._round.popleft()
            cursor = self._cursors.pop(number, (0, ""))
            if (history := self._state.history_of(number)) is not None:
                looked_at, removed = self._prune(number, history, *cursor)
                seen, pruned = seen + 1 + looked_at, pruned + removed
        return pruned > _ROWS_A_STEP // 4

    def _prune(
        self, number: int, history: History, first_row: int, first_dedup_id: str
    ) -> tuple[int, int]:
        rows = list(islice(history.rows.items(first_row), _ROWS_A_STEP))
        dedup_ids = list(islice(history.dedup_ids.items(first_dedup_id), _ROWS_A_STEP))
        if _ROWS_A_STEP in (len(rows), len(dedup_ids)):
            self._cursors[number] = (
                rows[-1][0] if len(rows) == _ROWS_A_STEP else 0,
                dedup_ids[-1][0] if len(dedup_ids) == _ROWS_A_STEP else "",
            )
        record = records.Pruned(
            number,
            tuple(
                position
                for position, history_row in rows
                if self._is_spent_row(number, history_row)
            ),
            tuple(
                name
                for name, dedup_row in dedup_ids
                if self._is_spent_dedup_id(number, name, dedup_row)
            ),
        )
        if record.rows or record.dedup_ids:
            self._journal.record(record)
        return len(rows) + len(dedup_ids), len(record.rows) + len(record.dedup_ids)

    def _is_spent_row(self, number: int, history_row: HistoryRow) -> bool:
        state = self._state
        queue_row = state.root.queue_rows.get(number)
        if (
            queue_row
            and state.root.time_ms - history_row.ended_ms <= 1000 * queue_row.settings.history
        ):
            return False
        if history_row.moved_to is None:
            return True
        # The row is kept while it points to moved messages that may still be tracked.
        target, position = history_row.moved_to
        queue, history = state.queues.get(target), state.history_of(target)
        is_live = queue is not None and any(
            queue.overlapping(position, position + history_row.count)
        )
        return not is_live and not (history and history.overlaps(position, history_row.count))

    def _is_spent_dedup_id(self, number: int, dedup_id: str, dedup_row: DedupRow) -> bool:
        root = self._state.root
        settings, age_ms = root.queue_rows[number].settings, root.time_ms - dedup_row.time_ms
        if dedup_id.startswith(BRIEF_DEDUP_PREFIX):
            return age_ms > 1000 * settings.dedup_window
        return (
            age_ms > 1000 * max(settings.dedup_window, settings.history)
            and find(self._state, (number, dedup_row.position)) is None
        )
