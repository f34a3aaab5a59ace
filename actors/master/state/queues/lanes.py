"""The index of a ranked queue: one that holds messages with a priority or a tenant.

A lane is the messages of one priority and tenant. The index lists each lane's eligible runs, so the
next message is found at once however many others wait before it, and after a restart too.
"""

from collections import Counter
from itertools import islice

from blizzard.actors.master.state.queues.runs import Run
from blizzard.actors.runtime.storage.pages import PagedMap, PagePool
from blizzard.wire.values import NUMBER_MAX, Value

Lane = tuple[int, str]
"""A priority and a tenant."""

_TENANTS_COMPARED = 64


class LaneRow(Value, frozen=True):
    priority: int
    tenant: str
    unfinished: int
    leased: int


class Lanes:
    def __init__(self, pool: PagePool, queue: int, runs: PagedMap[int, Run]) -> None:
        self._runs = runs
        # Numbered as they come, so lanes that take turns are neighbours in the pages too.
        self._rows = PagedMap(pool, f"lanes/{queue}", int, LaneRow)
        self._eligible = PagedMap(pool, f"eligible/{queue}", tuple[int, int], bool)
        """By lane number and position: the ready runs that no earlier one of their key holds up."""
        self._keyed = PagedMap(pool, f"keys/{queue}", tuple[str, int], bool)
        self.numbers: dict[Lane, int] = {}
        self.tenants = Tenants()
        for number, row in self._rows.items(0):
            self.numbers[row.priority, row.tenant] = number
            self.tenants.count(row.tenant, row.unfinished, row.leased)

    def next_eligible(self, lane: Lane, start: int) -> int | None:
        number = self.numbers.get(lane, -1)
        found = self._eligible.ceiling((number, start))
        return found[0][1] if found is not None and found[0][0] == number else None

    def any_eligible(self) -> int | None:
        """The first of the oldest lane that has any."""
        found = self._eligible.ceiling((0, 0))
        return None if found is None else found[0][1]

    def next_of_key(self, key: str, start: int = 0) -> int | None:
        found = self._keyed.ceiling((key, start))
        return found[0][1] if found is not None and found[0][0] == key else None

    def add(self, position: int, run: Run) -> None:
        number = self._count(run, run.count, run.count if run.lease else 0)
        if run.key:
            front = self.next_of_key(run.key)
            self._keyed.put((run.key, position), True)
            if front is not None and front < position:
                return
            # Only while earlier messages are being indexed.
            if front is not None and (passed := self._runs[front]).is_ready:
                self._eligible.pop((self._number_of(passed), front))
        if run.is_ready:
            self._eligible.put((number, position), True)

    def on_changed(self, position: int, before: Run, run: Run) -> None:
        if bool(before.lease) != bool(run.lease):
            self._count(run, 0, run.count if run.lease else -run.count)
        if before.is_ready != run.is_ready and self._is_first(position, run):
            if run.is_ready:
                self._eligible.put((self._number_of(run), position), True)
            else:
                self._eligible.pop((self._number_of(run), position))

    def on_split(self, cut: int, run: Run) -> None:
        if run.key:
            self._keyed.put((run.key, cut), True)
        elif run.is_ready:
            self._eligible.put((self._number_of(run), cut), True)

    def remove(self, position: int, run: Run) -> None:
        was_first = self._is_first(position, run)
        if was_first and run.is_ready:
            self._eligible.pop((self._number_of(run), position))
        if run.key:
            self._keyed.pop((run.key, position))
            front = self.next_of_key(run.key) if was_first else None
            if front is not None and (following := self._runs[front]).is_ready:
                self._eligible.put((self._number_of(following), front), True)
        self._count(run, -run.count, -run.count if run.lease else 0)

    def _is_first(self, position: int, run: Run) -> bool:
        return not run.key or self.next_of_key(run.key) == position

    def _number_of(self, run: Run) -> int:
        return self.numbers[run.priority, run.tenant]

    def _count(self, run: Run, unfinished: int, leased: int) -> int:
        """Returns the lane's number."""
        self.tenants.count(run.tenant, unfinished, leased)
        lane = run.priority, run.tenant
        if (number := self.numbers.get(lane)) is None:
            last = self._rows.floor(NUMBER_MAX)
            number = self.numbers[lane] = 0 if last is None else last[0] + 1
        else:
            row = self._rows[number]
            unfinished, leased = unfinished + row.unfinished, leased + row.leased
        if unfinished:
            self._rows.put(number, LaneRow(*lane, unfinished, leased))
        else:
            self._rows.pop(self.numbers.pop(lane))
        return number


class Tenants:
    """Each tenant's counts, over all priorities."""

    def __init__(self) -> None:
        self.unfinished: dict[str, int] = {}
        self.leased: Counter[str] = Counter()
        self.leased_with_tenant = 0
        self._by_size: dict[int, dict[str, None]] = {}
        """By the number of bits in their backlog, so the largest are found without a sort."""

    def count(self, tenant: str, unfinished: int, leased: int) -> None:
        if leased:
            self.leased_with_tenant += leased if tenant else 0
            self.leased[tenant] += leased
            if not self.leased[tenant]:
                del self.leased[tenant]
        if unfinished:
            before = self.unfinished.get(tenant, 0)
            after = self.unfinished[tenant] = before + unfinished
            if before.bit_length() != after.bit_length():
                self._regroup(tenant, before.bit_length(), after.bit_length())

    def largest(self, count: int) -> list[str]:
        """Exact, unless dozens of tenants have backlogs within a factor of two."""
        sizes = sorted(self._by_size, reverse=True)
        names = islice((name for size in sizes for name in self._by_size[size]), _TENANTS_COMPARED)
        return sorted(names, key=self.unfinished.__getitem__, reverse=True)[:count]

    def _regroup(self, tenant: str, before: int, after: int) -> None:
        if before:
            del self._by_size[before][tenant]
            if not self._by_size[before]:
                del self._by_size[before]
        if after:
            self._by_size.setdefault(after, {})[tenant] = None
        else:
            del self.unfinished[tenant]
