"""Whether a standby may take the lead. etcd's compare-and-swap settles who does.

The group record lists instances (runs of a process), not directories. A listed instance holds
everything ever confirmed. A restarted master should too, but its directory may have been restored
from a backup: so it first hears what the nodes and the other masters know.
"""

import structlog

from blizzard.actors.master.failover.group_record import GROUP_RECORD_VERSION, GroupRecord
from blizzard.actors.master.state.tables import State
from blizzard.actors.runtime.contract import Outbox, Peer
from blizzard.actors.runtime.storage.directory import Identity
from blizzard.wire.group import Canvass, MasterInstance
from blizzard.wire.messages import Heartbeat

_CANVASS_SECONDS = 0.1
# Longer than a call to etcd can take, since a master canvasses only between calls.
_CANVASS_HOLDS_SECONDS = 3.0
_COURTESY_SECONDS = 0.5
# How long to wait for masters and nodes that have not been heard from.
_LISTED_WAIT_SECONDS = 0.3
_FOUNDER_WAIT_SECONDS = 1.0
_RESTARTED_WAIT_SECONDS = 3.0
_NO_NODES_WAIT_SECONDS = 30.0

logger = structlog.get_logger()


class Election:
    def __init__(self, instance: MasterInstance, publisher: str, outbox: Outbox) -> None:
        self._instance = instance
        self._publisher = publisher
        self._outbox = outbox
        self._beats: dict[str, Heartbeat] = {}
        self._rivals: dict[MasterInstance, tuple[Canvass, float]] = {}
        self._canvassed = float("-inf")
        self._vacant_since: float | None = None
        self._last_obstacle = ""

    def on_heartbeat(self, beat: Heartbeat) -> None:
        earlier = self._beats.get(beat.node)
        if earlier is None or _reach(beat) >= _reach(earlier):
            self._beats[beat.node] = beat

    def on_canvass(self, canvass: Canvass, now: float) -> None:
        self._rivals[canvass.instance] = canvass, now

    def answer(self, peer: Peer, canvass: Canvass, state: State) -> None:
        """A master that cannot reach etcd makes no bid, but can still warn one that is behind."""
        if isinstance(peer, bytes) and _position(state) > (canvass.epoch, canvass.index):
            self._outbox.send(peer, Canvass(self._instance, *_position(state)))

    def call_off(self) -> None:
        self._vacant_since, self._last_obstacle = None, ""

    def bid(
        self, group_record: GroupRecord | None, state: State, identity: Identity, now: float
    ) -> GroupRecord | None:
        """For when nobody leads: the group record to swap in, or None if this master must wait."""
        if self._vacant_since is None:
            self._vacant_since = now
        waited = now - self._vacant_since
        if obstacle := self._obstacle(group_record, state, identity):
            self._explain(obstacle, waited)
            return None
        if group_record is None:
            group_record = GroupRecord(GROUP_RECORD_VERSION, identity.cluster, 0, 0, None, "", ())
        others = [instance for instance in group_record.in_sync if instance.id != self._instance.id]
        self._canvass(others, state, now)
        rivals = self._rivals_among(others, now)
        is_listed, position = self._instance in group_record.in_sync, _position(state)
        for rival in rivals:
            if not is_listed and (rival.epoch, rival.index) > position:
                self._explain(
                    f"the master at {rival.instance.address} has a later state. See why that one "
                    "does not lead, or stop it",
                    waited,
                )
                return None
            # Either may lead, but a rival that is listed or further ahead gets the first try.
            is_better = (rival.instance in others, rival.epoch, rival.index) > (
                is_listed,
                *position,
            )
            if is_better and waited < _COURTESY_SECONDS:
                return None
        unheard = [
            instance
            for instance in others
            if all(each.instance.id != instance.id for each in rivals)
        ]
        # If this master led from a backup, its snapshot would overwrite the only current state.
        if not is_listed and unheard and self._hears_no_node(state, identity):
            self._explain(
                "neither a node nor the other masters can tell it that its state is the latest. "
                "Start them, or see `blizzard promote --help`",
                waited,
            )
            return None
        if waited < self._wait(group_record, unheard, state, identity):
            return None
        epoch = max(group_record.epoch, state.root.epoch) + 1
        # The others stay listed, so that nothing is confirmed on one disk while they reconnect.
        in_sync = (
            self._instance,
            *(instance for instance in others if instance != group_record.leader),
        )
        serial = group_record.serial + 1
        return GroupRecord(
            GROUP_RECORD_VERSION,
            group_record.cluster,
            epoch,
            serial,
            self._instance,
            self._publisher,
            in_sync,
        )

    def _explain(self, obstacle: str, waited: float) -> None:
        if obstacle != self._last_obstacle and waited > _RESTARTED_WAIT_SECONDS:
            self._last_obstacle = obstacle
            logger.warning(f"nobody leads, and this master may not: {obstacle}")

    def _obstacle(self, group_record: GroupRecord | None, state: State, identity: Identity) -> str:
        if group_record is None and identity.group:
            return (
                "etcd has lost the group's record. If no leader returns to write it again, "
                "run `blizzard promote` on the directory of the master that led last"
            )
        if group_record is not None and all(
            instance.id != identity.id for instance in group_record.in_sync
        ):
            listed = ", ".join(instance.address or instance.id for instance in group_record.in_sync)
            return f"it is not in sync. Start {listed}, or see `blizzard promote --help`"
        for beat in self._beats.values():
            if beat.cluster == identity.cluster and beat.seen and not state.has_history(beat.seen):
                return (
                    f"node {beat.node} has seen a later state, as if this one were restored from "
                    "a backup. Start another master, or run `blizzard recover`"
                )
            if group_record is None and beat.cluster and state.is_empty:
                return (
                    f"it is empty, and node {beat.node} belongs to a cluster already. "
                    "Start that cluster's master with --etcd"
                )
        return ""

    def _wait(
        self,
        group_record: GroupRecord,
        unheard: list[MasterInstance],
        state: State,
        identity: Identity,
    ) -> float:
        if self._instance in group_record.in_sync:
            return (
                _LISTED_WAIT_SECONDS
                if any(instance != group_record.leader for instance in unheard)
                else 0.0
            )
        nodes = state.root.nodes
        if state.is_empty:
            return _RESTARTED_WAIT_SECONDS if unheard else _FOUNDER_WAIT_SECONDS
        if self._hears_no_node(state, identity):
            return _NO_NODES_WAIT_SECONDS
        if unheard or not nodes.keys() <= self._beats.keys():
            return _RESTARTED_WAIT_SECONDS
        return 0.0 if nodes else _FOUNDER_WAIT_SECONDS

    def _hears_no_node(self, state: State, identity: Identity) -> bool:
        nodes = state.root.nodes
        return bool(nodes) and not any(
            beat.cluster == identity.cluster or node in nodes for node, beat in self._beats.items()
        )

    def _canvass(self, others: list[MasterInstance], state: State, now: float) -> None:
        if now - self._canvassed >= _CANVASS_SECONDS:
            self._canvassed = now
            for address in dict.fromkeys(
                instance.address for instance in others if instance.address
            ):
                self._outbox.send(address, Canvass(self._instance, *_position(state)))

    def _rivals_among(self, others: list[MasterInstance], now: float) -> list[Canvass]:
        self._rivals = {
            instance: heard
            for instance, heard in self._rivals.items()
            if now - heard[1] < _CANVASS_HOLDS_SECONDS
        }
        listed = {instance.id for instance in others}
        return [canvass for canvass, _ in self._rivals.values() if canvass.instance.id in listed]


def _position(state: State) -> tuple[int, int]:
    return state.root.epoch, state.root.index


def _reach(beat: Heartbeat) -> int:
    return -1 if beat.seen is None else beat.seen.index
