"""A change as a flat row: its attributes, its time and whether it is a deletion."""

import msgspec
from msgspec import Struct

from blizzard.wire.dynamodb.attributes import Item
from blizzard.wire.dynamodb.changes import Change
from blizzard.wire.dynamodb.times import NS_PER_MS
from blizzard.wire.errors import InvalidArgument

encode_json = msgspec.json.Encoder(decimal_format="number").encode


class RowLayout(Struct, frozen=True):
    """The two columns that a row has besides its attributes, and any that a schema declares."""

    time_column: str = "_time"
    delete_column: str = "_deleted"
    declared: tuple[tuple[str, str], ...] = ()
    """The name and Pinot type of each of a schema's columns. A multi-valued one counts as JSON."""

    def __post_init__(self) -> None:
        if not self.time_column or not self.delete_column:
            raise InvalidArgument("the time column and the delete column each need a name")
        if self.time_column.lower() == self.delete_column.lower():
            raise InvalidArgument(
                f"the time column and the delete column are both called {self.time_column!r}; "
                "rename one of them"
            )

    def row(self, change: Change) -> Item:
        """Flatten `change`. An attribute named like either column gains a trailing underscore."""
        row = change.item.copy()
        if self.time_column in row or self.delete_column in row:
            self._move_clashes_aside(row)
        time_ns = change.time_ns
        row[self.time_column] = None if time_ns is None else time_ns // NS_PER_MS
        row[self.delete_column] = change.deleted
        return row

    def _move_clashes_aside(self, row: Item) -> None:
        reserved = (self.time_column, self.delete_column)
        for name in reserved:
            if name in row:
                spare = name
                while spare in row or spare in reserved:
                    spare += "_"
                row[spare] = row.pop(name)


def time_ms(change: Change) -> int | None:
    """The time column's value: epoch milliseconds, with finer parts cut off."""
    return None if change.time_ns is None else change.time_ns // NS_PER_MS
