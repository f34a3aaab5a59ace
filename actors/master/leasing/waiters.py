"""Lease requests that are not yet answered, in order of arrival. Kept only in memory."""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass
from heapq import heapify, heappop, heappush

from blizzard.wire.messages import Lease
from blizzard.wire.permits import Permit

_STALE_DEADLINES_MAX = 1000


@dataclass(slots=True, eq=False)
class Waiter:
    lease: Lease
    permit: Permit | None
    queues: list[int]
    deadline: float
    serial: int = 0


class Waiters:
    def __init__(self) -> None:
        self._by_session: dict[int, dict[int, Waiter]] = {}
        self._by_queue: dict[int, OrderedDict[Waiter, None]] = {}
        self._by_serial: dict[int, Waiter] = {}
        self._last_serial = 0
        self._deadlines: list[tuple[float, int]] = []
        """A heap, which may still list waiters that have left."""
        self._lowest_wanted: dict[int, dict[int, int]] = {}

    def add(self, waiter: Waiter) -> None:
        self._by_session.setdefault(waiter.lease.session, {})[waiter.lease.slot] = waiter
        for queue in waiter.queues:
            if queue not in self._by_queue:
                self._by_queue[queue] = OrderedDict()
            self._by_queue[queue][waiter] = None
        waiter.serial = self._last_serial = self._last_serial + 1
        self._by_serial[waiter.serial] = waiter
        if waiter.lease.wait:
            heappush(self._deadlines, (waiter.deadline, waiter.serial))

    def remove(self, waiter: Waiter) -> None:
        del self._by_serial[waiter.serial]
        slots = self._by_session[waiter.lease.session]
        del slots[waiter.lease.slot]
        if not slots:
            del self._by_session[waiter.lease.session]
        for queue in waiter.queues:
            del self._by_queue[queue][waiter]
            if not self._by_queue[queue]:
                del self._by_queue[queue]

    def in_slot(self, session: int, slot: int) -> Waiter | None:
        slots = self._by_session.get(session)
        return None if slots is None else slots.get(slot)

    def first(self, queue: int) -> Waiter | None:
        return next(iter(self._by_queue.get(queue, ())), None)

    def count(self, queue: int) -> int:
        return len(self._by_queue.get(queue, ()))

    def of_session(self, session: int) -> Iterable[Waiter]:
        return self._by_session.get(session, {}).values()

    def count_of_session(self, session: int) -> int:
        return len(self._by_session.get(session, ()))

    def take_overdue(self, now: float, limit: int) -> list[Waiter]:
        """Each is given once. It looks at no more than `limit`."""
        if len(self._deadlines) > 2 * len(self._by_serial) + _STALE_DEADLINES_MAX:
            self._deadlines = [each for each in self._deadlines if each[1] in self._by_serial]
            heapify(self._deadlines)
        serials: list[int] = []
        while len(serials) < limit and self.has_overdue(now):
            serials.append(heappop(self._deadlines)[1])
        return [self._by_serial[serial] for serial in serials if serial in self._by_serial]

    def has_overdue(self, now: float) -> bool:
        return bool(self._deadlines) and self._deadlines[0][0] <= now

    def remove_session(self, session: int) -> None:
        for waiter in list(self._by_session.get(session, {}).values()):
            self.remove(waiter)

    def forget_session(self, session: int) -> None:
        self.remove_session(session)
        self._lowest_wanted.pop(session, None)

    def is_stale(self, lease: Lease) -> bool:
        return lease.request < self._lowest_wanted.get(lease.session, {}).get(lease.slot, 0)

    def retire_below(self, session: int, slot: int, request: int) -> None:
        """The slot's earlier requests are no longer wanted, however late a copy of one comes."""
        lowest = self._lowest_wanted.setdefault(session, {})
        lowest[slot] = max(request, lowest.get(slot, 0))
        waiter = self.in_slot(session, slot)
        if waiter is not None and waiter.lease.request < request:
            self.remove(waiter)
