"""A decoded change, and the rule for which of two changes to a key stands."""

from msgspec import Struct

from blizzard.wire.dynamodb.attributes import Item


class Change(Struct, gc=False):
    """What one record says, whatever shape it came in."""

    key: Item
    item: Item
    """The key and the new image; for a deletion, the key and the old image."""
    deleted: bool
    has_image: bool
    time_ns: int | None
    sequence: str | None


class KeyState(Struct, array_like=True, gc=False):
    """What a table remembers of a key. It outlives the row, so a late update cannot revive it."""

    deleted: bool
    time_ns: int | None
    sequence: str | None


def supersedes(change: Change, state: KeyState | None) -> bool:
    """Whether `change` replaces what a table holds: by time, then sequence, then arrival."""
    if state is None:
        return True
    if not (change.has_image or change.deleted or state.deleted):
        # Such a stream says that the item changed but not to what; blanking the row loses more.
        return False
    if change.time_ns is not None and state.time_ns is not None and change.time_ns != state.time_ns:
        return change.time_ns > state.time_ns
    new, old = change.sequence, state.sequence
    if new and old and new.isdecimal() and old.isdecimal():
        # Padding compares them as integers, at any length.
        return new.zfill(len(old)) >= old.zfill(len(new))
    return True
