"""A Pinot schema: the columns that rows keep, their types, and the primary key."""

from typing import Any

import msgspec
from msgspec import Struct, field

from blizzard.actors.decoder.config.documents import parse_transform
from blizzard.actors.decoder.errors import BadConfig
from blizzard.actors.decoder.rows.columns import CONVERTERS, Column
from blizzard.actors.decoder.rows.layout import RowLayout
from blizzard.actors.decoder.rows.transforms import Expression

_MILLISECOND_FORMATS = (
    "1:MILLISECONDS:EPOCH",
    "1:MILLISECONDS:TIMESTAMP",
    "TIMESTAMP",
    "EPOCH",
    "EPOCH|MILLISECONDS",
    "EPOCH|MILLISECONDS|1",
)


class _Field(Struct, rename="camel"):
    name: str
    data_type: str
    single_value_field: bool = True
    default_null_value: Any = None
    transform_function: str | None = None
    format: str = "TIMESTAMP"


class _Document(Struct, rename="camel"):
    dimension_field_specs: list[_Field] | None = None
    metric_field_specs: list[_Field] | None = None
    date_time_field_specs: list[_Field] | None = None
    primary_key_columns: list[str] | None = None


class Schema(Struct):
    """What a decoder takes from a schema. With no columns, rows keep every attribute."""

    columns: list[Column] | None = None
    key_names: list[str] = field(default_factory=list)
    transforms: dict[str, Expression] = field(default_factory=dict)

    def column_types(self) -> tuple[tuple[str, str], ...]:
        """The type of what each column holds in a row."""
        return tuple(
            (column.name, column.data_type if column.single_valued else "JSON")
            for column in self.columns or []
        )


def read_schema(document: dict[str, Any], layout: RowLayout) -> Schema:
    parsed = msgspec.convert(document, _Document, strict=False)
    for key in ("complexFieldSpecs", "timeFieldSpec"):
        if document.get(key):
            raise BadConfig(f'"{key}" is not supported; use "dimensionFieldSpecs" instead')
    fields = [
        *(parsed.dimension_field_specs or []),
        *(parsed.metric_field_specs or []),
        *(parsed.date_time_field_specs or []),
    ]
    if not fields:
        raise BadConfig('it has no columns; expected a Pinot schema, with "dimensionFieldSpecs"')
    columns: dict[str, Column] = {}
    transforms = {}
    for each in fields:
        if each.name in columns:
            raise BadConfig(f'the column "{each.name}" is there twice; remove one')
        if each.name in (layout.time_column, layout.delete_column):
            _check_added_column(each, layout)
            continue
        columns[each.name] = _column(each)
        if each.transform_function:
            transforms[each.name] = parse_transform(each.name, each.transform_function)
    key_names = parsed.primary_key_columns or []
    for name in key_names:
        if name not in columns:
            raise BadConfig(
                f'"primaryKeyColumns" has "{name}", which is not an attribute\'s column'
            )
    return Schema(list(columns.values()), key_names, transforms)


def _column(spec: _Field) -> Column:
    data_type = spec.data_type.upper()
    if data_type not in CONVERTERS:
        raise BadConfig(
            f'the "dataType" of "{spec.name}" is {spec.data_type!r}, which is not supported; '
            f"use one of {', '.join(CONVERTERS)}"
        )
    default = spec.default_null_value
    if data_type == "BYTES" and default:
        raise BadConfig(f'"defaultNullValue" is not supported for "{spec.name}", a BYTES column')
    column = Column(spec.name, data_type, spec.single_value_field)
    return msgspec.structs.replace(column, default=column.convert(default))


def _check_added_column(spec: _Field, layout: RowLayout) -> None:
    if spec.name == layout.delete_column:
        if spec.data_type.upper() != "BOOLEAN":
            raise BadConfig(f'"{spec.name}" is the delete column; make its "dataType" BOOLEAN')
    elif spec.data_type.upper() not in ("LONG", "TIMESTAMP") or spec.format.upper() not in (
        _MILLISECOND_FORMATS
    ):
        raise BadConfig(
            f'"{spec.name}" is the time column, in epoch milliseconds; make its "dataType" LONG '
            f'or TIMESTAMP and its "format" {_MILLISECOND_FORMATS[0]}'
        )
