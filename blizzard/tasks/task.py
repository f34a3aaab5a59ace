"""A registered function, and the ways to submit calls of it."""

from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

from blizzard import InvalidArgument, Item, MessageTooLarge, QueueNotFound
from blizzard.actors.client.api.values.item import Headers
from blizzard.tasks.call import Call, Results
from blizzard.tasks.definition import Definition
from blizzard.tasks.signatures import Map, Submit
from blizzard.wire import limits
from blizzard.wire.settings import check_queue_name

P = ParamSpec("P")
R = TypeVar("R")


class Submitter(Generic[P, R]):
    """Submits calls of one task, with some options."""

    def __init__(
        self, results: Results, definition: Definition, queue: str, options: Mapping[str, Any]
    ) -> None:
        self.name = definition.name
        self.queue = queue
        self._results = results
        self._link = results.link
        self._definition = definition
        self._options = options

    def options(
        self,
        *,
        delay: float | None = None,
        priority: int | None = None,
        tenant: str | None = None,
        key: str | None = None,
        dedup_id: str | None = None,
        ttl: float | None = None,
        headers: Headers | None = None,
        queue: str | None = None,
    ) -> "Submitter[P, R]":
        """The same task with these options, which mean what they do for `Item`."""
        given = {"delay": delay, "priority": priority, "tenant": tenant, "key": key}
        given |= {"dedup_id": dedup_id, "ttl": ttl}
        chosen: dict[str, Any] = {**given, "headers": headers}
        chosen = {**self._options, **{name: it for name, it in chosen.items() if it is not None}}
        Item(b"", **chosen)  # A bad option is refused here, where it was written.
        queue = self.queue if queue is None else check_queue_name(queue)
        return Submitter(self._results, self._definition, queue, chosen)

    if TYPE_CHECKING:
        submit: Submit[P, Callable[P, object], Call[R]]
        asubmit: Submit[P, Callable[P, object], Coroutine[Any, Any, Call[R]]]
        map: Map[Callable[P, object], list[Call[R]]]

    def _submit(self, /, *args: Any, **kwargs: Any) -> Call[R]:
        """Have a worker run the task. Returns once the call is durable."""
        message = self._message(args, kwargs)
        try:
            id = self._link.queue(self.queue).enqueue(message)
        except QueueNotFound:
            self._link.forget_queue(self.queue)
            id = self._link.queue(self.queue).enqueue(message)
        return Call(id, self._results, self._definition)

    async def _asubmit(self, /, *args: Any, **kwargs: Any) -> Call[R]:
        """Like `submit`, for asyncio. Calls that overlap share their syncs."""
        message = self._message(args, kwargs)
        try:
            id = await (await self._link.async_queue(self.queue)).enqueue(message)
        except QueueNotFound:
            self._link.forget_queue(self.queue)
            id = await (await self._link.async_queue(self.queue)).enqueue(message)
        return Call(id, self._results, self._definition)

    def _map(self, /, *iterables: Iterable[Any]) -> list[Call[R]]:
        """Submit a call for each item, as the built-in `map` would make them, in batches.

        Nothing is sent unless every call's arguments can be.
        """
        if not iterables:
            raise InvalidArgument("map takes an iterable for each argument, and was given none")
        if "dedup_id" in self._options:
            raise InvalidArgument("with one dedup_id, map would make only one call; use submit")
        messages = [self._message(args, {}) for args in zip(*iterables, strict=False)]
        try:
            ids = self._link.queue(self.queue).enqueue_many(messages)
        except QueueNotFound:
            self._link.forget_queue(self.queue)
            ids = self._link.queue(self.queue).enqueue_many(messages)
        return [Call(id, self._results, self._definition) for id in ids]

    if not TYPE_CHECKING:
        submit, asubmit, map = _submit, _asubmit, _map

    def _message(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bytes | Item:
        body, after = self._definition.conversion.request(args, kwargs)
        if len(body) > limits.MESSAGE_BYTES_MAX:
            raise MessageTooLarge(
                f"the arguments of {self.name} are {len(body)} bytes as JSON but the limit is "
                "16 MiB; store the data elsewhere and pass a reference to it"
            )
        if len(after) > limits.IDS_MAX:
            raise InvalidArgument(
                f"a call of {self.name} cannot wait for {len(after)} others, as the limit is "
                f"{limits.IDS_MAX}; combine them in groups, and then combine the groups"
            )
        return Item(body, **self._options, after=after) if after or self._options else body

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


class Task(Submitter[P, R]):
    """What `@app.task` makes of a function. Calling it still just runs the function."""

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self._definition.function(*args, **kwargs)
        return result


class AsyncTask(Submitter[P, R]):
    """What `@app.task` makes of an `async def`."""

    async def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = await self._definition.function(*args, **kwargs)
        return result
