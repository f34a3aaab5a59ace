"""Moving the cluster to a newer version, once no master or node would fail to understand it."""

from collections.abc import Callable
from typing import Any

import structlog

from blizzard.actors.master.replicas.membership import Health, Membership
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.records import Upgraded
from blizzard.wire.versions import VERSION, features_after

logger = structlog.get_logger()


class Upgrade:
    def __init__(self, journal: Journal, membership: Membership) -> None:
        self._journal = journal
        self._state = journal.state
        self._membership = membership
        self.standby_versions: Callable[[], dict[str, int]] = dict
        """By address, with 0 for a standby that has not yet said."""

    def consider(self) -> None:
        # With no node yet, the first ones to come could all be older.
        if self._state.root.version < VERSION and self._state.root.nodes:
            versions = self._versions().values()
            if versions and min(versions) >= VERSION and not self._journal.storage.is_full:
                self._journal.allow_version(VERSION)
                self._journal.record(Upgraded(VERSION))
                logger.info("every master and node supports a newer version", version=VERSION)

    def describe(self) -> dict[str, Any]:
        current = self._state.root.version
        versions = self._versions() if current < VERSION else {}
        return {
            "version": current,
            "features": features_after(current),
            # With those that have yet to say, such as a dead node after the master's restart.
            "waits_for": [name for name, version in versions.items() if version < VERSION],
        }

    def warnings(self) -> list[str]:
        current = self._state.root.version
        if current >= VERSION:
            return []
        behind = [name for name, version in self._versions().items() if 0 < version < VERSION]
        waiting = "; ".join(features_after(current))
        return [f"upgrade Blizzard on {', '.join(behind)} to get {waiting}"] if behind else []

    def _versions(self) -> dict[str, int]:
        """A dead node counts while it holds copies, since it would be refused on its return."""
        held = self._state.catalog.bytes_by_node()
        nodes = {
            f"node {node}": node_state.beat.version if node_state.beat else 0
            for node, node_state in self._membership.states.items()
            if node_state.health is not Health.DEAD or node in held
        }
        standbys = self.standby_versions().items() if nodes else ()
        return nodes | {f"the master at {address}": version for address, version in standbys}
