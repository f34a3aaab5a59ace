"""Masters and nodes as real processes on loopback, for tests and for the benchmark."""

import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from blizzard import Client, Unreachable
from blizzard.children import ChildWithData
from tests.harness.ports import free_port

NODES = ("node-1", "node-2", "node-3")
_PATIENCE_SECONDS = 60


class Group:
    def __init__(
        self,
        directory: Path,
        master_flags: Sequence[str],
        masters: int = 3,
        flags: Sequence[str] = (),
        key: Path | None = None,
        nodes: Sequence[str] = NODES,
    ) -> None:
        self.directory = directory
        self.master_flags = master_flags
        self._flags = flags
        self.key = key
        self.nodes = nodes
        self.masters = {
            f"master-{number}": f"tcp://127.0.0.1:{free_port()}" for number in range(1, masters + 1)
        }
        self.address = ",".join(self.masters.values())
        self.children: dict[str, ChildWithData] = {}

    def start(self, *names: str) -> None:
        for name in names:
            arguments = ["node", "--master", self.address]
            if name in self.masters:
                arguments = ["master", "--listen", self.masters[name], *self.master_flags]
            self.children[name] = ChildWithData(self.directory / name, [*arguments, *self._flags])
        for name in names:
            self.children[name].wait_for_address()

    def start_all(self) -> None:
        self.start(*self.masters, *self.nodes)
        self.settle()

    def kill(self, *names: str) -> None:
        for name in names:
            self.children[name].process.kill()
        for name in names:
            self.children[name].process.wait()

    def wipe(self, name: str) -> None:
        self.kill(name)
        shutil.rmtree(self.directory / name)

    def settle(self, masters: int | None = None) -> str:
        """Waits until the nodes are up and that many masters are in sync. Returns the leader."""
        names = {address: name for name, address in self.masters.items()}
        deadline, status = time.monotonic() + _PATIENCE_SECONDS, None
        with Client(self.address, timeout=2, key_file=self.key) as client:
            while time.monotonic() < deadline:
                with suppress(Unreachable):
                    status = client.status()
                    in_sync = [each for each in status["masters"] if each["in_sync"]]
                    up = [node for node in status["nodes"] if node["state"] == "up"]
                    if len(in_sync) == (masters or len(names)) and len(up) == len(self.nodes):
                        return names[in_sync[0]["address"]]
                time.sleep(0.05)
        raise TimeoutError(f"the group did not settle: {status}")

    def log(self, name: str) -> str:
        return (self.directory / f"{name}.log").read_text()

    def close(self) -> None:
        self.kill(*self.children)
