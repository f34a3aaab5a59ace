"""Finding a plain queue's oldest deliverable messages, by a scan that is kept only in memory."""

from heapq import heappop, heappush, heapreplace
from itertools import islice

from blizzard.actors.master.budget import Budget
from blizzard.actors.master.leasing.key_lines import KeyLines
from blizzard.actors.master.leasing.selection import Selection
from blizzard.actors.master.leasing.window import Window
from blizzard.actors.master.state.queues.backlog import Backlog
from blizzard.actors.master.state.queues.runs import Run
from blizzard.wire.values import NUMBER_MAX

_RUNS_PASSED_A_STEP = 8


class Picker:
    """A cursor marks the first message never examined.

    Behind it, a message is found again only by being offered: when it returns, comes due, or
    reaches the front of its key's line. An offer is a hint, and is checked when it is taken up.
    """

    lanes = None

    def __init__(self, queue: Backlog, budget: Budget) -> None:
        self._queue = queue
        self._budget = budget
        self.cursor = 0
        self._offers: list[tuple[int, int]] = []
        self.lines = KeyLines(queue)
        self.window = Window(queue, budget)

    def offer(self, start: int, end: int, freed_key: str) -> None:
        if start < min(end, self.cursor):
            heappush(self._offers, (start, min(end, self.cursor)))
        if freed_key and (front := self.lines.front(freed_key)) is not None:
            heappush(self._offers, (front, front + 1))

    def pick(self, selection: Selection, now_ms: int, key_runs: bool) -> None:
        """In queue order. The caller must lease them at once."""
        window_end, taken_until = self.window.end(), 0
        started: dict[str, int] = {}
        while selection.left:
            found = self._oldest_free(taken_until, window_end, now_ms, started)
            if found is None or not selection.admits(found[1]):
                break
            position, run = found
            one_of_key = bool(run.key) and not key_runs
            wanted = 1 if one_of_key else min(run.count, window_end - position)
            taken = selection.take(position, run, wanted)
            taken_until = position + taken
            self.cursor = max(self.cursor, taken_until)
            if run.key and key_runs:
                started[run.key] = taken_until
                if (following := self.lines.next_from(run.key, taken_until)) is not None:
                    heappush(self._offers, (following, following + 1))
            # The rest of a run is not a run of its own until the lease is recorded.
            if taken < run.count and not one_of_key:
                break

    def obstacle(self, now_ms: int) -> str | None:
        """Why none of the queue's ready messages can go, if that is known."""
        found = self._oldest_free(0, NUMBER_MAX, now_ms, {})
        if found is None:
            return "key" if self._budget.leasing > 0 and self._queue.row.may_have_keys else None
        return "window" if found[0] >= self.window.end() and self._budget.leasing > 0 else None

    def first_free(self, now_ms: int) -> Run | None:
        """What would go next, but for a pause or the window. None if the budget runs out first."""
        found = self._oldest_free(0, NUMBER_MAX, now_ms, {})
        return None if found is None else found[1]

    def _oldest_free(
        self, lowest: int, window_end: int, now_ms: int, started: dict[str, int]
    ) -> tuple[int, Run] | None:
        """`started` has the keys whose runs this pick is taking, each with how far it has got."""
        runs, offers = self._queue.runs, self._offers
        while self._budget.leasing > 0:
            start, end = offers[0] if offers else (self.cursor, None)
            found = runs.ceiling(max(start, lowest))
            if end is not None and (found is None or found[0] >= end):
                heappop(offers)
            elif end is not None and found is not None and found[0] > start:
                # Another offer may lie between, and must come first.
                heapreplace(offers, (found[0], end))
            elif found is None or found[0] >= window_end:
                return None
            else:
                position, run = found
                if end is None and (run.lease or run.due_ms) and run.key not in started:
                    self._pass_over_waiting(position, started)
                elif end is None and run.key:
                    self.cursor = position + run.count
                    if self.lines.join(run.key, position, self.cursor) or run.key in started:
                        heappush(offers, (position, position + 1))
                elif run.is_free(now_ms) and (not run.key or self._is_next(position, run, started)):
                    return found
                elif end is None:
                    self.cursor = position + run.count
                else:
                    heapreplace(offers, (position + run.count, end))
            self._budget.leasing -= 1
        return None

    def _pass_over_waiting(self, start: int, started: dict[str, int]) -> None:
        """Held and delayed runs are offered when they are free, and may number millions."""
        join, cursor, passed = self.lines.join, start, 0
        for position, run in islice(
            self._queue.runs.items(start), self._budget.leasing * _RUNS_PASSED_A_STEP
        ):
            if not (run.due_ms or run.lease) or run.key in started:
                break
            cursor, passed = position + run.count, passed + 1
            if run.key:
                join(run.key, position, cursor)
        self.cursor = cursor
        self._budget.leasing -= passed // _RUNS_PASSED_A_STEP

    def _is_next(self, position: int, run: Run, started: dict[str, int]) -> bool:
        if run.key in started:
            return self.lines.next_from(run.key, started[run.key]) == position
        return self.lines.front(run.key) == position
