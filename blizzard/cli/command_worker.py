"""What `blizzard work` does: each slot takes a message, runs the command, and settles it."""

import os
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext
from tempfile import TemporaryFile
from typing import BinaryIO

import structlog

from blizzard import (
    InvalidArgument,
    LeaseLost,
    Message,
    OutcomeUnknown,
    Queue,
)
from blizzard.cli.command_run import CommandRun
from blizzard.wire.errors import OUTAGES
from blizzard.wire.limits import MESSAGE_BYTES_MAX

_RETRY_SECONDS = 0.2
_SIGNAL_CHECK_SECONDS = 0.1
_HEADER_PREFIX = b"BLIZZARD_HEADER_"
# Linux starts no command that has a variable of 128 KiB.
_HEADER_BYTES_MAX = 100 * 1024

log = structlog.get_logger()


class Switch:
    """Like an `Event`, but without the lock, so that a signal handler may set it."""

    def __init__(self) -> None:
        self._is_set = False

    def set(self) -> None:
        self._is_set = True

    def is_set(self) -> bool:
        return self._is_set


class Worker:
    def __init__(
        self,
        queue: Queue,
        command: Sequence[str],
        timeout: float | None,
        keeps_results: bool = False,
    ) -> None:
        self._queue = queue
        self._command = command
        self._timeout = timeout
        self._keeps_results = keeps_results
        self._stopping = Switch()
        self._aborting = Switch()
        self._was_interrupted = False

    def interrupt(self) -> None:
        """The first call lets the running commands finish; the second kills them."""
        (self._aborting if self._was_interrupted else self._stopping).set()
        self._was_interrupted = True

    def run(self, concurrency: int) -> None:
        """Work until interrupted, or until a slot meets an error that waiting cannot cure."""
        with ThreadPoolExecutor(concurrency) as pool:
            slots = [pool.submit(self._serve) for _ in range(concurrency)]
            # In short waits, since a signal that lands on another thread does not wake this one.
            while not self._stopping.is_set():
                time.sleep(_SIGNAL_CHECK_SECONDS)
            if wait(slots, 2 * _SIGNAL_CHECK_SECONDS).not_done:
                log.info("stopping once the running commands end; another signal kills them")
            while wait(slots, _SIGNAL_CHECK_SECONDS).not_done:
                pass
        for slot in slots:
            slot.result()

    def _serve(self) -> None:
        try:
            while not self._stopping.is_set():
                try:
                    for message in self._queue.consume(self._stopping):
                        with TemporaryFile() if self._keeps_results else nullcontext() as output:
                            self._handle(message, output)
                except OUTAGES as error:
                    log.warning("waiting for the cluster", reason=str(error))
                    time.sleep(_RETRY_SECONDS)
        finally:
            self._stopping.set()

    def _handle(self, message: Message, output: BinaryIO | None) -> None:
        try:
            run = CommandRun(self._command, _environment(message), output)
        except OSError as error:
            # The fault is this worker's, so it must not cost the message an attempt.
            self._stopping.set()
            self._settle(message, message.release)
            raise InvalidArgument(
                f"cannot run {self._command[0]!r}: {error.strerror}; "
                "if it is a script, check its #! line"
            ) from None
        failure = run.finish(message.body, self._timeout, self._aborting.is_set)
        result = None
        if output and failure is None:
            output.seek(0)
            if len(result := output.read(MESSAGE_BYTES_MAX + 1)) > MESSAGE_BYTES_MAX:
                failure = f"the output is over {MESSAGE_BYTES_MAX >> 20} MiB; print a path to it"
        if failure is None:
            self._settle(message, lambda: message.ack(result=result))
        elif self._aborting.is_set():
            self._settle(message, message.release)
        else:
            log.warning("failed", id=message.id, attempts=message.attempts, reason=failure)
            self._settle(message, lambda: message.nack(error=failure))

    def _settle(self, message: Message, settle: Callable[[], object]) -> None:
        """Keeps trying, because an unsettled message would stay held while this worker lives."""
        may_have_worked = False
        while True:
            try:
                settle()
                return
            except LeaseLost as error:
                event = "settled or lease lost" if may_have_worked else "lease lost"
                log.warning(event, id=message.id, reason=str(error))
                return
            except OUTAGES as error:
                if self._stopping.is_set():
                    log.warning("left unsettled", id=message.id, reason=str(error))
                    return
                may_have_worked |= isinstance(error, OutcomeUnknown)
                log.warning("waiting for the cluster", id=message.id, reason=str(error))
                time.sleep(_RETRY_SECONDS)


def _environment(message: Message) -> dict[bytes, bytes]:
    return {
        # A worker that another worker's command started must not pass that message's headers on.
        **{name: text for name, text in os.environb.items() if not name.startswith(_HEADER_PREFIX)},
        **_header_variables(message),
        b"BLIZZARD_ID": message.id.encode(),
        # A variable cannot hold a NUL.
        b"BLIZZARD_KEY": (message.key or "").replace("\0", r"\0").encode(),
        b"BLIZZARD_TENANT": (message.tenant or "").replace("\0", r"\0").encode(),
        b"BLIZZARD_PRIORITY": b"%d" % message.priority,
        b"BLIZZARD_ATTEMPTS": b"%d" % message.attempts,
    }


def _header_variables(message: Message) -> dict[bytes, bytes]:
    variables: dict[bytes, bytes] = {}
    room = _HEADER_BYTES_MAX
    for header, value in message.headers.items():
        name = _HEADER_PREFIX + re.sub(r"[^A-Za-z0-9]", "_", header).upper().encode()
        text = (value.encode() if isinstance(value, str) else value).replace(b"\0", rb"\0")
        if name in variables or len(name) + len(text) > room:
            reason = "another has its variable" if name in variables else "no room for it"
            log.warning("header left out", id=message.id, header=header, reason=reason)
        else:
            variables[name] = text
            room -= len(name) + len(text)
    return variables
