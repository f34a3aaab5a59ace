"""For each key that the scan has met, its unfinished messages in order. Only the first may go."""

from collections import deque
from itertools import chain

from blizzard.actors.master.state.queues.backlog import Backlog


class KeyLines:
    """A line holds ranges of positions, so it stays true however its runs are split or ended."""

    def __init__(self, queue: Backlog) -> None:
        self._runs = queue.runs
        self._first: dict[str, tuple[int, int]] = {}
        # Kept apart from `_first`, since most keys have nothing waiting and a deque is large.
        self._later: dict[str, deque[tuple[int, int]]] = {}

    def join(self, key: str, start: int, end: int) -> bool:
        """Returns whether the range is at the front of its line."""
        if key not in self._first:
            self._first[key] = start, end
            return True
        later = self._later.setdefault(key, deque())
        if later and later[-1][1] == start:
            start = later.pop()[0]
        later.append((start, end))
        return False

    def front(self, key: str) -> int | None:
        """The position of the key's oldest unfinished message, of those that have joined."""
        while key in self._first:
            start, end = self._first[key]
            found = self._runs.ceiling(start)
            if found is not None and found[0] < end:
                return found[0]
            later = self._later.get(key)
            if later is None:
                del self._first[key]
            else:
                self._first[key] = later.popleft()
                if not later:
                    del self._later[key]
        return None

    def next_from(self, key: str, position: int) -> int | None:
        """Like `front`, but passing over the messages before `position`."""
        for start, end in chain([self._first[key]], self._later.get(key, ())):
            found = self._runs.ceiling(max(start, position)) if end > position else None
            if found is not None and found[0] < end:
                return found[0]
        return None

    def crowded_key(self) -> str | None:
        """Some key that has messages waiting behind its first."""
        return next(iter(self._later), None)
