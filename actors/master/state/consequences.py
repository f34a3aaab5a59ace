"""What follows from a record, for the parts of the master that keep nothing on disk."""

from msgspec import Struct


class Consequences(Struct):
    offers: list[tuple[int, int, int, str]]
    """A queue, with a range of positions (start, end) or a key that may now be deliverable."""
    alarms: list[tuple[int, int, int, int]]
    """A queue, a time, and the position and count of the messages to look at then."""
    deletes: list[tuple[int, tuple[str, ...]]]
    """A batch, and the nodes whose copies of it are no longer needed."""
    removals: list[tuple[int, int, int]]
    """A queue, and the position and count of messages that have left it."""
    eased: list[tuple[int, int, str]]
    """A ranked queue, and the priority and tenant of a message that has left it or come back."""
    result_bytes: int = 0
    """What results have added to the history of the queues in `removals`."""
