"""Running a peer's server on loopback, and leaving nothing of it behind."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bench.system import BenchError

LOOPBACK = "127.0.0.1"
_START_SECONDS_MAX = 180
_LOG_TAIL = 3000


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    log_file: Path

    def wait_until(self, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_SECONDS_MAX
        while self.process.poll() is None and time.monotonic() < deadline:
            if is_ready():
                return
            time.sleep(0.05)
        log = self.log_file.read_text(errors="replace")[-_LOG_TAIL:]
        raise BenchError(f"{self.log_file.stem} did not start:\n{log}")

    def wait_for_port(self, port: int) -> None:
        def is_listening() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex((LOOPBACK, port)) == 0

        self.wait_until(is_listening)


@contextmanager
def running(
    command: Sequence[str], log_file: Path, environment: Mapping[str, str] | None = None
) -> Iterator[Server]:
    with log_file.open("wb") as log:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env={**os.environ, **(environment or {})},
            # A group of its own, since a server may be a script with children.
            start_new_session=True,
        )
    try:
        yield Server(process, log_file)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
