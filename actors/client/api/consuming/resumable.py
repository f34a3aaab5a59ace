"""An asynchronous generator that outlives the cancellation of a step."""

from asyncio import CancelledError
from collections.abc import AsyncGenerator, Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Resumable(AsyncGenerator[T, None]):
    """Cancelling a step ends a plain generator for good, so the next step begins another."""

    def __init__(self, begin: Callable[[], AsyncGenerator[T, None]]) -> None:
        self._begin = begin
        self._steps = begin()

    async def __anext__(self) -> T:
        try:
            return await anext(self._steps)
        except CancelledError:
            self._steps = self._begin()
            raise

    async def asend(self, value: None) -> T:
        return await anext(self)

    async def athrow(self, *error: Any) -> T:  # type: ignore[override,unused-ignore]
        return await self._steps.athrow(*error)

    async def aclose(self) -> None:
        await self._steps.aclose()
