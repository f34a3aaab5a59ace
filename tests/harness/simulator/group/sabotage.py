"""Each rule of failover, as the patch that takes it out."""

from typing import Any

from msgspec.structs import replace

from blizzard.actors.master.failover.election import Election
from blizzard.actors.master.failover.group_record import GroupRecord
from blizzard.actors.master.failover.leader import Leader
from blizzard.actors.node.cluster_link import ClusterLink
from blizzard.wire.group import MasterInstance

_bid = Election.bid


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


def _bid_unwarned(election: Election, *arguments: Any) -> GroupRecord | None:
    election._beats = {node: replace(beat, seen=None) for node, beat in election._beats.items()}
    election._rivals = {
        instance: (replace(canvass, epoch=0), heard)
        for instance, (canvass, heard) in election._rivals.items()
    }
    return _bid(election, *arguments)


RULES: dict[str, tuple[type, str, object]] = {
    "replies wait for standbys": (Leader, "_awaited", lambda *_: set()),
    "wait until etcd has dropped": (Leader, "_awaited", _keeping_up),
    "wait before listing": (Leader, "_awaited", _listed),
    "wait out a failed swap": (Leader, "_awaited", _listed_or_keeping_up),
    "only the listed lead": (Election, "bid", _bid_as_if_listed),
    "trust no restored master": (Election, "bid", _bid_unwarned),
    "hear the nodes": (Election, "bid", _bid_unwarned),
    "hear the other masters": (Election, "bid", _bid_unwarned),
    "nodes follow one history": (ClusterLink, "_follows", lambda *_: True),
}
