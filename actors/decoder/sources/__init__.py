"""Where a decoder's records come from."""

from collections.abc import Sequence
from typing import Protocol


class Delivery(Protocol):
    """One message from a source. It holds a record, or a Lambda event of several."""

    @property
    def id(self) -> str: ...

    @property
    def body(self) -> bytes: ...


class Source(Protocol):
    """A stream of messages. What was read and never confirmed is read again by the next run."""

    name: str

    def read(self) -> Sequence[Delivery]:
        """Return the next messages in order, or none after a short wait."""

    def confirm(self, count: int) -> None:
        """Finish with the oldest `count` unconfirmed messages, whose rows are now durable."""

    def is_drained(self) -> bool:
        """Whether the stream is known to hold nothing more for now."""

    def close(self) -> None: ...
