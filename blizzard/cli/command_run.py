"""One run of a user's command: its input fed, its standard error relayed, its time limited."""

import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import BinaryIO

from blizzard.wire.limits import ERROR_LENGTH_MAX

# How much of standard error a nack quotes, leaving room for the exit status before it.
_TAIL_BYTES = ERROR_LENGTH_MAX - 100
# As much as a pipe can hold, so one read after the command's end gets all that it wrote.
_READ_BYTES = 1 << 20
_CHECK_SECONDS = 0.05


class CommandRun:
    """Starts the command, or raises `OSError`."""

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[bytes, bytes],
        output: BinaryIO | None = None,
    ) -> None:
        # In a session of its own, it misses the terminal's Ctrl-C and can be killed as a group.
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.PIPE,
            bufsize=0,
            env=environment,
            start_new_session=True,
        )
        assert self._process.stdin is not None and self._process.stderr is not None
        self._input, self._errors = self._process.stdin, self._process.stderr
        os.set_blocking(self._input.fileno(), False)
        os.set_blocking(self._errors.fileno(), False)
        self._tail = b""

    def finish(self, body: bytes, timeout: float | None, abort: Callable[[], bool]) -> str | None:
        """Returns why the command failed, or None if it succeeded."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        with self._process:
            try:
                self._attend(memoryview(body), lambda: abort() or time.monotonic() > deadline)
            finally:
                if was_killed := self._process.poll() is None:
                    with suppress(ProcessLookupError):
                        os.killpg(self._process.pid, signal.SIGKILL)
            status = self._process.wait()
            self._relay()
        if status == 0:
            return None
        if was_killed and time.monotonic() > deadline:
            cause = f"timed out after {timeout:g} s"
        else:
            cause = f"exit status {status}" if status > 0 else f"killed by signal {-status}"
        tail = self._tail.decode(errors="replace").strip()
        return f"{cause}: {tail}" if tail else cause

    def _attend(self, unsent: memoryview, give_up: Callable[[], bool]) -> None:
        # The command's exit is what counts: a child that it left may keep the pipes open for ever.
        with selectors.DefaultSelector() as pipes:
            pipes.register(self._input, selectors.EVENT_WRITE)
            pipes.register(self._errors, selectors.EVENT_READ)
            while self._process.poll() is None and not give_up():
                if not pipes.get_map():
                    with suppress(subprocess.TimeoutExpired):
                        self._process.wait(_CHECK_SECONDS)
                    continue
                for pipe, _ in pipes.select(_CHECK_SECONDS):
                    if pipe.fileobj is self._errors:
                        if not self._relay():
                            pipes.unregister(self._errors)
                    elif not (unsent := self._feed(unsent)):
                        pipes.unregister(self._input)
                        self._input.close()

    def _feed(self, unsent: memoryview) -> memoryview:
        try:
            return unsent[self._input.write(unsent) or 0 :]
        except BrokenPipeError:
            return unsent[:0]

    def _relay(self) -> bool:
        """Passes on what the command has written to standard error. False if there was nothing."""
        chunk = self._errors.read(_READ_BYTES)
        if not chunk:
            return False
        self._tail = (self._tail + chunk)[-_TAIL_BYTES:]
        with suppress(OSError):
            sys.stderr.buffer.write(chunk)
            sys.stderr.buffer.flush()
        return True
