"""Loads a stream or table config and a schema into one `StreamConfig`."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from blizzard.actors.decoder.config import stream
from blizzard.actors.decoder.config.documents import errors_prefixed, read_document
from blizzard.actors.decoder.config.envelopes import Envelope, load_envelope
from blizzard.actors.decoder.config.placeholders import fill_placeholders
from blizzard.actors.decoder.config.schema import Schema, read_schema
from blizzard.actors.decoder.config.table import Table, read_table
from blizzard.actors.decoder.errors import BadConfig
from blizzard.actors.decoder.rows.columns import as_hex
from blizzard.actors.decoder.rows.layout import RowLayout, encode_json
from blizzard.actors.decoder.rows.shaping import Shaper
from blizzard.actors.decoder.rows.transforms import references
from blizzard.wire.dynamodb.changes import Change
from blizzard.wire.dynamodb.errors import WrongKey

STREAM_TYPES = ("blizzard", "kafka", "kinesis", "dynamodb")


@dataclass(frozen=True)
class StreamConfig:
    """Where messages come from, and how they become rows."""

    path: Path
    layout: RowLayout
    settings: dict[str, str]
    key_names: tuple[str, ...]
    """The primary key, from `--key` or the schema; empty if only the records name it."""
    flush_rows: int
    """Rows are made durable once this many are waiting."""
    flush_seconds: float
    """Rows are made durable once the oldest has waited this long."""
    envelope: Envelope | None
    """What turns a message into JSON, unless it is JSON already."""
    shaper: Shaper

    @property
    def stream_type(self) -> str:
        """One of `STREAM_TYPES`."""
        stream_type = self._require("streamType")
        if stream_type not in STREAM_TYPES:
            raise BadConfig(
                f'{self.path}: the stream type "{stream_type}" is not supported; '
                f'set "streamType" to one of {", ".join(STREAM_TYPES)}'
            )
        return stream_type

    @property
    def topic(self) -> str:
        return self._require(f"stream.{self.stream_type}.topic.name")

    @property
    def properties(self) -> dict[str, str]:
        """The stream's keys less `stream.<type>.`, and unprefixed ones such as `region`."""
        prefix = f"stream.{self.stream_type}."
        settings = self.settings.items()
        bare = {key: value for key, value in settings if not key.startswith("stream.")}
        return bare | {
            key[len(prefix) :]: value for key, value in settings if key.startswith(prefix)
        }

    def decode(self, message: bytes, as_of_ns: int | None = None) -> list[Change]:
        """Return every change in one message, or raise `MalformedRecord`."""
        text = self.envelope.open(message) if self.envelope else message
        return self.shaper.decode(text.removeprefix(codecs.BOM_UTF8), as_of_ns)

    def encode(self, change: Change) -> tuple[bytes, bytes]:
        """Return the flat JSON row and its primary key, or raise `MalformedRecord`.

        The key is empty for a line of a full export when no key attributes are known.
        """
        self.check_key(change)
        key = encode_json(dict(sorted(change.key.items()))) if change.key else b""
        return encode_json(self.layout.row(change)), key

    def encode_for_pinot(self, change: Change) -> tuple[bytes, bytes]:
        """Like `encode`, with `BYTES` columns in hex, which is how Pinot's JSON decoder reads them.

        The key stays as it is, and so does the partition that it hashes to.
        """
        if not self.shaper.binary_columns:
            return self.encode(change)
        item = change.item.copy()
        for name in item.keys() & self.shaper.binary_columns:
            item[name] = as_hex(item[name])
        return self.encode(replace(change, item=item))

    def check_key(self, change: Change) -> None:
        """Refuse a record whose key attributes are not those in `key_names`."""
        if self.key_names and change.key.keys() != set(self.key_names):
            raise WrongKey(
                f"its key is ({', '.join(change.key)}), not ({', '.join(self.key_names)}); "
                "check --key and the schema's primaryKeyColumns"
            )

    def _require(self, key: str) -> str:
        if not self.settings.get(key):
            raise BadConfig(f'{self.path}: set "{key}" in "streamConfigs"')
        return self.settings[key]


def load_config(
    path: Path | None,
    schema: Path | None = None,
    key_names: Sequence[str] = (),
    *,
    time_column: str | None = None,
    delete_column: str | None = None,
) -> StreamConfig:
    """Read a stream or table config, and a schema. The other arguments override or add to them.

    Full exports name no keys, so only `key_names` or the schema can.
    """
    with errors_prefixed(path):
        table = read_table(fill_placeholders(read_document(path))) if path else Table()
        decoder = stream.decoder_settings(table.settings)
        layout = stream.row_layout(decoder, time_column, delete_column)
        table.check_upsert_columns(layout)
    with errors_prefixed(schema):
        declared = read_schema(read_document(schema), layout) if schema else Schema()
        if key_names and declared.key_names and set(key_names) != set(declared.key_names):
            raise BadConfig(
                f'"primaryKeyColumns" is ({", ".join(declared.key_names)}), but --key is '
                f"({', '.join(key_names)}); leave out --key"
            )
    key = tuple(key_names or declared.key_names)
    transforms = declared.transforms | table.transforms
    layout = RowLayout(layout.time_column, layout.delete_column, declared.column_types())
    with errors_prefixed(path or schema):
        reads_records = any("dynamodb" in references(each) for each in transforms.values())
        flattens = stream.flattens(decoder, reads_records)
        return StreamConfig(
            path or Path(),
            layout,
            table.settings,
            key,
            stream.flush_rows(table.settings),
            stream.flush_seconds(table.settings),
            load_envelope(*stream.envelope_settings(decoder)),
            Shaper(layout, key, transforms, declared.columns, flattens=flattens),
        )
