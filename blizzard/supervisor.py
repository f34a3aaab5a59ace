"""A master, its nodes and a gateway as child processes, for `LocalCluster` and `blizzard up`."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from blizzard.actors.client.api.blocking import Client
from blizzard.children import START_POLL_SECONDS, START_SECONDS_MAX, Child, ChildWithData
from blizzard.wire.errors import CannotStart, InvalidArgument, Unreachable

MASTER = "master"
GATEWAY = "gateway"
BACKUP_MANIFEST = "backup.json"
NODE_NAME = re.compile(r"node-[1-9][0-9]*")
STOP_SECONDS_MAX = 10
WATCH_POLL_SECONDS = 0.25
RESTART_RETRY_SECONDS = 2


class Supervisor:
    """Starts, signals and stops the processes named `master`, `gateway`, `node-1` and so on."""

    def __init__(
        self,
        directory: Path,
        listen: str,
        master_flags: Sequence[str] = (),
        node_flags: Sequence[str] = (),
        key_file: str = "",
    ) -> None:
        """With `key_file`, a member's key, the cluster has keys."""
        key_flags = ["--key-file", key_file] if key_file else []
        self.directory = directory.absolute()
        self.address = listen
        self._master_flags = [*master_flags, *key_flags]
        self._node_flags = [*node_flags, *key_flags]
        self._key_file = key_file
        self._gateway_listen = ""
        self._gateway_flags: Sequence[str] = ()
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
            self._refuse_backup()
            self.directory.mkdir(parents=True, exist_ok=True)
            self.start(MASTER)
            # A node that was retired while down only learns so now, and then needs a replacement.
            while names := [name for name in self._node_names(nodes) if name not in self._children]:
                self.start(*names)
                self._wait_until_up([self._children[name] for name in names])
        except OSError as error:
            raise CannotStart(f"cannot run a cluster in {self.directory}: {error}") from error

    def start_gateway(self, listen: str, flags: Sequence[str] = ()) -> str:
        """Start a gateway for the running cluster, and return its URL."""
        cluster = ["--master", self.address, "--key-file", self._key_file]
        self._spawn(GATEWAY, ["gateway", *cluster, "--listen", listen, *flags])
        url = self._children[GATEWAY].wait_for_address()
        # A restarted gateway keeps its port, so its callers find it again.
        self._gateway_listen, self._gateway_flags = url.partition("://")[2], flags
        return url

    def start(self, *names: str, node_flags: Sequence[str] = ()) -> None:
        """Start processes, new or stopped, and return once they listen."""
        if MASTER in names:
            self._spawn(MASTER, ["master", "--listen", self.address, *self._master_flags])
            # From here on the port is fixed, so nodes and clients find a restarted master.
            self.address = self._children[MASTER].wait_for_address()
        nodes = [name for name in names if name not in (MASTER, GATEWAY)]
        for name in nodes:
            self._spawn(name, ["node", "--master", self.address, *self._node_flags, *node_flags])
        for name in nodes:
            self._children[name].wait_for_address()
        if GATEWAY in names:
            self.start_gateway(self._gateway_listen, self._gateway_flags)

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
        from blizzard.actors.runtime.storage.directory import RETIRED_FILE  # Not on Windows.

        return (self.directory / name / RETIRED_FILE).exists()

    def restart_forever(self) -> NoReturn:
        """Start again whatever dies, until interrupted."""
        import structlog  # Slow to import, and every client imports this file.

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
        kind = Child if name == GATEWAY else ChildWithData
        self._children[name] = kind(self.directory / name, arguments)

    def _refuse_backup(self) -> None:
        """An empty cluster would start beside its files, as if it had held nothing."""
        directory = self.directory
        if (directory / BACKUP_MANIFEST).exists() and not (directory / MASTER).exists():
            command = shlex.join(["blizzard", "restore", str(directory), "--dir", "NEW"])
            raise CannotStart(f"{directory} is a backup; make a cluster from it with `{command}`")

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
        with Client(self.address, timeout=1, key_file=self._key_file) as client:
            while waiting:
                for address, child in list(waiting.items()):
                    try:
                        child.check_starting(deadline)
                    except CannotStart:
                        if not self.is_retired(child.name):
                            raise
                        child.kill()
                        del waiting[address], self._children[child.name]
                self._children[MASTER].check_starting(deadline)
                time.sleep(START_POLL_SECONDS)
                with contextlib.suppress(Unreachable):
                    for node in client.status()["nodes"]:
                        if node["state"] in ("up", "retiring"):
                            waiting.pop(node["address"], None)


def stop_with_parent(parent_pid: int) -> None:
    """In a child: send this process SIGTERM once its supervisor is gone."""

    # Linux's parent-death signal follows the starting thread, not the process, and a pipe
    # would be held open by the parent's forks. Polling has neither fault.
    def watch() -> None:
        while os.getppid() == parent_pid:
            time.sleep(WATCH_POLL_SECONDS)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, name="parent-watch", daemon=True).start()
