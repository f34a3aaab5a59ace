"""Logs each change that is made through the gateway: who asked for it, and how it ended."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

import structlog

_TEXT_LENGTH_MAX = 300

T = TypeVar("T")

logger = structlog.get_logger()

_under_way: set[asyncio.Task[Any]] = set()
_outcome: ContextVar[dict[str, object]] = ContextVar("outcome")


class Author(NamedTuple):
    key: str | None = None
    """The id of the access key. None if the gateway has none, and so has checked none."""
    address: str = ""


async def logged(
    action: str, author: Author, about: Mapping[str, str], perform: Callable[[], Awaitable[T]]
) -> T:
    # Hanging up must neither stop a purge halfway nor keep its outcome from the log.
    return await asyncio.shield(_started(_run(action, author, about, perform)))


def note_outcome(**fields: object) -> None:
    """Adds to the last line of the action under way, if there is one."""
    _outcome.get({}).update(fields)


def _started(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Apart from its awaiter, whose frame would make a cycle with the task's error."""
    task = asyncio.create_task(work)
    _under_way.add(task)
    task.add_done_callback(_under_way.discard)
    task.add_done_callback(lambda task: task.cancelled() or task.exception())
    return task


async def _run(
    action: str, author: Author, about: Mapping[str, str], perform: Callable[[], Awaitable[T]]
) -> T:
    shown = {name: _cut(text) for name, text in about.items() if text}
    log = logger.bind(action=action, key=author.key, address=author.address, **shown)
    # Before it is done, since the gateway may not live to see the end.
    log.info("action asked for")
    outcome: dict[str, object] = {}
    _outcome.set(outcome)
    try:
        result = await perform()
    except Exception as error:
        log.warning("action failed", error=_cut(f"{type(error).__name__}: {error}"), **outcome)
        raise
    log.info("action ended", **outcome)
    return result


def _cut(text: str) -> str:
    return text[:_TEXT_LENGTH_MAX]
