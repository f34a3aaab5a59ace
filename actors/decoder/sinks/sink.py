"""What the decoder needs of every sink."""

from collections.abc import Sequence
from typing import Protocol

from blizzard.wire.dynamodb.changes import Change


class Sink(Protocol):
    """Takes changes in order. After a crash it may be given some of them a second time."""

    def add(self, changes: Sequence[Change]) -> None:
        """Take all of one message's changes, or raise `MalformedRecord` and take none."""

    def flush(self) -> None:
        """Return once everything added is durable."""

    def close(self) -> None: ...
