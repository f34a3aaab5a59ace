"""A Pinot table config: its stream and transforms, and the settings that must be refused."""

from decimal import Decimal
from typing import Any

import msgspec
from msgspec import Struct

from blizzard.actors.decoder.config.documents import parse_transform
from blizzard.actors.decoder.errors import BadConfig
from blizzard.actors.decoder.rows.columns import as_text
from blizzard.actors.decoder.rows.layout import RowLayout
from blizzard.actors.decoder.rows.transforms import Expression

_Settings = dict[str, Any]

# Each of these makes Pinot drop, merge or reshape rows.
_UNSUPPORTED = (
    "ingestionConfig.filterConfig.filterFunction",
    "ingestionConfig.aggregationConfigs",
    "ingestionConfig.complexTypeConfig",
    "ingestionConfig.enrichmentConfigs",
    "ingestionConfig.schemaConformingTransformerConfig",
    "ingestionConfig.schemaConformingTransformerV2Config",
    "upsertConfig.outOfOrderRecordColumn",
)


class _Transform(Struct, rename="camel"):
    column_name: str
    transform_function: str


class _StreamIngestion(Struct, rename="camel"):
    stream_config_maps: list[_Settings] | None = None


class _Ingestion(Struct, rename="camel"):
    stream_ingestion_config: _StreamIngestion | None = None
    transform_configs: list[_Transform] | None = None


class _Index(Struct, rename="camel"):
    stream_configs: _Settings | None = None
    aggregate_metrics: bool = False


class _Upsert(Struct, rename="camel"):
    mode: str = "FULL"
    comparison_column: str | None = None
    comparison_columns: list[str] | None = None
    delete_record_column: str | None = None


class _Dedup(Struct, rename="camel"):
    dedup_enabled: bool = True


class _Document(Struct, rename="camel"):
    table_type: str = "REALTIME"
    stream_configs: _Settings | None = None
    table_index_config: _Index | None = None
    ingestion_config: _Ingestion | None = None
    upsert_config: _Upsert | None = None
    dedup_config: _Dedup | None = None


class Table(Struct):
    """What a decoder takes from a table config."""

    settings: dict[str, str] = msgspec.field(default_factory=dict)
    transforms: dict[str, Expression] = msgspec.field(default_factory=dict)
    upsert: _Upsert = msgspec.field(default_factory=_Upsert)

    def check_upsert_columns(self, layout: RowLayout) -> None:
        """Refuse to order or delete rows by anything but the record's own time and event."""
        upsert = self.upsert
        for key, names in (
            ("comparisonColumn", [upsert.comparison_column] if upsert.comparison_column else []),
            ("comparisonColumns", upsert.comparison_columns),
        ):
            if names and names != [layout.time_column]:
                raise BadConfig(
                    f'"upsertConfig.{key}" is {", ".join(names)}, but rows are ordered only by '
                    f'the record\'s time, in "{layout.time_column}"; remove it, or name one column '
                    'both there and in "dynamodb.timeColumnName"'
                )
        if upsert.delete_record_column not in (None, layout.delete_column):
            raise BadConfig(
                f'"upsertConfig.deleteRecordColumn" is "{upsert.delete_record_column}", but only a '
                f'REMOVE deletes a row, through "{layout.delete_column}"; remove it, or name that '
                'column in "dynamodb.deleteColumnName" too'
            )


def read_table(document: dict[str, Any]) -> Table:
    """Read a table config in either layout, `{"streamConfigs": {...}}`, or its inner object."""
    if isinstance(document.get("REALTIME"), dict):
        document = document["REALTIME"]  # As Pinot's controller returns it.
    if any(key == "streamType" or key.startswith("stream.") for key in document):
        document = {"streamConfigs": document}
    parsed = msgspec.convert(document, _Document, strict=False)
    _refuse_unsupported(document, parsed)
    transforms: dict[str, Expression] = {}
    for each in (parsed.ingestion_config or _Ingestion()).transform_configs or []:
        if each.column_name in transforms:
            raise BadConfig(f'"transformConfigs" has "{each.column_name}" twice; remove one')
        transforms[each.column_name] = parse_transform(each.column_name, each.transform_function)
    settings = _stream_settings(parsed)
    if not transforms and not any(key.startswith("stream") for key in settings):
        raise BadConfig(
            'it has no stream settings; expected {"streamConfigs": {...}}, or a Pinot table '
            'config that has "streamConfigs" or "streamConfigMaps"'
        )
    return Table(settings, transforms, parsed.upsert_config or _Upsert())


def _stream_settings(parsed: _Document) -> dict[str, str]:
    ingestion = (parsed.ingestion_config or _Ingestion()).stream_ingestion_config
    streams = (ingestion or _StreamIngestion()).stream_config_maps or []
    if len(streams) > 1:
        raise BadConfig(
            f'"streamConfigMaps" lists {len(streams)} streams; run a decoder for each of them'
        )
    older = (parsed.table_index_config or _Index()).stream_configs
    settings = streams[0] if streams else older or parsed.stream_configs or {}
    for key, value in settings.items():
        is_name = key.endswith(("Column", "ColumnName", "class.name"))
        if not isinstance(value, str if is_name else str | int | Decimal | None):
            raise BadConfig(f'"{key}" must be a string')
    return {key: as_text(value) for key, value in settings.items() if value is not None}


def _refuse_unsupported(document: dict[str, Any], parsed: _Document) -> None:
    if parsed.table_type.upper() == "OFFLINE" or "OFFLINE" in document:
        raise BadConfig('an OFFLINE table has no stream; "tableType" must be REALTIME')
    if parsed.table_type.upper() != "REALTIME":
        raise BadConfig(f'"tableType" is {parsed.table_type!r}; it must be exactly REALTIME')
    mode = parsed.upsert_config.mode.upper() if parsed.upsert_config else "NONE"
    if mode not in ("FULL", "NONE"):
        raise BadConfig(
            f'"upsertConfig.mode" is {mode!r}, which is not supported; use FULL, '
            "as each DynamoDB image is the whole item"
        )
    refused = [path for path in _UNSUPPORTED if _is_set(document, path)]
    if parsed.dedup_config and parsed.dedup_config.dedup_enabled:
        refused.append("dedupConfig")
    # An upsert table keeps one row for each key, which leaves nothing to add up.
    if mode == "NONE" and parsed.table_index_config and parsed.table_index_config.aggregate_metrics:
        refused.append("tableIndexConfig.aggregateMetrics")
    if refused:
        raise BadConfig(f'"{refused[0]}" would change the rows and is not supported; remove it')


def _is_set(document: Any, path: str) -> bool:
    for name in path.split("."):
        document = document.get(name) if isinstance(document, dict) else None
    return bool(document)
