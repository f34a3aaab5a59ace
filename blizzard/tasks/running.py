"""What a task can learn about the call that it is running."""

import uuid
from collections.abc import Callable
from contextvars import ContextVar

from msgspec import Struct


class Running(Struct, gc=False):
    """A call in progress. `id` is the same in every attempt, and `attempts` is 1 in the first."""

    id: str
    task: str
    attempts: int
    headers: dict[str, str | bytes]
    _number: int = 0
    _send_progress: Callable[[int, str], None] | None = None

    def report(self, progress: object) -> None:
        """Show `str(progress)` as the call's `track().progress`. It returns at once."""
        if self._send_progress is not None:
            self._send_progress(self._number, str(progress))


running: ContextVar[Running] = ContextVar("blizzard.tasks.running")


def current() -> Running:
    """The call that this task is running. Outside a worker it is a stand-in, with a new id."""
    return running.get(None) or Running(f"local-{uuid.uuid4().hex}", "", 1, {})
