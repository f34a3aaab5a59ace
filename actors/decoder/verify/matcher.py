"""The row and the key that an item should have in the mirror, and the way back for keys."""

import base64
from decimal import Decimal
from typing import NamedTuple

import msgspec
from msgspec import Raw

from blizzard.actors.decoder.config.loading import StreamConfig
from blizzard.actors.decoder.rows.columns import as_text
from blizzard.actors.decoder.rows.layout import encode_json
from blizzard.actors.decoder.sinks.table import TableSink, key_text
from blizzard.actors.decoder.sources.table import Description, TaggedKey, as_record, key_of
from blizzard.actors.decoder.verify.comparison import differing_names
from blizzard.actors.decoder.verify.ledger import Suspect
from blizzard.wire.dynamodb.attributes import Item, decode_binary
from blizzard.wire.dynamodb.changes import Change
from blizzard.wire.dynamodb.errors import MalformedRecord
from blizzard.wire.dynamodb.numbers import decode_number
from blizzard.wire.dynamodb.records import decode_changes

REJECTED = "rejected"
# What DynamoDB allows in a partition key and a sort key. It refuses to look for any other.
_KEY_BYTES_MAX = (2048, 1024)
_DIGITS_MAX, _EXPONENTS = 38, range(-130, 126)

decode_key = msgspec.json.Decoder(dict, float_hook=Decimal).decode


class Read(NamedTuple):
    """An item, and the change that it makes or the reason that it makes none."""

    key: str
    table_key: str
    item: Raw
    change: Change | str


class Matcher:
    def __init__(self, config: StreamConfig, description: Description, sink: TableSink) -> None:
        self._config = config
        self._description = description
        self._sink = sink

    def finding(self, read: Read | None, row: Item | None) -> str:
        """How the two differ, or nothing."""
        if read is None:
            return "" if row is None else "extra"
        if isinstance(read.change, str):
            return f"{REJECTED} {read.change}"
        if row is None:
            return "missing"
        expected = self._sink.as_stored(read.change.item)
        if names := differing_names(expected, row, read.item):
            # What transforms take from a record's time or kind is not the item's to say.
            key = msgspec.json.decode(read.table_key)
            record = as_record(
                key, read.item, self._description, 10**9, eventName="MODIFY", SequenceNumber="1"
            )
            other = self._sink.as_stored(self._config.shaper.decode(record)[0].item)
            names = [name for name in names if expected.get(name) == other.get(name)]
        return f"different {encode_json(names).decode()}" if names else ""

    def decode(self, item: Raw, at: float) -> Read:
        key = key_of(item, self._description)
        table_key = msgspec.json.encode(key).decode()
        try:
            record = as_record(key, item, self._description, at)
            [change] = self._config.shaper.decode(record)
            self._sink.check_key(change.key, key_text(change.key))
        except MalformedRecord as error:
            return Read(self._decoded_key(table_key)[0], table_key, item, str(error))
        return Read(self.spelt(change.key), table_key, item, change)

    def spelt(self, key: Item) -> str:
        """A key as the mirror holds it, which names it in the ledger and the output."""
        stored = self._sink.as_stored(key)
        return encode_json(
            {name: stored.get(name) for name in self._description.key_types}
        ).decode()

    def mirror_key(self, suspect: Suspect) -> Item:
        if suspect.table_key is None:
            return dict(decode_key(suspect.key))
        return self._decoded_key(suspect.table_key)[1]

    def table_key(self, key: Item) -> str | None:
        """The key of the item that would make this row, if there can be one."""
        tagged = _tagged(key, self._description)
        text = encode_json(tagged).decode()
        return text if tagged and self._decoded_key(text)[0] == self.spelt(key) else None

    def _decoded_key(self, table_key: str) -> tuple[str, Item]:
        """The mirror's key for one of the table's, after its spelling."""
        record = as_record(msgspec.json.decode(table_key), None, self._description, 0)
        try:
            [change] = self._config.shaper.decode(record)
        except MalformedRecord:
            [change] = decode_changes(record)
        return self.spelt(change.key), change.key


def _tagged(key: Item, table: Description) -> TaggedKey | None:
    tagged = {name: {tag: as_text(key[name])} for name, tag in table.key_types.items()}
    for (name, tag), bytes_max in zip(table.key_types.items(), _KEY_BYTES_MAX, strict=False):
        if key[name] is None or not _is_allowed(tag, tagged[name][tag], bytes_max):
            return None
    return tagged


def _is_allowed(tag: str, text: str, bytes_max: int) -> bool:
    try:
        if tag == "N":
            number = Decimal(decode_number(text))
            digits = "".join(map(str, number.as_tuple().digits)).strip("0")
            return len(digits) <= _DIGITS_MAX and number.adjusted() in _EXPONENTS
        value = base64.b64decode(decode_binary(text)) if tag == "B" else text.encode()
    except MalformedRecord:
        return False
    return 0 < len(value) <= bytes_max
