"""A submitted call, and the waiting for its result."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, Generic, TypeVar, cast

import msgspec

from blizzard import BlizzardError, InvalidArgument, MessageFailed, Tracking
from blizzard.actors.client.api.handles import operations_of
from blizzard.actors.client.api.results import Ending, Waiting
from blizzard.actors.client.api.values.arguments import as_seconds
from blizzard.tasks import formats
from blizzard.tasks.conversion import Pending
from blizzard.tasks.definition import Definition
from blizzard.tasks.failures import failure_of
from blizzard.tasks.link import Link
from blizzard.tasks.watcher import Watch
from blizzard.wire.errors import copy_of

R = TypeVar("R", covariant=True)

# Each wait is finite, so that a master that has gone is noticed.
_WAIT_SECONDS = 20.0
# How long past the caller's timeout an answer is waited for.
_OVERTIME_SECONDS = 2.0
_IDS_A_REQUEST_MIN = 100
_IDS_A_REQUEST_MAX = 2000
_PAUSE_SECONDS_AN_ID = 10e-6


class Call(Pending, Generic[R]):
    """One run of a task, somewhere in the cluster. Await it, or ask for its `result`."""

    __slots__ = ("_definition", "_results")

    def __init__(self, id: str, results: "Results", definition: Definition | None) -> None:
        self.id = id
        self._results = results
        self._definition = definition

    def result(self, timeout: float | None = None) -> R:
        """What the task returned. Raises `TaskFailed`, or `TimeoutError` after `timeout`."""
        return self._results.gather([self], timeout)[0]

    def track(self) -> Tracking:
        """Where the call is, with its attempts, last error and progress."""
        return self._results.link.client.track(self.id)

    def cancel(self) -> bool:
        """Withdraw the call. Returns False if a worker has it, or it has ended."""
        return self._results.link.client.cancel(self.id)

    def as_argument(self) -> R:
        """The call itself, typed as its result, for where a type checker refuses a `Call`."""
        return cast(R, self)

    def __await__(self) -> Generator[Any, None, R]:
        future: Future[R] = Future()
        self._results.link.watcher.watch([Watch(self.id, future, self._value)])
        return asyncio.wrap_future(future).__await__()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Call) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<Call {self.id}{f' of {self._definition.name}' if self._definition else ''}>"

    def _value(self, ending: bytes | BlizzardError) -> R:
        if isinstance(ending, MessageFailed):
            raise failure_of(ending, self._results.link.client)
        if isinstance(ending, BlizzardError):
            raise copy_of(ending)
        result = formats.read_result(ending)
        definition = self._definition or self._results.find(result.task)
        # With a dedup_id, the call may be an earlier one of another task.
        if definition is None or definition.name != result.task:
            return cast(R, msgspec.json.decode(result.value))
        return cast(R, definition.conversion.value(result))


class Results:
    """What the calls of one app share."""

    def __init__(self, link: Link, find: Callable[[str], Definition | None]) -> None:
        self.link = link
        self.find = find

    def gather(self, calls: Sequence[Call[R]], timeout: float | None) -> list[R]:
        seconds = float("inf") if timeout is None else as_seconds("timeout", timeout)
        until = time.monotonic() + seconds
        if strangers := [each for each in calls if not isinstance(each, Call)]:
            raise InvalidArgument(f"gather takes calls from submit, not {strangers[0]!r:.80}")
        by_id = {call.id: call for call in calls}
        values = {id: by_id[id]._value(ending) for id, ending in self._endings(by_id, until)}
        if len(values) < len(by_id):
            first = next(call for call in calls if call.id not in values)
            raise TimeoutError(
                f"{first!r} has not ended after {seconds:g} s, and goes on; its `track()` says "
                "where it is, and one that stays ready has no worker"
            )
        return [values[call.id] for call in calls]

    def _endings(
        self, ids: Iterable[str], until: float
    ) -> Iterator[tuple[str, bytes | BlizzardError]]:
        """How each call ended, about in order, for as many as have by that time."""
        left, count = deque(ids), _IDS_A_REQUEST_MAX
        while asked := [left.popleft() for _ in range(min(count, len(left)))]:
            wait = max(0.0, min(_WAIT_SECONDS, until - time.monotonic()))
            ended = self._ask(asked, wait, max(until, time.monotonic()) + _OVERTIME_SECONDS)
            if not ended and wait < _WAIT_SECONDS:
                return
            yield from ended.items()
            left.extendleft(id for id in reversed(asked) if id not in ended)
            # Once it has caught up with the workers, the master is spared looking at them all
            # for each one that ends.
            count = max(_IDS_A_REQUEST_MIN, min(2 * len(ended), _IDS_A_REQUEST_MAX))
            if len(ended) < len(asked):
                time.sleep(min(wait, min(len(left), _IDS_A_REQUEST_MAX) * _PAUSE_SECONDS_AN_ID))

    def _ask(self, ids: list[str], wait: float, give_up_at: float) -> dict[str, Ending]:
        """`Client.results`, but in an outage that would overrun by the client's whole timeout."""
        connection, waiting = operations_of(self.link.client).connection, Waiting(ids, wait)
        try:
            connection.wait(connection.submit(waiting.call), give_up_at - time.monotonic())
            return waiting.results() if waiting.call.done() else {}
        finally:
            if not waiting.call.done():
                connection.abandon(waiting.call)
