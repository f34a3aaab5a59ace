"""Slow work in the background: old history and dedup ids, deleted queues, retention, moves."""

from collections import deque
from itertools import islice

from blizzard.actors.master import records
from blizzard.actors.master.backlog import Backlog
from blizzard.actors.master.history import Claim, Fate, History
from blizzard.actors.master.journal import Journal
from blizzard.actors.master.moves import Moves
from blizzard.actors.master.retention import Retention
from blizzard.actors.master.tracking import find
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
        doomed = next((each for each in self._state.queues.values() if each.ledger.deleted), None)
        if doomed is not None:
            self._clear(doomed)
        self.busy = any([self._prune_some(), self._retention.step(), self._moves.step(), doomed])

    def _clear(self, queue: Backlog) -> None:
        for each in (queue, self._state.queues[queue.ledger.dead]):
            runs = islice(each.runs.items(0), _ROWS_A_STEP)
            if ranges := tuple((position, run.count) for position, run in runs):
                self._journal.record(records.Discarded(each.ledger.id, ranges))
                return
        self._journal.record(records.Dropped(queue.ledger.id))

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
        self, number: int, history: History, first_fate: int, first_claim: str
    ) -> tuple[int, int]:
        fates = list(islice(history.fates.items(first_fate), _ROWS_A_STEP))
        claims = list(islice(history.claims.items(first_claim), _ROWS_A_STEP))
        if _ROWS_A_STEP in (len(fates), len(claims)):
            self._cursors[number] = (
                fates[-1][0] if len(fates) == _ROWS_A_STEP else 0,
                claims[-1][0] if len(claims) == _ROWS_A_STEP else "",
            )
        record = records.Pruned(
            number,
            tuple(position for position, fate in fates if self._is_spent_fate(number, fate)),
            tuple(name for name, claim in claims if self._is_spent_claim(number, name, claim)),
        )
        if record.fates or record.claims:
            self._journal.record(record)
        return len(fates) + len(claims), len(record.fates) + len(record.claims)

    def _is_spent_fate(self, number: int, fate: Fate) -> bool:
        state = self._state
        ledger = state.root.ledgers.get(number)
        if ledger and state.root.time_ms - fate.ended_ms <= 1000 * ledger.settings.history:
            return False
        if fate.moved_to is None:
            return True
        # It points the way to messages that may still be tracked.
        target, position = fate.moved_to
        queue, history = state.queues.get(target), state.history_of(target)
        is_live = queue is not None and any(queue.overlapping(position, position + fate.count))
        return not is_live and not (history and history.overlaps(position, fate.count))

    def _is_spent_claim(self, number: int, dedup_id: str, claim: Claim) -> bool:
        root = self._state.root
        settings, age_ms = root.ledgers[number].settings, root.time_ms - claim.time_ms
        if dedup_id.startswith(BRIEF_DEDUP_PREFIX):
            return age_ms > 1000 * settings.dedup_window
        return (
            age_ms > 1000 * max(settings.dedup_window, settings.history)
            and find(self._state, (number, claim.position)) is None
        )
