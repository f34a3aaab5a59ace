"""An application's tasks, and the cluster that runs them."""

import functools
import inspect
import os
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import Executor
from typing import Any, ParamSpec, Protocol, Self, TypeVar, Unpack, overload

from blizzard import Client, InvalidArgument, QueueSettings
from blizzard.actors.client.api.schedules import as_schedule
from blizzard.actors.client.api.values.arguments import as_label
from blizzard.tasks import periodic
from blizzard.tasks.call import Call, Results
from blizzard.tasks.definition import Definition, Period, default_name
from blizzard.tasks.executor import TaskExecutor
from blizzard.tasks.link import Link
from blizzard.tasks.policy import Errors, as_policy
from blizzard.tasks.task import AsyncTask, Task
from blizzard.wire.ids import message_id, parse_message_id
from blizzard.wire.settings import Settings, check_queue_name

P = ParamSpec("P")
R = TypeVar("R")


class _Decorator(Protocol):
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, function: Callable[P, Coroutine[Any, Any, R]], /
    ) -> AsyncTask[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Task[P, R]: ...


class App:
    """A set of tasks. It takes `Client`'s arguments, and connects on first use."""

    def __init__(
        self,
        address: str | None = None,
        timeout: float | None = 30,
        key_file: str | os.PathLike[str] | None = None,
    ) -> None:
        self._definitions: dict[str, Definition] = {}
        self._link = Link(address, timeout, key_file)
        self._results = Results(self._link, self._find)

    @overload
    def task(  # type: ignore[overload-overlap]
        self, function: Callable[P, Coroutine[Any, Any, R]], /
    ) -> AsyncTask[P, R]: ...
    @overload
    def task(self, function: Callable[P, R], /) -> Task[P, R]: ...
    @overload
    def task(
        self,
        /,
        *,
        queue: str = "default",
        name: str | None = None,
        max_attempts: int | None = 3,
        backoff: tuple[float, float] = (1, 300),
        retry_on: Errors = BaseException,
        timeout: float | None = None,
        cron: str | None = None,
        every: float | None = None,
        timezone: str = "UTC",
    ) -> _Decorator: ...
    def task(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        queue: str = "default",
        name: str | None = None,
        max_attempts: int | None = 3,
        backoff: tuple[float, float] = (1, 300),
        retry_on: Errors = BaseException,
        timeout: float | None = None,
        cron: str | None = None,
        every: float | None = None,
        timezone: str = "UTC",
    ) -> Any:
        """Register a function, as `@app.task` or `@app.task(...)`.

        A call that raises one of `retry_on`, outlasts `timeout` or kills its process is tried
        again after `backoff`, up to `max_attempts` in all. With `cron` or `every` it is periodic.
        """
        check_queue_name(queue)
        policy = as_policy(max_attempts, backoff, timeout, retry_on)
        period = None
        if cron is not None or every is not None:
            as_schedule("any", queue, b"", cron, every, timezone, False, 1)
            period = Period(cron, every, timezone)

        def register(function: Callable[..., Any]) -> Any:
            _check_function(function)
            chosen = as_label("a task's name", default_name(function) if name is None else name)
            return self._register(Definition(chosen, function, queue, policy, period))

        return register if function is None else register(function)

    def queue(self, name: str, **settings: Unpack[QueueSettings]) -> None:
        """Declare a queue's settings. It is made with them, and a starting worker applies them."""
        Settings().changed(settings)
        self._link.declared[check_queue_name(name)] = settings

    def call(self, id: str) -> Call[Any]:
        """The call that has this id, whichever process submitted it."""
        return Call(message_id(*parse_message_id(id)), self._results, None)

    def gather(self, calls: Iterable[Call[R]], timeout: float | None = None) -> list[R]:
        """The calls' results in order, fetched in batches. Raises as `result` does."""
        return self._results.gather(list(calls), timeout)

    def executor(self) -> Executor:
        """A `concurrent.futures.Executor` whose `submit` and `map` take this app's tasks."""
        return TaskExecutor(self._link)

    @property
    def client(self) -> Client:
        """The client that the app uses."""
        return self._link.client

    def close(self) -> None:
        """Disconnect. The next use connects again, and reads the environment again."""
        self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _find(self, name: str) -> Definition | None:
        """Every look-up by name comes here, and a worker runs nothing else."""
        return self._definitions.get(name)

    def _register(self, definition: Definition) -> Task[..., Any] | AsyncTask[..., Any]:
        name, function = definition.name, definition.function
        earlier = self._definitions.get(name, definition).function
        if earlier != function and not _is_reloaded(earlier, function):
            raise InvalidArgument(f"two tasks are named {name!r}; give one a name= of its own")
        if definition.period is not None:
            periodic.check(definition)
        self._definitions[name] = definition
        kind = AsyncTask if definition.is_async else Task
        task: Task[..., Any] | AsyncTask[..., Any]
        task = kind(self._results, definition, definition.queue, {})
        functools.update_wrapper(task, function, updated=())
        return task


def _check_function(function: object) -> None:
    if not inspect.isroutine(function):
        raise InvalidArgument(
            f"a task is a function, not {function!r:.80}; options go by name, as in "
            '@app.task(queue="mail")'
        )
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidArgument(f"{function.__name__} is a generator; have it return a list")


def _is_reloaded(*functions: Callable[..., object]) -> bool:
    """The same name with new code. Closures and bound methods share theirs, and yet differ."""
    places = {(each.__module__, each.__qualname__) for each in functions}
    old, new = (getattr(inspect.unwrap(each), "__code__", None) for each in functions)
    return len(places) == 1 and old is not new and functions[0].__name__ != "<lambda>"
