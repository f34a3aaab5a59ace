"""The worker's side of one child: starting it, its pipes, and its end."""

import asyncio
import fcntl
import json
import os
import signal
import subprocess
import sys
import termios
import threading
from array import array
from collections.abc import Callable, Sequence
from contextlib import suppress

from blizzard.tasks.worker import pipes
from blizzard.tasks.worker.pipes import LENGTH, NOTE, TICKET, Job, Launch

# It imports what this process does. $PYTHONPATH would also reach the programs that tasks run.
_PROGRAM = (
    "import gc, json, sys; gc.disable(); sys.path[:] = json.loads(sys.argv.pop(1)); "
    "from blizzard.tasks.worker.child import main; main()"
)
_READ_BYTES = 1 << 18
# A child that says this much between two readings would soon fill its pipe and have to wait.
_TALKATIVE_BYTES = 1 << 15

Note = tuple[int, int, float, bytes]


class Process:
    def __init__(self, launch: Launch, on_readable: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._on_readable = on_readable
        their_jobs, self._jobs = os.pipe()
        self._unclaimed, self._tickets = os.pipe()
        self._notes, their_notes = os.pipe()
        their_lifeline, self._lifeline = os.pipe()
        self._open = {self._jobs, self._unclaimed, self._tickets, self._notes, self._lifeline}
        for descriptor in self._open:
            os.set_blocking(descriptor, False)
        self._unsent = bytearray()
        self._unread = bytearray()
        self._was_talkative = False
        self._nap: asyncio.TimerHandle | None = None
        theirs = their_jobs, self._unclaimed, their_notes, their_lifeline
        command = [sys.executable, "-P", "-c", _PROGRAM, json.dumps(sys.path), json.dumps(launch)]
        try:
            # Not a fork, which would inherit this process's threads and connections.
            self._process = subprocess.Popen(
                [*command, *map(str, theirs)],
                stdin=subprocess.DEVNULL,
                pass_fds=theirs,
                # It misses the terminal's Ctrl-C, and can be killed with whatever it has started.
                start_new_session=True,
            )
        except OSError:
            self._close(*self._open)
            raise
        finally:
            for descriptor in (their_jobs, their_notes, their_lifeline):
                os.close(descriptor)
        self.pid = self._process.pid
        self._listen()

    def send(self, jobs: Sequence[Job]) -> int:
        """Returns how many got a ticket, which is all unless the system keeps pipes very small."""
        data = pipes.encode_jobs(jobs)
        self._unsent += LENGTH.pack(len(data))
        self._unsent += data
        self._write()
        try:
            return os.write(self._tickets, array("Q", [job.number for job in jobs])) // TICKET.size
        except BlockingIOError:
            return 0

    def count_unstarted(self) -> int:
        size = array("i", [0])
        fcntl.ioctl(self._unclaimed, termios.FIONREAD, size)
        return size[0] // TICKET.size

    def take_back(self) -> Sequence[int]:
        """The numbers of the jobs that have not started, and now never will."""
        try:
            return array("Q", os.read(self._unclaimed, _READ_BYTES))
        except BlockingIOError:
            return ()

    def read(self) -> list[Note]:
        size = len(unread := self._unread)
        with suppress(BlockingIOError):
            while chunk := os.read(self._notes, _READ_BYTES):
                unread += chunk
                if len(chunk) < _TALKATIVE_BYTES:
                    break
            else:
                self._loop.remove_reader(self._notes)
        self._was_talkative = len(unread) - size >= _TALKATIVE_BYTES
        notes, at, size = [], 0, len(unread)
        while (start := at + NOTE.size) <= size:
            kind, number, seconds, length = NOTE.unpack_from(unread, at)
            if start + length > size:
                break
            at = start + length
            notes.append((kind, number, seconds, bytes(unread[start:at]) if length else b""))
        del unread[:at]
        return notes

    def nap(self, seconds: float) -> None:
        """Let notes gather, which costs both processes far less than a wake-up for each."""
        if not self._was_talkative and self._loop.remove_reader(self._notes):
            self._nap = self._loop.call_later(seconds, self._listen)

    def dismiss(self) -> None:
        self._close(self._tickets)

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)

    async def ended(self) -> str:
        """Waits for the end, and says what it was."""
        ended: asyncio.Future[int] = self._loop.create_future()

        def wait() -> None:
            # The loop has closed if the worker itself ended with an error.
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(ended.set_result, self._process.wait())

        threading.Thread(target=wait, name="child-watch", daemon=True).start()
        status = await asyncio.shield(ended)
        if status >= 0:
            return f"ended with exit status {status}"
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"

    def close(self) -> None:
        if self._nap is not None:
            self._nap.cancel()
        self._loop.remove_reader(self._notes)
        self._loop.remove_writer(self._jobs)
        self._close(*self._open)

    def _listen(self) -> None:
        self._loop.add_reader(self._notes, self._on_readable)

    def _write(self, is_waiting: bool = False) -> None:
        try:
            del self._unsent[: os.write(self._jobs, self._unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._unsent.clear()
        if self._unsent:
            self._loop.add_writer(self._jobs, self._write, True)
        elif is_waiting:
            self._loop.remove_writer(self._jobs)

    def _close(self, *descriptors: int) -> None:
        for descriptor in self._open.intersection(descriptors):
            self._open.remove(descriptor)
            os.close(descriptor)
