"""Writes that wait for nodes outside the client's line, so that unrelated ones can go on."""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from operator import attrgetter

from blizzard.actors.client.core.calls import Write
from blizzard.actors.client.core.reservations import Reservations
from blizzard.wire import commands
from blizzard.wire.errors import NotEnoughNodes
from blizzard.wire.settings import DEAD_SUFFIX
from blizzard.wire.topics import destination_of

_Touch = Hashable
"""A queue's name, a message's lease and position, or a schedule's name in a tuple."""


class Claims:
    """The queues and held messages that some writes touch. Later writes to those must follow."""

    def __init__(self) -> None:
        self._touched: set[_Touch] = set()

    def add(self, calls: Iterable[Write]) -> None:
        for call in calls:
            self._touched.update(_touched_by(call))

    def hold_up(self, call: Write) -> bool:
        return not self._touched.isdisjoint(_touched_by(call))


class Unplaced:
    """Writes to queues that cannot be placed, and those that must follow them.

    None of them has a sequence number, and no write outside has to follow one of them.
    """

    def __init__(self, reservations: Reservations) -> None:
        self._reservations = reservations
        self.calls: deque[Write] = deque()
        self._shortages: dict[str, NotEnoughNodes] = {}
        self._claims = Claims()
        self._has_shrunk = False

    def keeps(self, call: Write) -> bool:
        """Whether the call, which is the newest, is one that must wait here."""
        is_kept = self._shortage_for(call) is not None or self._claims.hold_up(call)
        if is_kept:
            self.calls.append(call)
            self._claims.add([call])
        return is_kept

    def set_aside(
        self, calls: Iterable[Write], shortages: dict[str, NotEnoughNodes]
    ) -> deque[Write]:
        """Takes calls in the order made, and returns those that can go on."""
        self._shortages |= shortages
        return self._sift([*calls, *self.calls])

    def release(self, waiting: deque[Write], now: float) -> deque[Write]:
        """Returns the waiting calls, joined by any that need no longer be here."""
        shortages = {
            queue: shortage
            for queue in self._shortages
            if (shortage := self._reservations.shortage(queue, now)) is not None
        }
        has_changed = self._has_shrunk or len(shortages) < len(self._shortages)
        self._shortages = shortages
        return _by_deadline([*waiting, *self._sift(self.calls)]) if has_changed else waiting

    def take_overdue(self, now: float) -> Iterator[tuple[Write, NotEnoughNodes | None]]:
        """Each with its shortage, or None if it only followed another."""
        while self.calls and now >= self.calls[0].deadline:
            call, self._has_shrunk = self.calls.popleft(), True
            shortage = self._shortage_for(call)
            if not self.calls:
                self._sift(())
            yield call, shortage

    def _sift(self, calls: Iterable[Write]) -> deque[Write]:
        self.calls, self._claims, self._has_shrunk = deque(), Claims(), False
        free = deque(call for call in _by_deadline(calls) if not self.keeps(call))
        # The master is asked about a queue only for as long as a write waits for it.
        wanted = {draft.queue for call in self.calls for draft in call.drafts}
        self._shortages = {name: each for name, each in self._shortages.items() if name in wanted}
        return free

    def _shortage_for(self, call: Write) -> NotEnoughNodes | None:
        for draft in call.drafts:
            if draft.queue in self._shortages:
                return self._shortages[draft.queue]
        return None


def _by_deadline(calls: Iterable[Write]) -> deque[Write]:
    """Deadlines rise in the order of the calls, and ties keep the order given."""
    return deque(sorted(calls, key=attrgetter("deadline")))


def _touched_by(call: Write) -> Iterator[_Touch]:
    queues, command = [draft.queue for draft in call.drafts], call.command
    if isinstance(command, commands.StartMove) and command.target:
        queues.append(command.target)
    elif isinstance(command, commands.SetSchedule):
        queues.append(command.schedule.queue)
        yield (command.schedule.name,)
    elif isinstance(command, commands.Unschedule):
        yield (command.name,)
    elif isinstance(command, commands.TopicCommand):
        queues.append(destination_of(command.topic))
    # A `Settle` is the gateway's ack, and names its queue only to check the receipts.
    if not isinstance(command, commands.Settle) and (queue := getattr(command, "queue", "")):
        queues.append(queue)
    # A queue's dead letters are redriven to it, and deleted with it.
    yield from (name.removesuffix(DEAD_SUFFIX) for name in queues)
    for each in call.settlements:
        for position in range(each.position, each.position + each.count):
            yield each.lease, position
