"""A real etcd of one member, by default on loopback."""

import shutil
import subprocess
import time
from pathlib import Path

from tests.harness.ports import free_port

_START_SECONDS_MAX = 60


class EtcdServer:
    def __init__(
        self,
        directory: Path,
        scheme: str = "http",
        flags: tuple[str, ...] = (),
        host: str = "127.0.0.1",
    ) -> None:
        self._data = directory / "etcd"
        self.url = f"{scheme}://{host}:{free_port()}"
        peer = f"http://127.0.0.1:{free_port()}"
        self._command = [
            *("etcd", "--data-dir", str(self._data), "--initial-cluster", f"default={peer}"),
            *("--listen-client-urls", self.url, "--advertise-client-urls", self.url),
            *("--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, *flags),
        ]
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        log = self._data.with_suffix(".log")
        with log.open("wb") as output:
            self._process = subprocess.Popen(self._command, stdout=output, stderr=output)
        deadline = time.monotonic() + _START_SECONDS_MAX
        while b"ready to serve client requests" not in log.read_bytes():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise OSError(f"etcd did not start: {log.read_text()[-500:]}")
            time.sleep(0.02)

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def wipe(self) -> None:
        self.kill()
        shutil.rmtree(self._data)
