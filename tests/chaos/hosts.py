"""The masters of a group, its etcd members and its nodes, each on a host of its own, with keys."""

import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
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
ETCDS = ["etcd-1", "etcd-2", "etcd-3"]
CLIENTS = "clients"
_PORT, _PEER_PORT = 7700, 2380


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
        hosts = {name: self.network.address_of(name) for name in ETCDS}
        peers = {name: f"http://{host}:{_PEER_PORT}" for name, host in hosts.items()}
        self._etcds: dict[str, EtcdServer] = {}
        for name, host in hosts.items():
            with self.network.on(name):
                self._etcds[name] = EtcdServer(directory, host=host, name=name, peers=peers)
        super().__init__(
            directory,
            ",".join(map(self.address_of, MASTERS)),
            [*master_flags, "--etcd", ",".join(etcd.url for etcd in self._etcds.values())],
            key_file=str(keyring.path_of(Role.MEMBER)),
        )

    def address_of(self, name: str) -> str:
        return f"tcp://{self.network.address_of(name)}:{_PORT}"

    def start_cluster(self, nodes: int) -> None:
        self.start(*ETCDS)
        for etcd in self._etcds.values():
            etcd.wait_until_ready()
        self.start(*MASTERS, *self._node_names(nodes))

    def start(self, *names: str, node_flags: Sequence[str] = ()) -> None:
        servers = [name for name in names if name not in ETCDS]
        for name in servers:
            arguments = ["node", "--master", self.address, *self._node_flags, *node_flags]
            if name in MASTERS:
                arguments = ["master", *self._master_flags]
            with self.network.on(name):
                self._spawn(name, [*arguments, "--listen", self.address_of(name)])
        for name in filter(ETCDS.__contains__, names):
            with self.network.on(name):
                self._etcds[name].spawn()
        for name in servers:
            self._children[name].wait_for_address()

    def kill(self, *names: str) -> None:
        for name in filter(ETCDS.__contains__, names):
            self._etcds[name].kill()
        super().kill(*(name for name in names if name not in ETCDS))

    def signal(self, name: str, signal_number: int) -> None:
        if name in ETCDS:
            self._etcds[name].signal(signal_number)
        else:
            super().signal(name, signal_number)

    def exit_status(self, name: str) -> int | None:
        return self._etcds[name].exit_status() if name in ETCDS else super().exit_status(name)

    def was_deposed(self, name: str) -> bool:
        return self.exit_status(name) == 1 and str(Deposed()) in self._children[name]._last_words()

    def group_record(self, members: Sequence[str] = ETCDS) -> GroupRecord | None:
        """Read on a member's own host. None if none of them has a majority, or there is none."""
        for name in members:
            settings = EtcdSettings(self._etcds[name].url)
            with suppress(OSError), self.network.on(name), closing(Etcd(settings)) as etcd:
                return etcd.read().group_record()
        return None

    def close(self) -> None:
        super().close()
        self.kill(*ETCDS)
