"""Reads from the cluster with short timeouts, for the dashboard, metrics and health checks."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from blizzard.wire.errors import BlizzardError, NotAllowed, Unreachable

T = TypeVar("T")

TIMEOUT_SECONDS = 2


class Watch:
    """The cluster's status. Concurrent callers share one request to the master."""

    def __init__(self, read: Callable[[], Coroutine[Any, Any, dict[str, Any]]]) -> None:
        self._read = read
        self._asking: asyncio.Task[dict[str, Any]] | None = None

    async def status(self) -> dict[str, Any] | None:
        """None if the master does not answer soon. Raises `NotAllowed` if it refuses."""
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(self._read())
            # Its callers may all have given up, and asyncio would log an error that nobody read.
            self._asking.add_done_callback(lambda task: task.cancelled() or task.exception())
        asking = self._asking
        await asyncio.wait([asking], timeout=TIMEOUT_SECONDS)
        try:
            return asking.result() if asking.done() else None
        except NotAllowed as error:
            raise NotAllowed(f"{error}; give the gateway an administrator's --key-file") from None
        except BlizzardError:
            return None


async def with_timeout(read: Awaitable[T]) -> T:
    """Await `read`, or raise `Unreachable`. Only for calls that are safe to abandon."""
    try:
        # Longer than for the status, since a fetch may have to try several nodes.
        return await asyncio.wait_for(read, 4 * TIMEOUT_SECONDS)
    except TimeoutError:
        raise Unreachable("the cluster did not answer; check its master and nodes") from None
