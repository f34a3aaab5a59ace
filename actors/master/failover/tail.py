"""The end of the log, kept in memory for standbys that are a little behind."""

from collections import deque

from blizzard.wire.limits import MIB

_BYTES_KEPT = 8 * MIB
_BYTES_PINNED_MAX = 256 * MIB
_OVERHEAD_BYTES = 200


class Tail:
    def __init__(self) -> None:
        self._decisions: dict[int, tuple[bytes, int]] = {}
        """By the index before each `Decisions`: its encoded content, and its last index."""
        self._order: deque[int] = deque()
        self._size = 0
        self.end = 0
        self.pinned: int | None = None
        """A standby is catching up from this index, so more is kept for it."""

    def add(self, after: int, content: bytes, last: int) -> None:
        self._decisions[after], self.end = (content, last), last
        self._order.append(after)
        self._size += len(content) + _OVERHEAD_BYTES
        while self._size > _BYTES_KEPT and len(self._order) > 1:
            is_pinned = self.pinned is not None and self._order[0] >= self.pinned
            if is_pinned and self._size <= _BYTES_PINNED_MAX:
                break
            self._size -= len(self._decisions.pop(self._order.popleft())[0]) + _OVERHEAD_BYTES

    def reaches(self, index: int) -> bool:
        return index == self.end or index in self._decisions

    def read(self, after: int, size_max: int) -> tuple[list[bytes], int]:
        """The encoded `Decisions` that follow an index, and the last index in them."""
        contents = []
        while size_max > 0 and after in self._decisions:
            content, after = self._decisions[after]
            contents.append(content)
            size_max -= len(content)
        return contents, after
