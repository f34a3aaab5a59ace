"""The queues in order of name, and by the copies that they keep, so that no report walks them."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable

from blizzard.actors.master.state.queues.backlog import QueueRow


class QueueIndex:
    """Leaves out deleted queues, and each `<queue>.dead`."""

    def __init__(self, queue_rows: Iterable[QueueRow]) -> None:
        listed = [row for row in queue_rows if row.dead and not row.deleted]
        self.names = sorted(row.name for row in listed)
        self._by_copies: dict[int, list[str]] = {}
        for row in sorted(listed, key=lambda row: row.name):
            self._by_copies.setdefault(row.settings.copies, []).append(row.name)

    def add(self, row: QueueRow) -> None:
        insort(self.names, row.name)
        insort(self._by_copies.setdefault(row.settings.copies, []), row.name)

    def remove(self, row: QueueRow) -> None:
        alike = self._by_copies[row.settings.copies]
        for names in (self.names, alike):
            del names[bisect_left(names, row.name)]
        if not alike:
            del self._by_copies[row.settings.copies]

    def neediest(self) -> tuple[str, int]:
        """A queue that keeps the most copies, and how many; 0 if there is no queue."""
        copies = max(self._by_copies, default=0)
        return self._by_copies[copies][0] if copies else "", copies


def next_name(names: list[str], prefix: str, after: str) -> str | None:
    """Of these sorted names, the first that has the prefix and comes after `after`."""
    index = max(bisect_left(names, prefix), bisect_right(names, after))
    return names[index] if index < len(names) and names[index].startswith(prefix) else None
