"""The answer to "where is my message?"."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Tracking:
    """Times are seconds since the epoch, by the master's clock; what does not apply is None.

    Neighbours that finish together share a record, so their times are right to a second or so.
    """

    id: str
    queue: str
    state: Literal["delayed", "ready", "leased", "done", "dead", "expired", "cancelled"]
    attempts: int
    error: str | None = None
    key: str | None = None
    holder: str | None = None
    nodes: Sequence[str] = ()
    progress: str | None = None
    waiting_for: Sequence[str] = field(default_factory=list, hash=False)
    enqueued_at: float
    ready_at: float | None = None
    expires_at: float | None = None
    leased_at: float | None = None
    leased_until: float | None = None
    finished_at: float | None = None
