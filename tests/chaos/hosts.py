"""A group of masters, its etcd and its nodes, each on a host of its own, with keys."""

import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from blizzard.actors.master.failover.etcd import Etcd, EtcdSettings
from blizzard.actors.master.failover.group_record import GroupRecord
from blizzard.actors.master.failover.leader import Deposed
from blizzard.actors.runtime.security.keyring import Keyring
from blizzard.supervisor import Supervisor
from blizzard.wire.permits import Role
from tests.chaos.network import Network
from tests.harness.etcd import EtcdServer

MASTERS = ["master-1", "master-2", "master-3"]
ETCD, CLIENTS = "etcd", "clients"
_PORT = 7700


def missing_needs() -> list[str]:
    needs = {
        "Linux": sys.platform == "linux",
        "root": os.geteuid() == 0,
        "ip (from iproute2) on PATH": shutil.which("ip"),
        "etcd on PATH": shutil.which("etcd"),
    }
    return [need for need, is_met in needs.items() if not is_met]


class Hosts(Supervisor):
    def __init__(self, directory: Path, master_flags: Sequence[str]) -> None:
        self.network = Network()
        keyring = Keyring(directory / "keys")
        keyring.create()
        self.admin_key = keyring.path_of(Role.ADMIN)
        with self.network.on(ETCD):
            self._etcd = EtcdServer(directory, host=self.network.address_of(ETCD))
        super().__init__(
            directory,
            ",".join(map(self.address_of, MASTERS)),
            [*master_flags, "--etcd", self._etcd.url],
            key_file=str(keyring.path_of(Role.MEMBER)),
        )

    def address_of(self, name: str) -> str:
        return f"tcp://{self.network.address_of(name)}:{_PORT}"

    def start_cluster(self, nodes: int) -> None:
        self.start(ETCD, *MASTERS, *self._node_names(nodes))

    def start(self, *names: str, node_flags: Sequence[str] = ()) -> None:
        servers = [name for name in names if name != ETCD]
        for name in servers:
            arguments = ["node", "--master", self.address, *self._node_flags, *node_flags]
            if name in MASTERS:
                arguments = ["master", *self._master_flags]
            with self.network.on(name):
                self._spawn(name, [*arguments, "--listen", self.address_of(name)])
        if ETCD in names:
            with self.network.on(ETCD):
                self._etcd.start()
        for name in servers:
            self._children[name].wait_for_address()

    def kill(self, *names: str) -> None:
        if ETCD in names:
            self._etcd.kill()
        super().kill(*(name for name in names if name != ETCD))

    def was_deposed(self, name: str) -> bool:
        return self.exit_status(name) == 1 and str(Deposed()) in self._children[name]._last_words()

    def group_record(self) -> GroupRecord | None:
        """Read on etcd's own host, which no cut affects. None if etcd is down or has no roll."""
        try:
            with self.network.on(ETCD), closing(Etcd(EtcdSettings(self._etcd.url))) as etcd:
                return etcd.read().group_record()
        except OSError:
            return None

    def close(self) -> None:
        super().close()
        self._etcd.kill()
