"""Today's actors pass for those of the first release when the wire hides all that is newer."""

from typing import Any

from msgspec.structs import replace

from blizzard.wire import group, messages
from blizzard.wire.messages import Message
from blizzard.wire.versions import FIRST_VERSION

_NEW_MESSAGES = {
    *(messages.InlineCommit, messages.AckEach, messages.Keep, messages.Kept),
    *(messages.FetchMany, messages.FetchedMany, messages.FetchParts, messages.FetchedParts),
    *(messages.Echo, messages.Echoed),
}
_VERSIONED = messages.Opened, messages.Heartbeat, group.Shipment
_NEW_FIELDS: dict[type[Message], dict[str, Any]] = {
    **{kind: {"version": FIRST_VERSION} for kind in (*_VERSIONED, group.SnapshotPart)},
    group.Follow: {"version": FIRST_VERSION, "hears_nodes": False},
    messages.Pong: {"version": FIRST_VERSION, "waiting": 0},
    messages.Ping: {"changed_slots": ()},
    messages.Lease: {"takes_bodies": False, "ahead": 0},
    messages.Granted: {"bodies": (), "ahead": ()},
}


def is_unknown_to_release(message: Message) -> bool:
    return type(message) in _NEW_MESSAGES


def as_released(message: Message) -> Message:
    defaults = _NEW_FIELDS.get(type(message))
    return message if defaults is None else replace(message, **defaults)
