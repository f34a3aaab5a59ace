"""Spacing the turns out while many clients write or lease at once, so that they share more.

A turn costs a sync and a round to the nodes however few calls it serves. A quick server takes each
call as it comes, and spends on that the time in which it could have served several.
"""

from blizzard.actors.runtime.contract import Event, Peer, Received
from blizzard.wire.messages import Commit, Lease

_WINDOW_SECONDS = 0.05
_CALLS_A_WINDOW_MIN = 80
_CALLERS_MIN = 4
# Less than the master spends on a call, so the spacing never caps the rate.
_SECONDS_A_CALLER = 40e-6
_SPACING_SECONDS_MAX = 0.0015


class Crowd:
    def __init__(self) -> None:
        self.spacing = 0.0
        """The least time from the start of one turn to the start of the next."""
        self._calls: list[Peer] = []
        self._window_ends = float("-inf")

    def count(self, events: list[Event], now: float) -> None:
        if now >= self._window_ends:
            callers = len(set(self._calls))
            is_crowded = callers >= _CALLERS_MIN and len(self._calls) >= _CALLS_A_WINDOW_MIN
            self.spacing = min(_SPACING_SECONDS_MAX, callers * _SECONDS_A_CALLER) * is_crowded
            self._calls, self._window_ends = [], now + _WINDOW_SECONDS
        for event in events:
            if type(event) is Received and isinstance(event.message, (Commit, Lease)):
                self._calls.append(event.peer)
