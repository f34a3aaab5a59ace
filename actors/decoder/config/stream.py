"""The keys of `streamConfigs` that say how to decode and when to flush."""

import difflib
import re

from blizzard.actors.decoder.errors import BadConfig
from blizzard.actors.decoder.rows.layout import RowLayout

# Class names are only compared, never loaded.
_DYNAMODB_DECODER = "ai.startree.pinot.plugin.inputformat.dynamodb.DynamoDbMessageDecoder"
JSON_DECODERS = (
    "org.apache.pinot.plugin.inputformat.json.JSONMessageDecoder",
    "org.apache.pinot.plugin.stream.kafka.KafkaJSONMessageDecoder",
)

_CLASS = "class.name"
_TIME_COLUMN = "prop.dynamodb.timeColumnName"
_TIME_COLUMN_ALIAS = "prop.dynamodb.timeColumn"
_DELETE_COLUMN = "prop.dynamodb.deleteColumnName"
_ENVELOPE_CLASS = "prop.dynamodb.envelope.decoder.class.name"
_ENVELOPE_PROPERTIES = "prop.dynamodb.envelope.decoder.prop."
_IGNORED = "prop.dynamodb.source"
_DECODER_KEYS = [
    _CLASS,
    _TIME_COLUMN,
    _TIME_COLUMN_ALIAS,
    _DELETE_COLUMN,
    _ENVELOPE_CLASS,
    _IGNORED,
]
_DECODER_KEY = re.compile(r"stream\.([^.]+)\.decoder\.(.*)")
# A difflib ratio, high enough that none of Pinot's other keys passes for a misspelt decoder key.
_MISSPELLING_SIMILARITY = 0.85

_FLUSH = "realtime.segment.flush.threshold."
_FLUSH_ROWS_DEFAULT = 10_000
_FLUSH_SECONDS_DEFAULT = 6 * 3600.0
_COUNT = re.compile(r"[0-9]{1,18}")
_PERIOD = re.compile(r"(?:([0-9]{1,9})d)?(?:([0-9]{1,9})h)?(?:([0-9]{1,9})m)?(?:([0-9]{1,9})s)?")
_SECONDS_PER_PART = (86_400, 3600, 60, 1)


def decoder_settings(settings: dict[str, str]) -> dict[str, str]:
    """Check the `stream.<type>.decoder.` keys, and return them without that prefix."""
    found: dict[str, str] = {}
    own_type = settings.get("streamType", "kafka")
    for key, value in settings.items():
        parts = _DECODER_KEY.fullmatch(key)
        if parts is None:
            _refuse_if_meant_for_decoder(key, own_type)
            continue
        stream_type, name = parts.groups()
        if name not in _DECODER_KEYS and not name.startswith(_ENVELOPE_PROPERTIES):
            raise _misspelt(key, name, stream_type)
        # StarTree documents these keys under stream.kafka whatever the stream, so they are
        # accepted under any type. Those under the config's own type win.
        if name not in found or stream_type == own_type:
            found[name] = value
    return found


def row_layout(decoder: dict[str, str], time: str | None, delete: str | None) -> RowLayout:
    default = RowLayout()
    return RowLayout(
        time or decoder.get(_TIME_COLUMN, decoder.get(_TIME_COLUMN_ALIAS, default.time_column)),
        delete or decoder.get(_DELETE_COLUMN, default.delete_column),
    )


def flattens(decoder: dict[str, str], transforms_read_records: bool) -> bool:
    """Whether every attribute becomes a column, rather than only what transforms pick out."""
    name = decoder.get(_CLASS)
    if name == _DYNAMODB_DECODER or (name is None and not transforms_read_records):
        return True
    if transforms_read_records and name in (None, *JSON_DECODERS):
        return False
    raise BadConfig(
        f'"decoder.{_CLASS}" is "{name}", but only "{_DYNAMODB_DECODER}" is supported, or the JSON '
        'decoder with "transformConfigs" that read `dynamodb`'
    )


def envelope_settings(decoder: dict[str, str]) -> tuple[str, dict[str, str]]:
    """The envelope decoder's class name and properties."""
    return decoder.get(_ENVELOPE_CLASS, JSON_DECODERS[0]), {
        name.removeprefix(_ENVELOPE_PROPERTIES): value
        for name, value in decoder.items()
        if name.startswith(_ENVELOPE_PROPERTIES)
    }


def flush_rows(settings: dict[str, str]) -> int:
    # `size` is the older name of `rows`, and 0 leaves the choice to us.
    key = _FLUSH + ("rows" if _FLUSH + "rows" in settings else "size")
    text = settings.get(key, "0")
    if not _COUNT.fullmatch(text):
        raise BadConfig(f'"{key}" is "{text}"; it must be a number of rows, such as 10000')
    return int(text) or _FLUSH_ROWS_DEFAULT


def flush_seconds(settings: dict[str, str]) -> float:
    text = settings.get(_FLUSH + "time")
    if text is None:
        return _FLUSH_SECONDS_DEFAULT
    if _COUNT.fullmatch(text):
        return int(text) / 1000
    period = _PERIOD.fullmatch(text.lower())
    if not (text and period):
        raise BadConfig(
            f'"{_FLUSH}time" is "{text}"; it must be milliseconds, or a period such as 1h or 2m30s'
        )
    parts = zip(period.groups("0"), _SECONDS_PER_PART, strict=True)
    return float(sum(int(count) * seconds for count, seconds in parts))


def _refuse_if_meant_for_decoder(key: str, stream_type: str) -> None:
    """Refuse a decoder key with a mistyped prefix, which would otherwise be silently ignored."""
    name = re.sub(r"^stream\.[^.]+\.", "", key)
    spellings = [
        spelling
        for known in _DECODER_KEYS
        for spelling in ("decoder." + known, known.removeprefix("prop."))
    ]
    if difflib.get_close_matches(name, spellings, n=1, cutoff=_MISSPELLING_SIMILARITY):
        raise _misspelt(key, name, stream_type)


def _misspelt(key: str, name: str, stream_type: str) -> BadConfig:
    [closest] = difflib.get_close_matches(name, _DECODER_KEYS, n=1, cutoff=0)
    return BadConfig(
        f'"{key}" is not a decoder key; the closest is "stream.{stream_type}.decoder.{closest}"'
    )
