"""The one thread that owns a client's sockets and logic. Programs hand it whole calls."""

import asyncio
import atexit
import os
import socket
import threading
import time
import weakref
from contextlib import closing
from typing import Protocol, TypeVar

from blizzard.actors.client.bridge.waiting import block_until_done
from blizzard.actors.client.core.actor import CLOSED, ClientActor
from blizzard.actors.client.core.calls import Abandoned, Call, Called, Close, Insisted, Take, Write
from blizzard.actors.runtime.security.keys import Key
from blizzard.actors.runtime.shell import Shell
from blizzard.wire.errors import NotDone, OutcomeUnknown

C = TypeVar("C", bound=Call)

_EXIT_SECONDS_MAX = 1.5


class TakenAhead(Protocol):
    """Messages that a `consume` holds, and has not yet handed to the program."""

    def give_up(self) -> Write | None:
        """The write that returns them all at no cost, if there are any."""


class ClientThread:
    """Starts on first use, and again in a forked child, where it is a new client."""

    def __init__(self, masters: list[str], timeout: float, key: Key | None, is_async: bool) -> None:
        self._is_async = is_async
        self._masters = masters
        self._timeout = timeout
        self._key = key
        # Re-entrant, since the garbage collector can run a finaliser in the middle of a call.
        self._lock = threading.RLock()
        self._thread_id = 0
        self._shell: Shell | None = None
        self._closed = False
        self._close: Close | None = None
        self._unfinished: set[Call] = set()
        self._prefetched: set[TakenAhead] = set()
        _every_thread.add(self)

    def submit(self, call: C, at_once: bool = False) -> C:
        with self._lock:
            if self._closed:
                raise NotDone(CLOSED)
            shell = self._shell or self._start()
            self._watch(call)
            shell.post(Called(call), wake=at_once or not self._is_async)
        if self._is_async and not at_once:
            # Wake the I/O thread after the other ready tasks, so that their calls share one turn.
            # Waking it for each call would spend the time passing the GIL to and fro.
            asyncio.get_running_loop().call_soon(self._wake)
        return call

    def wait(self, call: Call, timeout: float = -1) -> bool:
        """Returns whether the call has ended."""
        # The garbage collector may run a program's clean-up on the I/O thread.
        if threading.get_ident() == self._thread_id and not call.done():
            raise OutcomeUnknown(
                "the call was made, but by a finaliser on the client's I/O thread, "
                "which cannot wait for the answer"
            )
        return block_until_done(call, timeout)

    def abandon(self, call: Take) -> None:
        with self._lock:
            if self._shell is not None and not self._closed:
                self._shell.post(Abandoned(call))

    def insist(self, call: Write) -> Write:
        """Have the actor retry a submitted settlement until it succeeds or its lease is lost."""
        with self._lock:
            if self._shell is not None and not self._closed:
                self._shell.post(Insisted(call))
        return call

    def begin_consuming(self, held: TakenAhead) -> None:
        """Lets `close` return prefetched messages: the generator's clean-up may run too late."""
        self._prefetched.add(held)

    def end_consuming(self, held: TakenAhead) -> Write | None:
        with self._lock:
            self._prefetched.discard(held)
            release = held.give_up()
            return release and self.insist(self.submit(release, at_once=True))

    def close(self) -> Call | None:
        """Returns the call to wait for, or None if the thread is not running."""
        with self._lock:
            shell, was_closed, self._closed = self._shell, self._closed, True
            if shell is not None and not was_closed:
                for held in self._prefetched.copy():
                    if release := held.give_up():
                        shell.post(Called(release))
                call = Close()
                call.add_done_callback(lambda _: shell.stop())
                self._watch(call)
                shell.post(Called(call))
                self._close = call
            return self._close

    def _wake(self) -> None:
        with self._lock:
            if self._shell is not None and not self._closed:
                self._shell.wake()

    def _watch(self, call: Call) -> None:
        self._unfinished.add(call)
        call.add_done_callback(self._unfinished.discard)

    def _start(self) -> Shell:
        name = f"{socket.gethostname()[:200]}:{os.getpid()}"
        actor = ClientActor(self._masters, name, self._timeout, time.time() - time.monotonic())
        shell = self._shell = Shell()
        try:
            shell.network.dial_with(self._key)
            threading.Thread(None, self._run, "blizzard", (shell, actor), daemon=True).start()
        except Exception:
            # With no thread to run the shell, calls posted to it would wait for ever.
            self._shell = None
            shell.close()
            raise
        return shell

    def _run(self, shell: Shell, actor: ClientActor) -> None:
        self._thread_id = threading.get_ident()
        with closing(shell):
            try:
                shell.run(actor)
            except Exception as cause:
                # Nobody may be left waiting for ever. The next call starts a new thread.
                with self._lock:
                    self._shell, stranded = None, list(self._unfinished)
                    self._unfinished.clear()
                    self._thread_id = 0
                for call in stranded:
                    if not call.done():
                        error = OutcomeUnknown(f"the client's I/O thread failed: {cause!r}")
                        error.__cause__ = cause
                        call.finish(None, error)

    def _leave_to_parent(self) -> None:
        # Closing the inherited loop would unregister the parent's sockets, so it is only kept.
        if self._shell is not None:
            _inherited.append(self._shell)
            self._shell.network.disown_connections()
        self._lock, self._shell, self._unfinished = threading.RLock(), None, set()
        self._close, self._thread_id = None, 0
        # Prefetched messages are still the parent's, so forget them without returning them.
        for held in self._prefetched.copy():
            held.give_up()


_every_thread: weakref.WeakSet[ClientThread] = weakref.WeakSet()
_inherited: list[Shell] = []


def _after_fork() -> None:
    for thread in _every_thread:
        thread._leave_to_parent()


@atexit.register
def _close_at_exit() -> None:
    """Otherwise the master would take the process for dead, and blame the messages it held."""
    until = time.monotonic() + _EXIT_SECONDS_MAX
    for call in [thread.close() for thread in list(_every_thread)]:
        if call is not None:
            block_until_done(call, max(0.0, until - time.monotonic()))


os.register_at_fork(after_in_child=_after_fork)
