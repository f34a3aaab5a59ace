"""Whole Pinot configs and schemas, with the many settings that mean nothing to a decoder."""

import base64
import json
import struct

import pytest

from blizzard.actors.decoder.config.loading import load_config
from blizzard.actors.decoder.errors import BadConfig
from blizzard.actors.decoder.rows.layout import RowLayout

from .samples import FULL_KAFKA_STREAM, record, write_config
from .test_config import DYNAMODB_DECODER, FLUSH, UNTIMED, row_of, transforms

PARTITIONS = {"columnPartitionMap": {"ferry": {"functionName": "Murmur", "numPartitions": 6}}}
WITHOUT_EFFECT = {
    "tableName": "crossings",
    "tableType": "REALTIME",
    "tenants": {"broker": "harbour", "server": "harbour"},
    "segmentsConfig": {"timeColumnName": "sailed", "replicasPerPartition": 2, "replication": "2"},
    "tableIndexConfig": {"segmentPartitionConfig": PARTITIONS, "jsonIndexColumns": ["crew_json"]},
    "instanceAssignmentConfigMap": {"CONSUMING": {"tagPoolConfig": {"tag": "harbour_REALTIME"}}},
    "routing": {"instanceSelectorType": "strictReplicaGroup"},
    "fieldConfigList": [{"name": "spot", "encodingType": "RAW", "indexTypes": ["H3"]}],
    "metadata": {},
}


def stream(kind="kafka", extra=None):
    return {
        "streamType": kind,
        f"stream.{kind}.topic.name": "crossings",
        f"stream.{kind}.decoder.class.name": DYNAMODB_DECODER,
        f"stream.{kind}.consumer.factory.class.name": "com.example.ConsumerFactory",
        **(extra or {}),
    }


def table(settings, **functions):
    streams = {"streamConfigMaps": [settings], "oomProtection": "DISABLE"}
    ingestion = transforms(**functions)["ingestionConfig"] | {"streamIngestionConfig": streams}
    return WITHOUT_EFFECT | {"ingestionConfig": ingestion}


def columns(**types):
    return [{"name": name, "dataType": data_type} for name, data_type in types.items()]


def schema(dimensions, metrics, time_type, time_format):
    sailed = {"name": "sailed", "dataType": time_type, "format": time_format}
    return {
        "schemaName": "crossings",
        "enableColumnBasedNullHandling": True,
        "dimensionFieldSpecs": dimensions,
        "metricFieldSpecs": metrics,
        "dateTimeFieldSpecs": [sailed | {"granularity": "1:SECONDS"}],
        "primaryKeyColumns": ["ferry"],
    }


@pytest.fixture
def load(tmp_path):
    def load(*documents):
        paths = [tmp_path / name for name in ("table.json", "schema.json")[: len(documents)]]
        for path, document in zip(paths, documents, strict=True):
            path.write_text(json.dumps(document, indent=2))
        return load_config(*paths)

    return load


def crossing(config, **image):
    return row_of(config, record(Keys={"ferry": {"S": "52"}}, image=image))


def test_stream_config_names_the_columns_and_the_envelope(tmp_path):
    config = load_config(write_config(tmp_path / "config.json", FULL_KAFKA_STREAM))
    assert config.layout == RowLayout("changed_at", "scrapped")
    assert (config.stream_type, config.topic) == ("kafka", "ferry-changes")
    assert (config.flush_rows, config.flush_seconds, config.envelope) == (250, 7200, None)
    assert config.properties["broker.list"] == "127.0.0.1:9092"


def test_kinesis_table_has_its_connection_in_unprefixed_keys(load):
    bare = {
        "region": "ap-south-2",
        "endpoint": "http://127.0.0.1:8000",
        "shardIteratorType": "TRIM_HORIZON",
        "accessKey": "made-up-id",
        "secretKey": "made-up-secret",
    }
    config = load(table(stream("kinesis", bare | {FLUSH + "time": "3h", FLUSH + "size": "800"})))
    assert (config.stream_type, config.topic) == ("kinesis", "crossings")
    assert (config.flush_rows, config.flush_seconds) == (800, 10_800)
    assert bare.items() <= config.properties.items()
    assert crossing(config, cars={"N": "9"}) == {"ferry": "52", "cars": 9} | UNTIMED


