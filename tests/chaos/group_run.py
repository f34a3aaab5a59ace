"""The run of `bin/chaos --failover`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from blizzard import Client
from tests.chaos.faults import Faults
from tests.chaos.group_faults import GroupFaults, are_in_sync
from tests.chaos.hosts import CLIENTS, MASTERS, Hosts
from tests.chaos.run import MASTER_FLAGS, Run
from tests.harness.history.checker import Violation


class GroupRun(Run):
    # A takeover lasts seconds, and clients must get some work done between two.
    _SECONDS_BETWEEN_FAULTS_MAX = 4.0

    def __init__(
        self, directory: Path, seed: int, tolerate: int, report: Callable[[str], None]
    ) -> None:
        super().__init__(directory, seed, tolerate, report)
        self._processes = self._hosts = Hosts(directory, MASTER_FLAGS)
        self._key = self._hosts.admin_key

    def go(self, seconds: float) -> list[Violation]:
        with self._hosts.network.on(CLIENTS):
            return super().go(seconds)

    def _make_faults(self, admin: Client) -> Faults:
        return GroupFaults(self._hosts, admin, self._random, self._tolerate, self._report)

    def _is_at_rest(self, status: dict[str, Any], faults: Faults) -> bool:
        return are_in_sync(status, faults) and super()._is_at_rest(status, faults)

    def _replace_master(self, client: Client) -> None:
        # If the standbys that status called in sync really are, the leader can be spared.
        leader = client.status()["masters"][0]["address"]
        (name,) = (name for name in MASTERS if self._hosts.address_of(name) == leader)
        group_record = self._hosts.group_record()
        self._report(f"killing {name}, the leader of epoch {group_record and group_record.epoch}")
        self._hosts.kill(name)
        client.status()
