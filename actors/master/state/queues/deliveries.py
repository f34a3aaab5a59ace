"""A queue's latest deliveries, for its rate. They are durable, so a restart gives no new burst."""

from bisect import bisect_left

from blizzard.actors.runtime.storage.pages import PagedMap, PagePool

# Times are rounded up to this fraction of the span, which bounds a tenant's rows at any rate.
_ROWS_A_SPAN = 1000


class Deliveries:
    def __init__(self, pool: PagePool, name: str) -> None:
        self.limit = self.span_ms = 1
        self._rows = PagedMap(pool, name, tuple[int, str], int)
        """By time and tenant, how many."""
        self._totals: dict[str, list[tuple[int, int]]] = {}
        """For each tenant, its times with running totals. The first item is only the base."""
        for (time_ms, tenant), count in self._rows.items((0, "")):
            self._add_to_totals(tenant, time_ms, count)

    def allowance(self, tenant: str, now_ms: int) -> int:
        """How many more the tenant may have now."""
        if (totals := self._totals.get(tenant)) is None:
            return self.limit
        first = bisect_left(totals, (now_ms - self.span_ms, 0), 1)
        return self.limit - (totals[-1][1] - totals[first - 1][1])

    def next_change_ms(self, tenant: str, now_ms: int) -> int:
        """When the oldest delivery that counts, or else one made now, stops counting."""
        totals = self._totals.get(tenant, [])
        first = bisect_left(totals, (now_ms - self.span_ms, 0), 1)
        return (totals[first][0] if first < len(totals) else now_ms) + self.span_ms + 1

    def add(self, tenant: str, count: int, now_ms: int) -> None:
        # Two go for each that comes, so none outstays its span for long.
        for _ in range(2):
            oldest = self._rows.ceiling((0, ""))
            if oldest is not None and oldest[0][0] < now_ms - self.span_ms:
                self._forget(*oldest[0])
        time_ms = now_ms + -now_ms % max(1, self.span_ms // _ROWS_A_SPAN)
        if tenant in self._totals:
            time_ms = max(time_ms, self._totals[tenant][-1][0])
        self._rows.put((time_ms, tenant), count + (self._rows.get((time_ms, tenant)) or 0))
        self._add_to_totals(tenant, time_ms, count)

    def clear(self) -> None:
        self._rows.clear()

    def _forget(self, time_ms: int, tenant: str) -> None:
        self._rows.pop((time_ms, tenant))
        del self._totals[tenant][0]
        if len(self._totals[tenant]) == 1:
            del self._totals[tenant]

    def _add_to_totals(self, tenant: str, time_ms: int, count: int) -> None:
        totals = self._totals.setdefault(tenant, [(-1, 0)])
        total = totals[-1][1] + count
        if totals[-1][0] == time_ms:
            totals.pop()
        totals.append((time_ms, total))