def test_older_layout_with_a_schema_converts_the_key_and_drops_other_attributes(load):
    settings = stream(extra={FLUSH + "size": 70_000_000, "stream.kafka.ownSetting": "x"})
    index = {"streamConfigs": settings, "aggregateMetrics": True, "sortedColumn": []}
    config = load(
        WITHOUT_EFFECT | {"tableIndexConfig": index, "upsertConfig": {"mode": "FULL"}},
        schema(
            columns(ferry="INT", deleted="BOOLEAN"),
            columns(knots="FLOAT"),
            "LONG",
            "1:MILLISECONDS:EPOCH",
        ),
    )
    assert (config.topic, config.flush_rows) == ("crossings", 70_000_000)
    row = crossing(
        config, deleted={"BOOL": True}, knots={"S": "14.5"}, sailed={"N": "9"}, cars={"N": "1"}
    )
    assert row == {"ferry": 52, "deleted": True, "knots": 14.5, "sailed": 9} | UNTIMED


def test_flush_time_in_milliseconds_and_two_transforms_of_one_attribute(load):
    settings = stream(extra={FLUSH + "time": "90000"})
    config = load(table(settings, sailed="fromEpochDays(Day)", copy="fromEpochDays(Day)"))
    assert config.flush_seconds == 90
    expected = {"ferry": "52", "Day": 3, "sailed": 259_200_000, "copy": 259_200_000}
    assert crossing(config, Day={"N": "3"}) == expected | UNTIMED


def test_json_columns_are_made_from_attributes_that_the_schema_leaves_out(load):
    document = table(
        stream(),
        crew_json="jsonFormat(crew)",
        order_json='jsonFormat("order")',
        cargo_json="jsonFormat(cargo)",
        master="jsonPathString(crew, '$.aboard[0].name')",
    )
    dimensions = columns(
        ferry="LONG", crew_json="JSON", order_json="JSON", cargo_json="JSON", master="STRING"
    )
    config = load(
        document | {"upsertConfig": {"mode": "FULL"}},
        schema(dimensions, columns(cars="INT"), "TIMESTAMP", "1:MILLISECONDS:TIMESTAMP"),
    )
    crew = {"M": {"aboard": {"L": [{"M": {"name": {"S": "Ingrid"}}}]}}}
    assert crossing(config, crew=crew, order={"NS": ["2", "1"]}) == UNTIMED | {
        "ferry": 52,
        "crew_json": '{"aboard":[{"name":"Ingrid"}]}',
        "order_json": "[2,1]",
        "master": "Ingrid",
    }


def test_schema_computes_a_geography_from_two_columns(load):
    spot = {
        "name": "spot",
        "dataType": "BYTES",
        "transformFunction": "toSphericalGeography(stPoint(east,north))",
    }
    dimensions = [*columns(ferry="STRING", east="DOUBLE", north="DOUBLE"), spot]
    upsert = {"mode": "FULL", "enableSnapshot": True, "enablePreload": True}
    config = load(
        table(stream()) | {"upsertConfig": upsert},
        schema(dimensions, columns(cars="INT"), "TIMESTAMP", "1:MILLISECONDS:TIMESTAMP"),
    )
    row = crossing(
        config, east={"N": "-6.75"}, north={"N": "62"}, sailed={"S": "1970-01-01T00:01:00Z"}
    )
    assert base64.b64decode(row.pop("spot")) == b"\x80" + struct.pack(">dd", -6.75, 62)
    assert row == {"ferry": "52", "east": -6.75, "north": 62, "sailed": 60_000} | UNTIMED


PARTIAL = {"mode": "PARTIAL", "partialUpsertStrategies": {"cars": "INCREMENT"}}
COMPARED = {"comparisonColumns": ["sailed", "docked"]}
UNSUPPORTED = transforms(sailed="fromDateTime(day, 'dd.MM.yyyy')")


@pytest.mark.parametrize(
    ("document", "named"),
    [
        (table(stream()) | {"upsertConfig": PARTIAL}, "PARTIAL"),
        (WITHOUT_EFFECT | {"upsertConfig": PARTIAL | COMPARED}, "PARTIAL"),
        (table(stream()) | {"upsertConfig": COMPARED}, "comparisonColumns.* sailed, docked"),
        (WITHOUT_EFFECT | UNSUPPORTED | {"tableType": "OFFLINE"}, "OFFLINE"),
    ],
)
def test_table_that_would_give_other_rows_is_refused_by_name(load, document, named):
    with pytest.raises(BadConfig, match=named):
        load(document)
