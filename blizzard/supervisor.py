"""A master and its nodes as child processes, for `LocalCluster` and `blizzard up`."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import structlog

from blizzard.actors.client.blocking import Client
from blizzard.actors.runtime.directory import RETIRED_FILE
from blizzard.wire.errors import CannotStart, InvalidArgument, Unreachable

MASTER = "master"
NODE_NAME = re.compile(r"node-[1-9][0-9]*")
START_SECONDS_MAX = 120
STOP_SECONDS_MAX = 10
START_POLL_SECONDS = 0.01
WATCH_POLL_SECONDS = 0.25
RESTART_RETRY_SECONDS = 2


class Child:
    """One run of an actor. Its data is in `directory` and its output in `<directory>.log`."""

    def __init__(self, directory: Path, arguments: Sequence[str]) -> None:
        self.name = directory.name
        self._address_file = directory / "address"
        self._log_file = directory.with_suffix(".log")
        # The old file is told apart, not deleted: it may be a running actor's, or a stranger's.
        self._stale_address = self._address_version()
        own_flags = ["--dir", str(directory), "--parent-pid", str(os.getpid())]
        with self._log_file.open("ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "blizzard", *arguments, *own_flags],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment_with_this_package(),
                # Ctrl-C is for the parent, which may need the cluster while it cleans up.
                start_new_session=True,
            )

    def wait_for_address(self) -> str:
        deadline = time.monotonic() + START_SECONDS_MAX
        while self._address_version() == self._stale_address:
            self.check_starting(deadline)
            time.sleep(START_POLL_SECONDS)
        return self._address_file.read_text().strip()

    def check_starting(self, deadline: float) -> None:
        """Raise `CannotStart`, with the child's own reason, if it has ended or taken too long."""
        if self.process.poll() is not None:
            raise CannotStart(f"{self.name} could not start: {self._last_words()}")
        if time.monotonic() > deadline:
            raise CannotStart(
                f"{self.name} was not up after {START_SECONDS_MAX} s; see {self._log_file}"
            )

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def _address_version(self) -> tuple[int, int] | None:
        try:
            stat = self._address_file.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return stat.st_ino, stat.st_mtime_ns

    def _last_words(self) -> str:
        with self._log_file.open("rb") as log:
            log.seek(self._log_start)
            lines = log.read().decode(errors="replace").splitlines()
        if lines and lines[-1].startswith("blizzard: "):
            return lines[-1].removeprefix("blizzard: ")
        return f"it ended with status {self.process.returncode}; see {self._log_file}"


