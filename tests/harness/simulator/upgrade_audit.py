"""A cluster must not move to a newer version while it depends on a server that cannot follow."""

from typing import TYPE_CHECKING

from blizzard.actors.master.state.tables import State
from blizzard.wire.versions import FIRST_VERSION
from tests.harness.simulator.breach import Breach

if TYPE_CHECKING:
    from tests.harness.simulator.cluster import Cluster, MasterMachine


class UpgradeAudit:
    def __init__(self, cluster: "Cluster") -> None:
        self._cluster = cluster
        self._on_first_version: dict[str, State] = {}
        """By master, as of its last turn."""

    def after_turn(self, master: "MasterMachine", state: State) -> None:
        if state.root.version == FIRST_VERSION:
            self._on_first_version[master.name] = state
        elif self._on_first_version.pop(master.name, None) is state:
            self._cluster.world.counts["upgrades in service"] += bool(
                state.catalog.placement_groups
            )
            holders = state.catalog.bytes_by_node()
            for node in self._cluster.nodes:
                if node.is_released and node.id in holders:
                    raise Breach("too new", f"{master.name} shut out {node.name} and its copies")
