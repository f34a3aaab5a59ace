"""Keeps what came down a pipe until it is confirmed, since its writer may have no other copy."""

import os
import shutil
import signal
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from blizzard.actors.runtime.syncing import sync_file
from blizzard.cli.messages.jsonl import LINE_BYTES_MAX, is_blank
from blizzard.cli.messages.lines import raw_lines


class Unsent:
    def __init__(self, pipe: BinaryIO) -> None:
        self.was_interrupted = False
        self._pipe = pipe
        self._lines: deque[bytes] = deque()

    def lines(self) -> Iterator[bytes]:
        for line in raw_lines(self._pipe, LINE_BYTES_MAX):
            if not is_blank(line):
                self._lines.append(line)
            yield line

    def confirm(self, count: int) -> None:
        for _ in range(count):
            self._lines.popleft()

    @contextmanager
    def saved_on_failure(self) -> Iterator[None]:
        usual = signal.getsignal(signal.SIGINT)

        def read_on(*_: object) -> None:
            # Ctrl-C ends the pipe's writer too, so the end of the input is near.
            self.was_interrupted = True
            signal.signal(signal.SIGINT, usual)

        signal.signal(signal.SIGINT, read_on)
        try:
            yield
        except BaseException as error:
            self._save(error)
            raise
        finally:
            signal.signal(signal.SIGINT, usual)

    def _save(self, error: BaseException) -> None:
        folder = os.getcwd() if os.access(".", os.W_OK) else None
        descriptor, path = tempfile.mkstemp(".jsonl", "blizzard-unsent-", folder)
        # At once, since the input may go on for long.
        with suppress(OSError):
            print(f"blizzard: stopped; saving the rest of the input in {path}", file=sys.stderr)
        with open(descriptor, "wb") as file:
            file.writelines(self._lines)
            file.flush()
            shutil.copyfileobj(self._pipe, file)
            file.flush()
            sync_file(descriptor)
        error.add_note("to send the rest, give that file to this command")
