"""Each rule of failover, as the patch that takes it out."""

from typing import Any

from msgspec.structs import replace

from blizzard.actors.master.group.election import Election
from blizzard.actors.master.group.leader import Leader
from blizzard.actors.master.group.roll import Roll
from blizzard.actors.node.membership import Membership
from blizzard.wire.group import Seat

_bid = Election.bid


def _keeping_up(leader: Leader, now: float) -> set[Seat]:
    return {seat for seat, each in leader._shipping.followers.items() if each.keeps_up(now)}


def _listed(leader: Leader, _now: float) -> set[Seat]:
    return set(leader._roll.in_sync[1:])


def _listed_or_keeping_up(leader: Leader, now: float) -> set[Seat]:
    return _listed(leader, now) | _keeping_up(leader, now)


def _bid_as_if_listed(election: Election, roll: Roll | None, *rest: Any) -> Roll | None:
    if roll is not None and all(seat.id != election._seat.id for seat in roll.in_sync):
        roll = replace(roll, in_sync=(*roll.in_sync, election._seat))
    return _bid(election, roll, *rest)


def _bid_unwarned(election: Election, *arguments: Any) -> Roll | None:
    election._beats = {node: replace(beat, seen=None) for node, beat in election._beats.items()}
    election._rivals = {
        seat: (replace(canvass, epoch=0), heard)
        for seat, (canvass, heard) in election._rivals.items()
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
    "nodes follow one history": (Membership, "_follows", lambda *_: True),
}
