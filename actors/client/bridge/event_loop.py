"""Taking a client's turns on the event loop of the tasks that use it."""

import asyncio
import os
import time
import weakref
from collections.abc import Callable

from blizzard.actors.client.bridge.engine import Engine

# If the loop is kept from coming back for longer, the background thread takes over.
_ATTENDED_SECONDS = 0.25


class LoopDriver:
    """For one loop and one engine. It does not refer to the loop, which can then be collected."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._is_scheduled = False
        self._timer_due = float("inf")
        self._watch: tuple[int, Callable[[], object]] | None = None
        """The descriptor that the loop watches, and what closes it."""

    def step_soon(self, loop: asyncio.AbstractEventLoop) -> None:
        """After the other tasks that are ready, so that their calls share one turn."""
        if not self._is_scheduled:
            self._is_scheduled = True
            loop.call_soon(self._on_scheduled)

    def _on_scheduled(self) -> None:
        self._is_scheduled = False
        if self._watch is not None or self._start_watching():
            self._step()
        else:
            self._engine.hurry()

    def _step(self) -> None:
        engine, loop = self._engine, asyncio.get_running_loop()
        if engine.step(_ATTENDED_SECONDS):
            self.step_soon(loop)
        if engine.is_stopped:
            self._stop_watching()
            return
        now = time.monotonic()
        due = max(now + 0.001, min(engine.tick_due, now + _ATTENDED_SECONDS))
        if due < self._timer_due:
            self._timer_due = due
            loop.call_later(due - now, self._on_timer, due)

    def _on_timer(self, due: float) -> None:
        if due == self._timer_due:
            self._timer_due = float("inf")
            if self._engine.unfinished and self._watch is not None:
                self._step()
            else:
                self._stop_watching()

    def _start_watching(self) -> bool:
        """Returns False where the loop or the system cannot watch the engine's sockets."""
        try:
            # A descriptor of its own, since another thread closes the engine's.
            descriptor = os.dup(self._engine.network.fileno())
        except (AttributeError, OSError, ValueError):
            return False
        close = weakref.finalize(self, os.close, descriptor)
        try:
            asyncio.get_running_loop().add_reader(descriptor, self._step)
        except NotImplementedError:
            close()
            return False
        self._watch = descriptor, close
        return True

    def _stop_watching(self) -> None:
        if self._watch is not None:
            (descriptor, close), self._watch = self._watch, None
            asyncio.get_running_loop().remove_reader(descriptor)
            close()
