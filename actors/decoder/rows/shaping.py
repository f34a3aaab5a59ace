"""From a record's attributes to the columns that transforms and a schema ask for."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from blizzard.actors.decoder.rows.columns import Column
from blizzard.actors.decoder.rows.layout import RowLayout, time_ms
from blizzard.actors.decoder.rows.transforms import Expression, compute, references
from blizzard.wire.dynamodb.attributes import Item
from blizzard.wire.dynamodb.changes import Change
from blizzard.wire.dynamodb.errors import MalformedAttribute, MalformedMember, MalformedRecord
from blizzard.wire.dynamodb.records import decode_changes, parse_records
from blizzard.wire.errors import InvalidArgument


class Shaper:
    """Decodes records, then finds missing keys, computes columns and applies the schema."""

    def __init__(
        self,
        layout: RowLayout,
        key_names: Sequence[str],
        transforms: Mapping[str, Expression],
        columns: Sequence[Column] | None,
        *,
        flattens: bool,
    ) -> None:
        """Without `flattens`, attributes other than the key reach a row only by a transform."""
        self._layout = layout
        self._key_names = key_names
        self._transforms = _in_dependency_order(transforms)
        self._columns = columns
        self._flattens = flattens
        self.binary_columns = [each.name for each in columns or () if each.data_type == "BYTES"]
        self.key_is_computed = any(name in transforms for name in key_names)

    def decode(self, text: bytes | str, as_of_ns: int | None = None) -> list[Change]:
        changes = decode_changes(text, as_of_ns)
        if not (self._transforms or self._key_names or self._columns is not None):
            return changes
        records = parse_records(text) if self._transforms else [{}] * len(changes)
        if len(records) != len(changes):
            raise MalformedRecord("it has the members of two wrappers at once; keep one of them")
        shaped: list[Change] = []
        try:
            for change, record in zip(changes, records, strict=True):
                shaped.append(self._shape(change, record))
        except MalformedRecord as error:
            raise error if len(changes) == 1 else MalformedMember(len(shaped) + 1, error) from None
        return shaped

    def _shape(self, change: Change, record: Item) -> Change:
        if self._transforms:
            change = replace(change, item=self._transformed(change, record))
        if self.key_is_computed or (self._key_names and not change.key):
            change = change.keyed_by(self._key_names)
        if self._columns is None:
            return change
        key, item = change.key.copy(), change.key.copy()
        for column in self._columns:
            if column.name in key:
                key[column.name] = item[column.name] = column.convert_key(key[column.name])
            elif (value := column.convert(change.item.get(column.name))) is not None:
                item[column.name] = value
        return replace(change, key=key, item=item)

    def _transformed(self, change: Change, record: Item) -> Item:
        item = change.item.copy() if self._flattens else change.key.copy()
        added: Item = {
            self._layout.time_column: time_ms(change),
            self._layout.delete_column: change.deleted,
        }
        values = ChainMap(item, added, record)
        for name, expression in self._transforms:
            # As in Pinot, a transform fills a column and never overwrites one.
            if item.get(name) is None:
                try:
                    item[name] = compute(expression, values)
                except MalformedAttribute as error:
                    error.path.insert(0, name)
                    raise
        return item


def _in_dependency_order(transforms: Mapping[str, Expression]) -> list[tuple[str, Expression]]:
    needs = {
        name: sorted(references(expression) & transforms.keys() - {name})
        for name, expression in transforms.items()
    }
    try:
        return [(name, transforms[name]) for name in TopologicalSorter(needs).static_order()]
    except CycleError as error:
        raise InvalidArgument(
            f"the transforms of {' and '.join(error.args[1][1:])} need each other; break the cycle"
        ) from None
