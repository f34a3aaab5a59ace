"""Waiting for any of some descriptors to become readable."""

import select
import selectors
from typing import Protocol


class Poller(Protocol):
    """The part of `select.epoll` that Blizzard uses."""

    def register(self, descriptor: int, events: int, /) -> object: ...

    def unregister(self, descriptor: int, /) -> object: ...

    def poll(self, timeout: float, limit: int, /) -> list[tuple[int, int]]: ...

    def fileno(self) -> int: ...

    def close(self) -> None: ...


class _Selector(selectors.DefaultSelector):
    def poll(self, timeout: float, _limit: int) -> list[tuple[int, int]]:
        return [(key.fd, events) for key, events in self.select(timeout)]


READABLE = selectors.EVENT_READ
"""The same number as `select.EPOLLIN`."""


def new_poller() -> Poller:
    # `selectors` would add a twentieth to the time of a lone enqueue.
    return select.epoll() if hasattr(select, "epoll") else _Selector()
