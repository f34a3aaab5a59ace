"""A client from its first call to its close, through forks and failures of its engine."""

import asyncio
import atexit
import logging
import os
import socket
import threading
import time
import weakref
from collections.abc import Callable
from typing import Protocol, TypeVar

from blizzard.actors.client.bridge.engine import Engine
from blizzard.actors.client.bridge.event_loop import LoopDriver
from blizzard.actors.client.core.actor import CLOSED, ClientActor
from blizzard.actors.client.core.calls import Abandoned, Call, Close, Insisted, Take, Wait, Write
from blizzard.actors.runtime.security.keys import Key
from blizzard.actors.runtime.system import call_in_forked_children
from blizzard.wire.errors import NotDone
from blizzard.wire.versions import SMALL_MESSAGES

C = TypeVar("C", bound=Call)

_EXIT_SECONDS_MAX = 1.5
_NEVER = float("inf")

# Not structlog, which would write to the program's standard output unless it were set up.
logger = logging.getLogger("blizzard")


class TakenAhead(Protocol):
    """Messages that a `consume` holds, and has not yet handed to the program."""

    def give_up(self) -> Write | None:
        """The write that returns them all at no cost, if there are any."""


class Connection:
    """Starts on first use, and again in a forked child, where it is a new client."""

    def __init__(self, masters: list[str], timeout: float, key: Key | None, is_async: bool) -> None:
        self._is_async = is_async
        self._masters = masters
        self._timeout = timeout
        self._key = key
        # Re-entrant, since the garbage collector can run a finaliser in the middle of a call.
        self._lock = threading.RLock()
        self._engine: Engine | None = None
        self._loops = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, LoopDriver]()
        self._closed = False
        self._close: Close | None = None
        self._prefetched: set[TakenAhead] = set()
        _every_connection.add(self)

    def submit(self, call: C, at_once: bool = False) -> C:
        """Unless it is wanted `at_once`, it may not start before the caller waits for it."""
        with self._lock:
            if self._closed:
                raise NotDone(CLOSED)
            engine = self._engine
            if engine is None or engine.is_stopped:
                engine = self._start()
            engine.submit(call)
        if at_once:
            engine.hurry()
        elif self._is_async:
            loop = asyncio.get_running_loop()
            driver = self._loops.get(loop) or self._loops.setdefault(loop, LoopDriver(engine))
            driver.step_soon(loop)
        return call

    def wait(
        self, call: Call, timeout: float = _NEVER, stop: Callable[[], bool] | None = None
    ) -> bool:
        """Returns whether the call has ended. One made before a fork never does, in the child."""
        if (engine := self._engine) is not None and call in engine.unfinished:
            engine.wait(call, time.monotonic() + timeout, stop)
        return call.done()

    def ack_later(self, lease: int, position: int) -> bool:
        """Returns False, having done nothing, if the ack must be a call of its own."""
        with self._lock:
            engine = self._engine
            if engine is None or self._closed or engine.is_stopped:
                return False
            if is_supported := engine.actor.supports(SMALL_MESSAGES):
                engine.ack_later(lease, position)
        return is_supported

    def flush_acks(self) -> Call | None:
        """Submit the acks that were left for later. Returns the last call, unless it ended."""
        engine = self._engine
        call = None if engine is None or engine.is_stopped else engine.flush_acks()
        return None if call is None or call.done() else call

    def attend_soon(self) -> None:
        """For a call that was submitted, and that no thread is about to wait for."""
        if (engine := self._engine) is not None:
            engine.attend_soon()

    def abandon(self, call: Take | Wait) -> None:
        with self._lock:
            if self._engine is not None and not self._closed:
                self._engine.post(Abandoned(call))
                self._engine.hurry()

    def insist(self, call: Write) -> Write:
        """Have a submitted settlement repeated, should it fail, while its lease may last."""
        with self._lock:
            if self._engine is not None and not self._closed:
                self._engine.post(Insisted(call))
        return call

    def begin_consuming(self, held: TakenAhead) -> None:
        """A generator's own clean-up may come after `close`, too late to spare an attempt."""
        self._prefetched.add(held)

    def end_consuming(self, held: TakenAhead) -> Write | None:
        with self._lock:
            self._prefetched.discard(held)
            release = held.give_up()
            return release and self.insist(self.submit(release, at_once=True))

    def close(self) -> Call | None:
        """Returns the call that ends once all is wound up, if there is anything to wind up."""
        with self._lock:
            engine, was_closed, self._closed = self._engine, self._closed, True
            if engine is not None and not engine.is_stopped and not was_closed:
                for held in self._prefetched.copy():
                    if release := held.give_up():
                        engine.submit(release)
                self._close = Close()
                self._close.add_done_callback(lambda _: engine.stop())
                engine.submit(self._close)
                engine.hurry()
            return self._close

    def _start(self) -> Engine:
        name = f"{socket.gethostname()[:200]}:{os.getpid()}"
        actor = ClientActor(self._masters, name, self._timeout, time.time() - time.monotonic())
        self._loops.clear()
        self._engine = Engine(actor, self._key, self._lock, _log_lost_acks)
        return self._engine

    def _leave_to_parent(self) -> None:
        # Closing the inherited selector would unregister the parent's sockets, so it is only kept.
        if self._engine is not None:
            _inherited.append(self._engine)
            self._engine.is_stopped = True
            self._engine.network.disown_connections()
        self._lock, self._engine, self._close = threading.RLock(), None, None
        # They are still the parent's, so the write that would return them is dropped.
        for held in self._prefetched.copy():
            held.give_up()


def _log_lost_acks(call: Call) -> None:
    if (error := call.exception()) is not None:
        logger.warning("some acks failed, and their messages may be delivered again: %s", error)
    elif lost := sum(count for _, _, count in call.result()):
        logger.warning("%d acks came after the lease was lost; the messages may come again", lost)


_every_connection: weakref.WeakSet[Connection] = weakref.WeakSet()
_inherited: list[Engine] = []


def _after_fork() -> None:
    for connection in _every_connection:
        connection._leave_to_parent()


@atexit.register
def _close_at_exit() -> None:
    """Otherwise the master would take the process for dead, and blame the messages it held."""
    until = time.monotonic() + _EXIT_SECONDS_MAX
    for connection, call in [(each, each.close()) for each in list(_every_connection)]:
        if call is not None:
            connection.wait(call, until - time.monotonic())


call_in_forked_children(_after_fork)
