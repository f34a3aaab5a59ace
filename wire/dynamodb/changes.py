"""A decoded change, and the rule for which of two changes to a key stands."""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from blizzard.wire.dynamodb.attributes import Item
from blizzard.wire.dynamodb.errors import WrongKey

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
    """Whether it is a line of a full export, which is of unknown age."""

    @property
    def table(self) -> str | None:
        """The DynamoDB table, if the record names it."""
        found = _TABLE_ARN.match(self.source_arn or "")
        return self.table_name or (found[1] if found else None)

    def keyed_by(self, names: Sequence[str]) -> "Change":
        """The same change, with these attributes of its item as the key."""
        for name in names:
            if self.item.get(name) is None:
                raise WrongKey(f"the item lacks the key attribute {name!r}; check --key")
        return replace(self, key={name: self.item[name] for name in names})


class KeyState(Struct, array_like=True, gc=False):
    """What a table remembers of a key. It outlives the row, so a late update cannot revive it."""

    deleted: bool
    time_ns: int | None
    sequence: str | None
    exported: bool = False


def supersedes(change: Change, state: KeyState | None) -> bool:
    """Whether `change` replaces what a table holds: by time, then sequence, then arrival."""
    if state is None:
        return True
    if change.exported:
        return state.exported
    if not (change.has_image or change.deleted or state.deleted):
        # A stream without new images does not say what the item became. A stale row beats a blank.
        return False
    if change.time_ns is not None and state.time_ns is not None and change.time_ns != state.time_ns:
        return change.time_ns > state.time_ns
    new, old = change.sequence, state.sequence
    if new and old and new.isdecimal() and old.isdecimal():
        # Padding compares them as integers, at any length.
        return new.zfill(len(old)) >= old.zfill(len(new))
    return True
