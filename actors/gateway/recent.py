"""The master's recent answers about queues or topics, so that a send need not ask each time."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from blizzard.actors.client.api.operations import Operations
from blizzard.actors.client.core.calls import Ask

T = TypeVar("T")

# How long a change of attributes through another gateway can go unnoticed.
_FRESH_SECONDS = 1.0


@dataclass(slots=True)
class _Lookup(Generic[T]):
    call: Ask
    fresh_until: float
    description: T | None = None


class Recent(Generic[T]):
    def __init__(
        self, operations: Operations, ask: Callable[[str], Ask], describe: Callable[[Any], T]
    ) -> None:
        self._operations = operations
        self._ask = ask
        self._describe = describe
        self._lookups: dict[str, _Lookup[T]] = {}
        """The oldest first."""

    async def fresh(self, name: str) -> T:
        return self._describe(await self._operations.awaited(self._ask(name)))

    async def cached(self, name: str) -> T:
        """A description up to `_FRESH_SECONDS` old. Concurrent callers share one request."""
        lookups, now = self._lookups, time.monotonic()
        while lookups and lookups[oldest := next(iter(lookups))].fresh_until <= now:
            del lookups[oldest]
        lookup = lookups.get(name)
        if lookup is None or (lookup.call.done() and lookup.call.exception()):
            lookups.pop(name, None)
            lookup = lookups[name] = _Lookup(self._ask(name), now + _FRESH_SECONDS)
        if lookup.description is None:
            report = await self._operations.awaited(lookup.call)
            lookup.description = lookup.description or self._describe(report)
        return lookup.description

    def forget(self, name: str) -> None:
        self._lookups.pop(name, None)
