"""An app's way to its cluster: clients that connect on first use, and queues made on first use."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

from blizzard import AsyncClient, AsyncQueue, Client, Queue, QueueSettings
from blizzard.tasks.watcher import Watcher

T = TypeVar("T")


class Link:
    def __init__(
        self, address: str | None, timeout: float | None, key_file: str | os.PathLike[str] | None
    ) -> None:
        self.address = address
        self.timeout = timeout
        self.key_file = key_file
        self.declared: dict[str, QueueSettings] = {}
        self._made: dict[object, Any] = {}

    @property
    def client(self) -> Client:
        return self._once(Client, lambda: Client(self.address, self.timeout, self.key_file))

    @property
    def async_client(self) -> AsyncClient:
        return self._once(AsyncClient, self._new_async_client)

    @property
    def watcher(self) -> Watcher:
        # A forked child has none of its parent's threads.
        return self._once((Watcher, os.getpid()), lambda: Watcher(self._new_async_client()))

    def settings_for(self, queue: str) -> QueueSettings:
        # Tasks share a queue, so the worker holds each to its own limit.
        return {"max_attempts": None, **self.declared.get(queue, {})}

    def queue(self, name: str) -> Queue:
        queue: Queue | None = self._made.get((Queue, name))
        if queue is None:
            queue = self.client.create_queue(name, if_exists="keep", **self.settings_for(name))
            self._made[Queue, name] = queue
        return queue

    async def async_queue(self, name: str) -> AsyncQueue:
        queue: AsyncQueue | None = self._made.get((AsyncQueue, name))
        if queue is None:
            settings = self.settings_for(name)
            queue = await self.async_client.create_queue(name, if_exists="keep", **settings)
            self._made[AsyncQueue, name] = queue
        return queue

    def forget_queue(self, name: str) -> None:
        """It was deleted, so its next use makes it again."""
        for kind in (Queue, AsyncQueue):
            self._made.pop((kind, name), None)

    def close(self) -> None:
        made, self._made = self._made, {}
        if (watcher := made.get((Watcher, os.getpid()))) is not None:
            watcher.close()
        # The asyncio client holds no messages, and closes by itself once it is dropped.
        if (client := made.get(Client)) is not None:
            client.close()

    def _new_async_client(self) -> AsyncClient:
        return AsyncClient(self.address, self.timeout, self.key_file)

    def _once(self, key: object, make: Callable[[], T]) -> T:
        """With no lock for a fork to inherit. If threads race, the spare is never started."""
        made: T = self._made.get(key) or self._made.setdefault(key, make())
        return made
