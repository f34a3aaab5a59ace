"""Standard output, for bytes that must arrive."""

import os
import select
import stat
import sys
from errno import EPIPE
from typing import BinaryIO

from blizzard.actors.runtime.syncing import sync_file

_PAUSE_MS_MAX = 100


def binary_output() -> BinaryIO:
    # Not sys.stdout.buffer: under PYTHONUNBUFFERED it may take only a part of a write.
    return open(sys.stdout.fileno(), "wb", closefd=False)


def wait_until_safe(output: BinaryIO) -> None:
    """Returns once a file has synced what was flushed to it, or a pipe's reader has read it."""
    mode = os.fstat(output.fileno()).st_mode
    if stat.S_ISREG(mode):
        sync_file(output.fileno())
    # Other systems do not tell a pipe's writer how much is unread.
    elif stat.S_ISFIFO(mode) and sys.platform == "linux":
        closing, pause_ms = select.poll(), 1
        closing.register(output, select.POLLERR)
        while _has_unread(output):
            if closing.poll(pause_ms) and _has_unread(output):
                raise BrokenPipeError(EPIPE, os.strerror(EPIPE))
            pause_ms = min(pause_ms + 1, _PAUSE_MS_MAX)


def _has_unread(pipe: BinaryIO) -> bool:
    import fcntl
    import termios

    return any(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)))
