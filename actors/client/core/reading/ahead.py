"""When to ask where the coming messages lie, so as to fetch them before they are granted."""

from blizzard.actors.client.core.reading.thrift import Thrift
from blizzard.wire.limits import LEASE_MESSAGES_MAX
from blizzard.wire.messages import Granted

_MESSAGES_MIN = 64
# Where others take turns at the queue, one read covers about this many of this client's.
_TURNS = 32


class ReadAhead:
    def __init__(self, thrift: Thrift) -> None:
        self._thrift = thrift
        self.next_place = "", -1
        """The queue and position just past the last grant."""
        self._gap = -1
        """The messages that went to others between the last two grants. Negative if unknown."""
        self._left = 0
        """About how many of the messages to come have been asked for."""

    def messages_wanted(self, count: int) -> int:
        """With a lease of `count` messages."""
        gap = self._gap
        if gap < 0 or self._left > count + 2 * gap or not self._thrift.may_read_past(gap):
            return 0
        return min(max(count, _MESSAGES_MIN, _TURNS * gap), LEASE_MESSAGES_MAX)

    def on_granted(self, grant: Granted, count: int, wanted: int) -> None:
        (queue, position), last = self.next_place, grant.spans[-1]
        self._gap = grant.spans[0].position - position if queue == grant.queue else -1
        self._left = wanted or self._left - count - max(0, self._gap)
        self.next_place = grant.queue, last.position + last.count
