"""Making a real process slow: it is stopped nearly all the time."""

import signal
import threading
import time
from collections.abc import Callable

STOPPED_SECONDS, RUNNING_SECONDS = 0.45, 0.005


class Slowing:
    """Lasts until it is closed, which leaves the process running."""

    def __init__(self, send_signal: Callable[[int], None]) -> None:
        self._send_signal = send_signal
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._stop_and_go, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _stop_and_go(self) -> None:
        while not self._closing.is_set():
            self._send_signal(signal.SIGSTOP)
            self._closing.wait(STOPPED_SECONDS)
            self._send_signal(signal.SIGCONT)
            time.sleep(RUNNING_SECONDS)
