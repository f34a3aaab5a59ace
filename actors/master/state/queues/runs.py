"""A run: the row that the master keeps for some waiting or held messages."""

from msgspec.structs import astuple, replace

from blizzard.wire.values import NUMBER_MAX, Place, Published, Value

WAITING_MS = NUMBER_MAX
"""The `due_ms` of a message that waits for others. It is delayed, and no alarm ends that."""


class Run(Value, frozen=True):
    """Messages that are neighbours in the queue and in their batch, and alike in all else."""

    batch: int
    offset: int
    count: int
    enqueued_ms: int
    attempts: int = 0
    lease: int = 0
    key: str = ""
    due_ms: int = 0
    """When its lease ends if it is leased, and otherwise when its delay ends. 0 means no time."""
    expires_ms: int = 0
    alone: bool = False
    """Handed out one at a time, since a holder died or hung with these messages."""
    error: str = ""
    origin: Place | None = None
    """The id of its first message, if that was first committed somewhere else."""
    first_leased_ms: int = 0
    last_lease: int = 0
    """The lease that it came back from, while it waits."""
    moved_ms: int = 0
    """When it joined this queue, if it came from another."""
    dead_from: int = 0
    """The queue that gave up on it, if it is a dead letter."""
    ready_ms: int = 0
    """When its delay ended or it came back, if either has happened in this queue."""
    priority: int = 0
    tenant: str = ""
    published: Published | None = None

    @property
    def joined_ms(self) -> int:
        return self.moved_ms or self.enqueued_ms

    @property
    def is_ready(self) -> bool:
        return not (self.lease or self.due_ms)

    def after(self, skipped: int) -> "Run":
        origin = self.origin and (self.origin[0], self.origin[1] + skipped)
        rest = replace(
            self, offset=self.offset + skipped, count=self.count - skipped, origin=origin
        )
        if (published := self.published) is None:
            return rest
        return replace(rest, published=replace(published, position=published.position + skipped))

    def has_expired(self, now_ms: int) -> bool:
        return 0 < self.expires_ms <= now_ms

    def is_free(self, now_ms: int) -> bool:
        return not self.lease and not self.due_ms and not self.has_expired(now_ms)

    def is_overdue(self, now_ms: int) -> bool:
        """A held message does not expire: its holder may be about to finish it."""
        return 0 < self.due_ms <= now_ms or (not self.lease and self.has_expired(now_ms))


_RUN_DEFAULTS = Run.__struct_defaults__


def shortened(run: Run) -> object:
    """Most waiting runs have only defaults after their required fields, and need not store them."""
    fields, required = astuple(run), -len(_RUN_DEFAULTS)
    return fields[:required] if fields[required:] == _RUN_DEFAULTS else run
