"""A member of a real etcd: by default the only one, and on loopback."""

import json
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
        name: str = "etcd",
        peers: dict[str, str] | None = None,
    ) -> None:
        """`peers` has each member's name and the URL at which the others reach it."""
        self._data = directory / name
        self._log = self._data.with_suffix(".log")
        self.url = f"{scheme}://{host}:{free_port()}"
        peers = peers or {name: f"http://127.0.0.1:{free_port()}"}
        peer, members = peers[name], ",".join(map("=".join, peers.items()))
        self._command = [
            *("etcd", "--data-dir", str(self._data), "--name", name, "--initial-cluster", members),
            *("--listen-client-urls", self.url, "--advertise-client-urls", self.url),
            *("--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, *flags),
        ]
        self._process: subprocess.Popen[bytes] | None = None

    def use_config_file(self) -> None:
        """Give the same settings in a file, which has other defaults. Each flag needs a value."""
        flags = self._command[1:]
        settings = {name[2:]: value for name, value in zip(flags[::2], flags[1::2], strict=True)}
        path = self._data.with_suffix(".yml")
        path.write_text(json.dumps(settings))
        self._command = ["etcd", "--config-file", str(path)]

    def start(self) -> None:
        self.spawn()
        self.wait_until_ready()

    def spawn(self) -> None:
        with self._log.open("wb") as output:
            self._process = subprocess.Popen(self._command, stdout=output, stderr=output)

    def wait_until_ready(self) -> None:
        """That takes a majority of the members."""
        deadline = time.monotonic() + _START_SECONDS_MAX
        while b"ready to serve client requests" not in self._log.read_bytes():
            if self.exit_status() is not None or time.monotonic() > deadline:
                raise OSError(f"etcd did not start: {self._log.read_text()[-500:]}")
            time.sleep(0.02)

    def exit_status(self) -> int | None:
        return None if self._process is None else self._process.poll()

    def signal(self, number: int) -> None:
        if self._process is not None:
            self._process.send_signal(number)

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def wipe(self) -> None:
        self.kill()
        shutil.rmtree(self._data)
