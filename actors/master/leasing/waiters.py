"""Lease requests that are not yet answered, in order of arrival. Kept only in memory."""

from dataclasses import dataclass

from blizzard.wire.messages import Lease
from blizzard.wire.permits import Permit


@dataclass(slots=True, eq=False)
class Waiter:
    lease: Lease
    permit: Permit | None
    queues: list[int]
    deadline: float


class Waiters:
    def __init__(self) -> None:
        self._by_session: dict[int, dict[int, Waiter]] = {}
        self._by_queue: dict[int, dict[Waiter, None]] = {}
        self._lowest_wanted: dict[int, dict[int, int]] = {}

    def add(self, waiter: Waiter) -> None:
        self._by_session.setdefault(waiter.lease.session, {})[waiter.lease.slot] = waiter
        for queue in waiter.queues:
            self._by_queue.setdefault(queue, {})[waiter] = None

    def remove(self, waiter: Waiter) -> None:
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

    def all(self) -> list[Waiter]:
        return [waiter for slots in self._by_session.values() for waiter in slots.values()]

    def has_session(self, session: int) -> bool:
        return session in self._by_session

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
