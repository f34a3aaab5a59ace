"""A decoded change, and the rule for which of two changes to a key stands."""

import re
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from blizzard.wire.dynamodb.attributes import Item
from blizzard.wire.dynamodb.errors import WrongKey
from blizzard.wire.dynamodb.times import NS_PER_SECOND

_TABLE_ARN = re.compile(r"arn:[^:]*:dynamodb:[^:]*:[^:]*:table/([^/]+)")


class Change(Struct, gc=False):
    """What one record says, whatever shape it came in."""

    key: Item
    """Empty for a line of a full export, until `keyed_by` finds it."""
    item: Item
    """The key and the new image; for a deletion, the key and the old image."""
    deleted: bool
    has_image: bool
    time_ns: int | None
    sequence: str | None
    table_name: str | None = None
    source_arn: str | None = None
    exported: bool = False
    """Whether it is a copy of an item and not a change. Its time, if any, is when it was so."""
    in_seconds: bool = False
    """Whether the time was rounded down to a second, as DynamoDB Streams does."""

    @property
    def table(self) -> str | None:
        """The DynamoDB table, if the record names it."""
        return self.table_name or _table_of(self.source_arn)

    def keyed_by(self, names: Sequence[str]) -> "Change":
        """The same change, with these attributes of its item as the key."""
        for name in names:
            if self.item.get(name) is None:
                raise WrongKey(f"the item lacks the key attribute {name!r}; check --key")
        return replace(self, key={name: self.item[name] for name in names})


@lru_cache(maxsize=4)
def _table_of(arn: str | None) -> str | None:
    found = _TABLE_ARN.match(arn or "")
    return found[1] if found else None


class KeyState(Struct, array_like=True, gc=False):
    """What a table remembers of a key. It outlives the row, so a late update cannot revive it."""

    deleted: bool
    time_ns: int | None
    sequence: str | None
    exported: bool = False
    in_seconds: bool = False


def state_after(change: Change) -> KeyState:
    return KeyState(
        change.deleted, change.time_ns, change.sequence, change.exported, change.in_seconds
    )


def is_blank(change: Change, state: KeyState) -> bool:
    """A stream without new images does not say what an item became. A stale row beats a blank."""
    return not (change.has_image or change.deleted or state.deleted)


def is_outdated(change: Change, state: KeyState) -> bool:
    """Whether a table holds something later than `change`: by time, then sequence, then arrival."""
    new_time, old_time = change.time_ns, state.time_ns
    if new_time is None or old_time is None:
        # An item of unknown age is the oldest of all, and no item outranks an undated change.
        if change.exported:
            return not state.exported or old_time is not None
    elif new_time // NS_PER_SECOND != old_time // NS_PER_SECOND:
        return new_time < old_time
    elif new_time != old_time or change.exported or state.exported:
        # A rounded time may be any moment of its second, and its stream goes on to bring that
        # second's last change. So it is never the earlier, and beats what no stream has numbered.
        is_new_rounded = _is_rounded(change)
        if not is_new_rounded and _is_rounded(state):
            return not change.sequence
        if not is_new_rounded and new_time != old_time:
            return new_time < old_time
        if change.exported:
            return not state.exported
    new, old = change.sequence, state.sequence
    if new and old and new.isdecimal() and old.isdecimal():
        # Padding compares them as integers, at any length.
        return new.zfill(len(old)) < old.zfill(len(new))
    return False


def _is_rounded(entry: Change | KeyState) -> bool:
    # States that the first release stored lack the flag. Only Streams gives sequence numbers.
    return entry.in_seconds or (bool(entry.sequence) and not (entry.time_ns or 0) % NS_PER_SECOND)
