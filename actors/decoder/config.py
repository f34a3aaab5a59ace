"""A Pinot-style stream config: where the records come from, and how rows are laid out."""

import difflib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from blizzard.actors.decoder.errors import BadConfig
from blizzard.wire.dynamodb.changes import Change
from blizzard.wire.dynamodb.records import decode_changes
from blizzard.wire.dynamodb.rows import RowLayout, encode_json
from blizzard.wire.errors import InvalidArgument

STREAM_TYPES = ("blizzard", "kafka", "kinesis", "dynamodb")

_TIME_COLUMN = "prop.dynamodb.timeColumnName"
_TIME_COLUMN_ALIAS = "prop.dynamodb.timeColumn"
_DELETE_COLUMN = "prop.dynamodb.deleteColumnName"
_ENVELOPE_PROPERTIES = "prop.dynamodb.envelope.decoder.prop."
# Class names are only compared, never loaded.
_CLASSES = {
    "class.name": "ai.startree.pinot.plugin.inputformat.dynamodb.DynamoDbMessageDecoder",
    "prop.dynamodb.envelope.decoder.class.name": (
        "org.apache.pinot.plugin.inputformat.json.JSONMessageDecoder"
    ),
}
_DECODER_KEYS = [
    _TIME_COLUMN,
    _TIME_COLUMN_ALIAS,
    _DELETE_COLUMN,
    "prop.dynamodb.source",
    *_CLASSES,
]
_DECODER_PREFIX = re.compile(r"stream\.([^.]+)\.decoder\.")


@dataclass(frozen=True)
class StreamConfig:
    """Where messages come from, and how they become rows."""

    path: Path
    layout: RowLayout
    settings: dict[str, object]
    key_names: tuple[str, ...] = ()
    """The primary key, from `--key` or the schema; empty if only the records name it."""
    flush_rows: int = 10_000
    """Rows are made durable once this many are waiting."""
    flush_seconds: float = 6 * 3600.0
    """Rows are made durable once the oldest has waited this long."""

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
        bare = {k: str(v) for k, v in self.settings.items() if not k.startswith("stream.")}
        return bare | {
            k.removeprefix(prefix): str(v) for k, v in self.settings.items() if k.startswith(prefix)
        }

    def decode(self, message: bytes) -> list[Change]:
        """Return every change in one message, or raise `MalformedRecord`."""
        return decode_changes(message.removeprefix(b"\xef\xbb\xbf"))

    def encode(self, change: Change) -> tuple[bytes, bytes]:
        """Return the flat JSON row and its primary key, or raise `MalformedRecord`."""
        key = encode_json(dict(sorted(change.key.items())))
        return encode_json(self.layout.row(change)), key

    def _require(self, key: str) -> str:
        value = self.settings.get(key)
        if not isinstance(value, str) or not value:
            raise BadConfig(f'{self.path}: set "{key}" in "streamConfigs" to a string')
        return value


def load_config(
    path: Path, schema: Path | None = None, key_names: Sequence[str] = ()
) -> StreamConfig:
    """Read a stream or table config. `schema` is `--schema`, and `key_names` is `--key`.

    Full exports name no keys, so `decode` needs `key_names` (or the schema's) to find them.
    """
    try:
        document = json.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadConfig(f"cannot read the config {path}: {error.strerror}") from None
    except ValueError as error:
        raise BadConfig(f"{path} is not valid JSON in UTF-8: {error}") from None
    settings = document.get("streamConfigs", document) if isinstance(document, dict) else None
    if not isinstance(settings, dict) or not any(key.startswith("stream") for key in settings):
        raise BadConfig(f'{path} has no stream settings; expected {{"streamConfigs": {{...}}}}')
    try:
        return StreamConfig(
            path, _row_layout(_decoder_settings(settings)), settings, tuple(key_names)
        )
    except (BadConfig, InvalidArgument) as error:
        raise BadConfig(f"{path}: {error}") from None


def _decoder_settings(settings: dict[str, object]) -> dict[str, str]:
    """Check the `stream.<type>.decoder.` keys, and return them without that prefix."""
    found: dict[str, str] = {}
    for key, value in settings.items():
        # StarTree documents these keys under stream.kafka whatever the stream, so any type's
        # count, and the config's own type has the last word.
        prefix = _DECODER_PREFIX.match(key)
        if prefix is None:
            continue
        name = key[prefix.end() :]
        if name.startswith(_ENVELOPE_PROPERTIES):
            continue
        if name not in _DECODER_KEYS:
            [closest] = difflib.get_close_matches(name, _DECODER_KEYS, n=1, cutoff=0)
            raise BadConfig(f'"{key}" is not a decoder key; the closest is "{prefix[0]}{closest}"')
        if not isinstance(value, str):
            raise BadConfig(f'"{key}" must be a string')
        if name in _CLASSES and value != _CLASSES[name]:
            raise BadConfig(f'"{key}" is "{value}", but only "{_CLASSES[name]}" is supported')
        if name not in found or prefix[1] == settings.get("streamType"):
            found[name] = value
    return found


def _row_layout(decoder: dict[str, str]) -> RowLayout:
    default = RowLayout()
    return RowLayout(
        time_column=decoder.get(_TIME_COLUMN, decoder.get(_TIME_COLUMN_ALIAS, default.time_column)),
        delete_column=decoder.get(_DELETE_COLUMN, default.delete_column),
    )
