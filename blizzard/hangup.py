"""For commands that must wind up in good order when their terminal closes."""

import io
import signal
import sys
from collections.abc import Callable
from typing import Any


def stop_on_hangup(stop: Callable[[], object]) -> None:
    """Call `stop` on the first SIGHUP, unless that is ignored, as under nohup."""

    def on_hangup(*_: object) -> None:
        # One closed terminal often sends two: the shell's and the kernel's.
        signal.signal(signal.SIGHUP, lambda *_: None)
        stop()

    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, on_hangup)


def drop_unwritable_logs() -> None:
    """Make writes to standard error never fail. Call it before logging is configured."""
    file = io.BufferedWriter(_LossyFile(sys.stderr.fileno(), "w", closefd=False))
    sys.stderr = io.TextIOWrapper(file, sys.stderr.encoding, sys.stderr.errors, line_buffering=True)


class _LossyFile(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data) or len(data)
        except OSError:
            return len(data)
