"""What the decoder needs of every source."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar

# What to do about lost changes, when the source is the table's own stream and when it is not.
MEND = "to mend a table, run this command with --verify --mend"
MEND_FROM_TABLE = "to mend a table, run --verify --mend with a config whose streamType is dynamodb"


class SourceMessage(Protocol):
    """One message from a source. It holds a record, or a Lambda event of several."""

    @property
    def id(self) -> str: ...

    @property
    def body(self) -> bytes: ...


class Reject(NamedTuple):
    """A record that cannot be decoded, or a whole message if its records cannot be told apart."""

    body: bytes
    reason: str


M = TypeVar("M", bound=SourceMessage)


class Source(Protocol[M]):
    """A stream of messages. What was read and never committed is read again by the next run."""

    name: str

    def read(self, wait: float) -> Sequence[M]:
        """The next messages in order, or none. Each is finished before the next read."""

    def finish(self, message: M, rejects: Sequence[Reject]) -> None:
        """Note that the sink has been given all of this message but `rejects`."""

    def commit(self) -> None:
        """Set the rejects aside and move past the finished messages, whose rows are durable."""

    def is_drained(self) -> bool:
        """Whether the stream holds nothing more for now."""

    def lag(self) -> dict[str, float]:
        """How far behind the reader is, as fields for the log."""

    def close(self) -> None: ...
