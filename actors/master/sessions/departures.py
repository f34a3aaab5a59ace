"""Ending the leases of clients that have gone, a few in each turn: one client may hold millions."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import NamedTuple

from blizzard.actors.master.budget import Budget
from blizzard.actors.master.sessions.allowances import Allowances
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.records import Cause, LeaseEnded, SessionClosed


class _Departure(NamedTuple):
    leases: Iterator[int]
    cause: Cause
    had_company: bool
    closes_session: bool


class Departures:
    """Kept only in memory. A master that takes over sees for itself who is gone."""

    def __init__(self, journal: Journal, allowances: Allowances, budget: Budget) -> None:
        self._journal = journal
        self._state = journal.state
        self._allowances = allowances
        self._budget = budget
        self.under_way: OrderedDict[int, _Departure] = OrderedDict()
        self._last_index = 0

    @property
    def busy(self) -> bool:
        """Standbys must apply each step too, and replies wait for them, so they set the pace."""
        return bool(self.under_way) and self._journal.on_standbys >= self._last_index

    def begin(self, session: int, cause: Cause, closes_session: bool) -> None:
        leases = list(self._state.leases_of[session])
        had_company = len(leases) > 1 or any(self._state.leases[each].held > 1 for each in leases)
        if (earlier := self.under_way.get(session)) is not None:
            had_company |= earlier.had_company
        self.under_way[session] = _Departure(iter(leases), cause, had_company, closes_session)
        self._advance(session)

    def step(self) -> None:
        if self.busy:
            while self.under_way and self._budget.departures > 0:
                self._advance(next(iter(self.under_way)))
            self._last_index = self._state.root.index

    def _advance(self, session: int) -> None:
        departure, state, budget = self.under_way[session], self._state, self._budget
        while budget.departures > 0:
            budget.departures -= 1
            if (lease := next(departure.leases, None)) is None:
                del self.under_way[session]
                if departure.closes_session:
                    self._allowances.on_closed(session)
                    self._journal.record(SessionClosed(session))
                return
            if (lease_row := state.leases.get(lease)) is not None:
                runs = state.queues[lease_row.queue].runs
                for start, count in lease_row.ranges:
                    budget.departures -= runs.count(start, start + count)
                self._journal.record(LeaseEnded(lease, departure.cause, departure.had_company))
        # To the back, so that a client with little to give back does not wait for a large one.
        self.under_way.move_to_end(session)
