"""Reads of the archive, which run off the loop, one at a time and in order."""

from collections import deque
from collections.abc import Callable
from typing import Any

import structlog

from blizzard.actors.runtime.contract import Finished, Offload, Outbox

ARCHIVE_READ = "archive read"

logger = structlog.get_logger()


class ArchiveReads:
    """Those who add to it bound how many they have."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._waiting: deque[tuple[Callable[[], object], Callable[[Any], None]]] = deque()
        """The first is under way."""

    def add(self, work: Callable[[], object], on_read: Callable[[Any], None]) -> None:
        """`on_read` gets the work's result, or None if the disk failed."""
        self._waiting.append((work, on_read))
        if len(self._waiting) == 1:
            self._outbox.add(Offload(ARCHIVE_READ, work))

    def on_finished(self, event: Finished) -> None:
        if event.error is not None:
            logger.error("the archive could not be read", error=str(event.error))
        on_read = self._waiting.popleft()[1]
        if self._waiting:
            self._outbox.add(Offload(ARCHIVE_READ, self._waiting[0][0]))
        on_read(event.result)
