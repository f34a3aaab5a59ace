"""Spacing the turns out while many clients write or lease at once, so that they share more.

A turn costs a sync and a round to the nodes however few calls it serves. A quick server takes each
call as it comes, and spends on that the time in which it could have served several.
"""

_WINDOW_SECONDS = 0.04
_RATE_MIN = 1200
_CALLERS_MIN = 4
# About half of what the master spends on a call, which takes two turns. More would cap the rate.
_SECONDS_A_CALLER = 60e-6
_SPACING_SECONDS_MAX = 0.002


class Crowd:
    def __init__(self) -> None:
        self.spacing = 0.0
        """The least time from the start of one turn to the start of the next."""
        self.calls: list[int] = []
        """The session of each commit and lease in this window."""
        self._window_began = float("-inf")

    def on_tick(self, now: float) -> None:
        if (seconds := now - self._window_began) >= _WINDOW_SECONDS:
            callers = len(set(self.calls))
            is_crowded = callers >= _CALLERS_MIN and len(self.calls) >= _RATE_MIN * seconds
            self.spacing = min(_SPACING_SECONDS_MAX, callers * _SECONDS_A_CALLER) * is_crowded
            self.calls, self._window_began = [], now
