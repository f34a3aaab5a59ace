"""What holders say of how their messages are getting on. It is kept only in memory."""

from collections import OrderedDict

from blizzard.actors.master.state.tables import State
from blizzard.wire.messages import Report

_LOOKS_A_TICK = 16


class Progress:
    def __init__(self, state: State) -> None:
        self._state = state
        self.reports: OrderedDict[tuple[int, int], str] = OrderedDict()
        """By lease and position."""

    def on_report(self, report: Report) -> None:
        self._state.require_held(report.lease, report.position, 1)
        # Two are looked at for each that comes, so those of settled messages cannot pile up.
        self.forget_some(2)
        self.reports[report.lease, report.position] = report.progress

    def forget_some(self, looks: int = _LOOKS_A_TICK) -> None:
        for _ in range(min(looks, len(self.reports))):
            (lease, position), text = self.reports.popitem(last=False)
            row = self._state.leases.get(lease)
            if row is not None and self._state.queues[row.queue].is_held(lease, position, 1):
                self.reports[lease, position] = text