class Supervisor:
    """Starts, signals and stops the processes named `master`, `node-1`, `node-2` and so on."""

    def __init__(
        self,
        directory: Path,
        listen: str,
        master_flags: Sequence[str] = (),
        node_flags: Sequence[str] = (),
    ) -> None:
        self.directory = directory.absolute()
        self.address = listen
        self._master_flags = master_flags
        self._node_flags = node_flags
        self._children: dict[str, Child] = {}

    @property
    def names(self) -> list[str]:
        """Every process that was started, running or not; the master is first."""
        return list(self._children)

    def start_cluster(self, nodes: int) -> None:
        """Start the master, `nodes` nodes and any others that have data here; wait for them."""
        if not isinstance(nodes, int) or nodes < 1:
            raise InvalidArgument(f"nodes is {nodes!r}, but a cluster needs 1 or more")
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            names = self._node_names(nodes)
            self.start(MASTER, *names)
        except OSError as error:
            raise CannotStart(f"cannot run a cluster in {self.directory}: {error}") from error
        self._wait_until_up([self._children[name] for name in names])

    def start(self, *names: str, node_flags: Sequence[str] = ()) -> None:
        """Start processes, new or stopped, and return once they listen."""
        if MASTER in names:
            self._spawn(MASTER, ["master", "--listen", self.address, *self._master_flags])
            # From here on the port is fixed, so nodes and clients find a restarted master.
            self.address = self._children[MASTER].wait_for_address()
        nodes = [name for name in names if name != MASTER]
        for name in nodes:
            self._spawn(name, ["node", "--master", self.address, *self._node_flags, *node_flags])
        for name in nodes:
            self._children[name].wait_for_address()

    def kill(self, *names: str) -> None:
        """SIGKILL the processes together, and return once they are gone."""
        for name in names:
            self.signal(name, signal.SIGKILL)
        for name in names:
            self._children[name].process.wait()

    def signal(self, name: str, signal_number: int) -> None:
        self._children[name].process.send_signal(signal_number)

    def pid(self, name: str) -> int:
        return self._children[name].process.pid

    def exit_status(self, name: str) -> int | None:
        """None while the process runs."""
        return self._children[name].process.poll()

    def is_retired(self, name: str) -> bool:
        return (self.directory / name / RETIRED_FILE).exists()

    def restart_forever(self) -> NoReturn:
        """Start again whatever dies, until interrupted."""
        log = structlog.get_logger()
        while True:
            time.sleep(WATCH_POLL_SECONDS)
            for name in self.names:
                status = self.exit_status(name)
                if status is None or self.is_retired(name):
                    continue
                log.warning("restarting", process=name, exit_status=status)
                try:
                    self.start(name)
                except (CannotStart, OSError) as error:
                    log.error("restart failed", process=name, reason=str(error))
                    time.sleep(RESTART_RETRY_SECONDS)

    def close(self) -> None:
        """Stop every process: by SIGTERM, or by SIGKILL if that takes too long."""
        for name in self.names:
            self.signal(name, signal.SIGTERM)
            self.signal(name, signal.SIGCONT)  # A stopped process cannot act on SIGTERM.
        deadline = time.monotonic() + STOP_SECONDS_MAX
        for child in self._children.values():
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.process.wait(deadline - time.monotonic())
            child.kill()

    def _spawn(self, name: str, arguments: Sequence[str]) -> None:
        if name in self._children and self._children[name].process.poll() is None:
            raise CannotStart(f"{name} is already running")
        self._children[name] = Child(self.directory / name, arguments)

    def _node_names(self, count: int) -> list[str]:
        # A node left out could hold the only copy of a message.
        names = {path.name for path in self.directory.iterdir() if NODE_NAME.fullmatch(path.name)}
        names = {name for name in names if not self.is_retired(name)}
        number = 0
        while len(names) < count:
            number += 1
            if not self.is_retired(f"node-{number}"):
                names.add(f"node-{number}")
        return sorted(names, key=lambda name: int(name.removeprefix("node-")))

    def _wait_until_up(self, nodes: list[Child]) -> None:
        # A reopened master remembers its nodes, so only their new addresses prove they are back.
        waiting = {node.wait_for_address(): node for node in nodes}
        deadline = time.monotonic() + START_SECONDS_MAX
        with Client(self.address, timeout=1) as client:
            while waiting:
                for child in (*waiting.values(), self._children[MASTER]):
                    child.check_starting(deadline)
                time.sleep(START_POLL_SECONDS)
                with contextlib.suppress(Unreachable):
                    for node in client.status()["nodes"]:
                        if node["state"] in ("up", "retiring"):
                            waiting.pop(node["address"], None)


def environment_with_this_package() -> dict[str, str]:
    """Children must import the same `blizzard`, however the parent came to find it."""
    search_path = [str(Path(__file__).parent.parent), os.environ.get("PYTHONPATH", "")]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, search_path))}


def stop_with_parent(parent_pid: int) -> None:
    """In a child: send this process SIGTERM once its supervisor is gone."""

    # Linux's parent-death signal follows the starting thread, not the process, and a pipe
    # would be held open by the parent's forks. Polling has neither fault.
    def watch() -> None:
        while os.getppid() == parent_pid:
            time.sleep(WATCH_POLL_SECONDS)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, name="parent-watch", daemon=True).start()
