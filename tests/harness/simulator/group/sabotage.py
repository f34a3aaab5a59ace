"""Each rule of failover, as the patch that takes it out."""

from typing import Any

from msgspec.structs import replace

from blizzard.actors.master.failover.election import Election
from blizzard.actors.master.failover.group_record import GroupRecord
from blizzard.actors.master.failover.leader import Leader
from blizzard.actors.node.cluster_link import ClusterLink
from blizzard.wire.group import Canvass, MasterInstance
from blizzard.wire.messages import Heartbeat

_bid = Election.bid
_on_heartbeat = Election.on_heartbeat
_rivals_among = Election._rivals_among


def _keeping_up(leader: Leader, now: float) -> set[MasterInstance]:
    return {instance for instance, each in leader._shipping.followers.items() if each.keeps_up(now)}


def _listed(leader: Leader, _now: float) -> set[MasterInstance]:
    return set(leader._group_record.in_sync[1:])


def _listed_or_keeping_up(leader: Leader, now: float) -> set[MasterInstance]:
    return _listed(leader, now) | _keeping_up(leader, now)


def _bid_as_if_listed(
    election: Election, group_record: GroupRecord | None, *rest: Any
) -> GroupRecord | None:
    if group_record is not None and all(
        instance.id != election._instance.id for instance in group_record.in_sync
    ):
        group_record = replace(group_record, in_sync=(*group_record.in_sync, election._instance))
    return _bid(election, group_record, *rest)


def _hear_node_but_not_its_stamp(election: Election, beat: Heartbeat) -> None:
    _on_heartbeat(election, replace(beat, seen=None))


def _rivals_without_positions(election: Election, *arguments: Any) -> list[Canvass]:
    return [replace(each, epoch=0, index=0) for each in _rivals_among(election, *arguments)]


RULES: dict[str, tuple[type, str, object]] = {
    "replies wait for standbys": (Leader, "_awaited", lambda *_: set()),
    "wait until etcd has dropped": (Leader, "_awaited", _keeping_up),
    "wait before listing": (Leader, "_awaited", _listed),
    "wait out a failed swap": (Leader, "_awaited", _listed_or_keeping_up),
    "only the listed lead": (Election, "bid", _bid_as_if_listed),
    # It then leads on its own word when nobody speaks, but still heeds a warning.
    "trust no restored master": (Election, "_hears_no_node", lambda *_: False),
    "hear the nodes": (Election, "on_heartbeat", _hear_node_but_not_its_stamp),
    "hear the other masters": (Election, "_rivals_among", _rivals_without_positions),
    "nodes follow one history": (ClusterLink, "_follows", lambda *_: True),
}
