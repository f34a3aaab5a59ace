"""Counting the work in a master's turn, as lines of Python run, and holding it to a bound.

The bound grows with what the turn was sent and with its budget, and never with what is stored.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from blizzard.actors.master.budget import Budget
from blizzard.actors.runtime.contract import Event, Received
from blizzard.wire.frames import encode_message
from tests.harness.simulator.breach import Breach

_LINES_A_TURN = 12_000
_LINES_A_BUDGETED_RUN = 200
_LINES_AN_EVENT = 500
_LINES_A_BYTE = 12


class WorkMeter:
    def __init__(self) -> None:
        self.highest_share = 0.0
        """Of its bound, that any turn has used."""
        self._lines = 0

    @contextmanager
    def turn(self, events: list[Event]) -> Iterator[None]:
        earlier, self._lines = sys.gettrace(), 0
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(earlier)
        size = sum(len(encode_message(each.message)) for each in events if type(each) is Received)
        bound = _LINES_A_TURN + _LINES_A_BUDGETED_RUN * Budget().commits
        bound += _LINES_AN_EVENT * len(events) + _LINES_A_BYTE * size
        self.highest_share = max(self.highest_share, self._lines / bound)
        if self._lines > bound:
            kinds = sorted({type(getattr(each, "message", each)).__name__ for each in events})
            text = f"a turn with {', '.join(kinds)} ran {self._lines} lines; its bound is {bound}"
            raise Breach("unbounded turn", text)

    def _on_call(self, frame: FrameType, _event: str, _argument: object) -> Any:
        # The simulated disk and network are not the master's work.
        return (
            self._on_line if frame.f_globals.get("__name__", "").startswith("blizzard.") else None
        )

    def _on_line(self, _frame: FrameType, _event: str, _argument: object) -> Any:
        self._lines += 1
        return self._on_line
