"""Stream configs, table configs, schemas, transforms and envelope decoders."""

import json
from decimal import Decimal

import pytest

from blizzard.actors.decoder.config.loading import load_config
from blizzard.actors.decoder.errors import BadConfig
from blizzard.actors.decoder.rows.layout import RowLayout
from blizzard.wire.dynamodb.errors import MalformedRecord

from .samples import parse_exactly, record, write_config

PREFIX = "stream.kafka.decoder.prop.dynamodb."
FLUSH = "realtime.segment.flush.threshold."
DYNAMODB_DECODER = "ai.startree.pinot.plugin.inputformat.dynamodb.DynamoDbMessageDecoder"
STREAM = {"streamType": "kafka", "stream.kafka.decoder.class.name": DYNAMODB_DECODER}
UNTIMED = {"_time": None, "_deleted": False}


@pytest.fixture
def load(tmp_path):
    def load(document, columns=None, **schema):
        (tmp_path / "config.json").write_text(json.dumps(document))
        if columns is None:
            return load_config(tmp_path / "config.json")
        (tmp_path / "schema.json").write_text(json.dumps({"dimensionFieldSpecs": columns} | schema))
        return load_config(tmp_path / "config.json", tmp_path / "schema.json")

    return load


def row_of(config, message):
    [change] = config.decode(json.dumps(message).encode())
    return parse_exactly(config.encode(change)[0])


def transforms(**functions):
    listed = [{"columnName": name, "transformFunction": text} for name, text in functions.items()]
    return {"ingestionConfig": {"transformConfigs": listed}}


def test_config_takes_every_decoder_key_under_any_stream_type(tmp_path):
    settings = {
        "streamType": "blizzard",
        "stream.blizzard.decoder.prop.dynamodb.deleteColumnName": "gone",
        PREFIX + "deleteColumnName": "overridden",
        PREFIX + "timeColumn": "ts",
        PREFIX + "source": "ignored",
        PREFIX + "envelope.decoder.prop.anything": "ignored",
    }
    path = tmp_path / "config.json"
    path.write_text(json.dumps({"streamConfigs": settings}), encoding="utf-8-sig")
    assert load_config(path).layout == RowLayout("ts", "gone")


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({PREFIX + "timeColumName": "ts"}, "closest is .*timeColumnName"),
        ({"stream.kafka.decoder.class.name": "os.system"}, "only .*DynamoDbMessageDecoder"),
        ({PREFIX + "envelope.decoder.class.name": "Avro"}, "only .*JSONMessageDecoder"),
        ({PREFIX + "timeColumnName": 5}, "must be a string"),
        ({PREFIX + "timeColumnName": "x", PREFIX + "deleteColumnName": "X"}, "both called"),
        ({"stream.kafka.decodr.prop.dynamodb.timeColumnName": "t"}, "closest is .*ColumnName"),
        ({"streamType": "kafka", "dynamodb.deleteColumnName": "d"}, "closest is .*deleteColumn"),
        (STREAM | {FLUSH + "size": "100M"}, "size.* number of rows"),
        (STREAM | {FLUSH + "time": "soon"}, "time.* period"),
        ({"tableName": "orders"}, "no stream settings"),
    ],
)
def test_bad_config_says_why(tmp_path, settings, complaint):
    with pytest.raises(BadConfig, match=complaint):
        load_config(write_config(tmp_path / "config.json", settings))


def test_both_table_layouts_give_the_stream(load):
    stream = {
        "streamType": "kinesis",
        "stream.kinesis.topic.name": "orders",
        "stream.kinesis.consumer.factory.class.name": "Factory",
        "region": "eu-north-1",
        FLUSH + "size": 5,
        FLUSH + "time": "1h30m",
    }
    for document in (
        {"tableIndexConfig": {"streamConfigs": stream}},
        {"ingestionConfig": {"streamIngestionConfig": {"streamConfigMaps": [stream]}}},
    ):
        config = load(document)
        assert (config.topic, config.flush_rows, config.flush_seconds) == ("orders", 5, 5400)
        assert config.properties["region"] == "eu-north-1"
    config = load(stream | {FLUSH + "rows": "7", FLUSH + "time": "250"})
    assert (config.flush_rows, config.flush_seconds) == (7, 0.25)
    with pytest.raises(BadConfig, match='"pulsar" is not supported'):
        _ = load({"streamType": "pulsar"}).topic


@pytest.mark.parametrize(
    ("extra", "named"),
    [
        ({"upsertConfig": {"comparisonColumns": ["version"]}}, "comparisonColumns"),
        ({"upsertConfig": {"deleteRecordColumn": "hidden"}}, "deleteRecordColumn"),
        ({"upsertConfig": {"mode": 1}}, "upsertConfig.mode"),
        ({"dedupConfig": {}}, "dedupConfig"),
        ({"tableIndexConfig": {"aggregateMetrics": True}}, "aggregateMetrics"),
        ({"ingestionConfig": {"filterConfig": {"filterFunction": "a > 1"}}}, "filterConfig"),
        (
            {"ingestionConfig": {"streamIngestionConfig": {"streamConfigMaps": [{}, {}]}}},
            "2 streams",
        ),
        (transforms(x="Groovy({a + 1}, a)"), "Groovy is not supported"),
        (transforms(x="a + 1"), r"'\+' is not supported"),
        (transforms(x="jsonFormat(a"), "ends too soon"),
        (transforms(x="jsonPathLong(a)"), "takes 2 or 3 arguments"),
        (transforms(x="jsonPathLong(a, '$.b[*]')"), "wildcards"),
        (transforms(x="jsonFormat(y)", y="jsonFormat(x)"), "need each other"),
    ],
)
def test_setting_that_would_change_rows_is_refused_by_name(load, extra, named):
    with pytest.raises(BadConfig, match=rf"config\.json: .*{named}"):
        load({"streamConfigs": STREAM} | extra)


def test_transforms_alone_pick_columns_out_of_the_record(load):
    config = load(
        transforms(
            count="JSONPATHLONG(dynamodb, '$.NewImage.count.N')",
            unparsable="JSONPATHLONG(dynamodb, '$.NewImage.price.N')",
            defaulted="json_path_long(dynamodb, '$.NewImage.absent.N', -1)",
            price="JSONPATHDOUBLE(dynamodb, '$[''NewImage''].price.N')",
            tag="JSONPATHSTRING(dynamodb, '$.NewImage.tags.SS[1]')",
            tags="JSONPATHSTRING(dynamodb, '$.NewImage.tags.SS')",
            absent="JSONPATHSTRING(dynamodb, '$.Keys.id.S[0]')",
        )
    )
    image = {"count": {"N": "3"}, "price": {"N": "1.5"}, "tags": {"SS": ["a", "b"]}, "x": {"S": ""}}
    assert row_of(config, record(image=image)) == UNTIMED | {
        "id": "a",
        "count": 3,
        "unparsable": -(2**63),
        "defaulted": -1,
        "price": Decimal("1.5"),
        "tag": "b",
        "tags": '["a","b"]',
        "absent": None,
    }


def test_transforms_add_to_decoded_attributes_in_order_of_need(load):
    added = transforms(start="fromEpochDays(day)", day="toEpochDays(_time)", v="jsonFormat(id)")
    row = row_of(
        load({"streamConfigs": STREAM} | added), record(time=90_000, image={"v": {"N": "1"}})
    )
    assert (row["day"], row["start"], row["v"]) == (1, 86_400_000, 1)


@pytest.mark.parametrize(
    ("spec", "tagged", "expected"),
    [
        ({"dataType": "LONG"}, {"S": "12"}, 12),
        ({"dataType": "STRING"}, {"N": "1.50"}, "1.5"),
        ({"dataType": "DOUBLE"}, {"N": "0.1" + "0" * 30 + "1"}, Decimal("0.1")),
        ({"dataType": "BIG_DECIMAL"}, {"N": "9" * 38}, 10**38 - 1),
        ({"dataType": "BOOLEAN"}, {"S": "TRUE"}, True),
        ({"dataType": "TIMESTAMP"}, {"S": "1970-01-01 00:00:01.5"}, 1500),
        ({"dataType": "INT", "singleValueField": False}, {"SS": ["1", "2"]}, [1, 2]),
        ({"dataType": "INT", "defaultNullValue": "-1"}, {"NULL": True}, -1),
        ({"dataType": "INT"}, {"N": str(2**31)}, MalformedRecord),
        ({"dataType": "LONG"}, {"N": "1.5"}, MalformedRecord),
        ({"dataType": "DOUBLE"}, {"L": []}, MalformedRecord),
    ],
)
def test_schema_keeps_its_columns_as_its_types(load, spec, tagged, expected):
    config = load(STREAM, [{"name": "v"} | spec])
    message = record(image={"v": tagged, "unlisted": {"S": "x"}})
    if expected is MalformedRecord:
        with pytest.raises(MalformedRecord, match=f"attribute 'v': .*{spec['dataType']}"):
            row_of(config, message)
    else:
        assert row_of(config, message) == {"id": "a", "v": expected} | UNTIMED


@pytest.mark.parametrize(
    ("data_type", "tagged", "expected"),
    [
        ("LONG", {"S": "7"}, 7),
        ("LONG", {"S": "007"}, MalformedRecord),
        ("INT", {"S": "7.0"}, MalformedRecord),
        ("STRING", {"N": "1.50"}, "1.5"),
        ("BIG_DECIMAL", {"S": "1.50"}, "1.50"),
        ("DOUBLE", {"N": "9" * 30}, 10**30 - 1),
        ("BOOLEAN", {"S": "TRUE"}, "TRUE"),
        ("TIMESTAMP", {"S": "2024-05-01T12:00:00.000001Z"}, "2024-05-01T12:00:00.000001Z"),
        ("TIMESTAMP", {"S": "soon"}, MalformedRecord),
    ],
)
def test_schema_never_makes_two_keys_one(load, data_type, tagged, expected):
    config = load(STREAM, [{"name": "id", "dataType": data_type}])
    message = record(Keys={"id": tagged})
    if expected is MalformedRecord:
        with pytest.raises(MalformedRecord, match=f"attribute 'id': .*{data_type}"):
            row_of(config, message)
    else:
        assert row_of(config, message)["id"] == expected


def test_schema_key_serves_exports_and_must_agree_with_records(load):
    config = load(STREAM, [{"name": "sku", "dataType": "LONG"}], primaryKeyColumns=["sku"])
    [change] = config.decode(b'{"Item": {"sku": {"S": "7"}}}')
    assert config.encode(change)[1] == b'{"sku":7}'
    with pytest.raises(MalformedRecord, match=r"key is \(id\), not \(sku\)"):
        row_of(config, record())
    with pytest.raises(BadConfig, match=r"schema\.json: .*epoch milliseconds"):
        load(STREAM, [{"name": "_time", "dataType": "LONG", "format": "1:SECONDS:EPOCH"}])


def test_envelope_decoder_comes_from_an_entry_point(load, tmp_path, monkeypatch):
    (tmp_path / "framed.py").write_text(
        "def make(properties):\n"
        "    return lambda message: bytes.fromhex(message[int(properties['skip']):].decode())\n"
    )
    package = tmp_path / "framed-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: framed\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[blizzard.envelope_decoders]\na.Hex = framed:make\n")
    monkeypatch.syspath_prepend(tmp_path)
    envelope = PREFIX + "envelope.decoder."
    config = load({envelope + "class.name": "a.Hex", envelope + "prop.skip": "2"})
    [change] = config.decode(b"0x" + json.dumps(record("k")).encode().hex().encode())
    assert change.key == {"id": "k"}
    with pytest.raises(MalformedRecord, match=r"a\.Hex failed: ValueError"):
        config.decode(b"0xzz")


def test_a_placeholder_is_the_environments_value_or_else_its_default(load, monkeypatch):
    monkeypatch.setenv("FERRY_TIME", "sailed_at")
    monkeypatch.setenv("FERRY_EMPTY", "")
    monkeypatch.delenv("FERRY_UNSET", raising=False)
    settings = {
        PREFIX + "timeColumnName": "${FERRY_TIME:other}",
        "stream.kafka.broker.list": "${FERRY_UNSET:broker:9092}",
        "empty": "${FERRY_EMPTY:other}",
        "part": "only whole values: ${FERRY_TIME}",
    }
    upsert = {"comparisonColumns": ["${FERRY_TIME}"]}
    config = load({"streamConfigs": STREAM | settings, "upsertConfig": upsert})
    assert config.layout.time_column == "sailed_at"
    found = [config.properties[name] for name in ("broker.list", "empty", "part")]
    assert found == ["broker:9092", "", settings["part"]]
    with pytest.raises(BadConfig, match=r'"secretKey" needs the environment variable FERRY_UNSET'):
        load({"streamConfigs": STREAM | {"secretKey": "${FERRY_UNSET}"}})
    with pytest.raises(BadConfig, match='"region" has white space around'):
        load({"streamConfigs": STREAM | {"region": "${FERRY_TIME} "}})


def test_transforms_read_the_record_inside_its_wrappers(load):
    config = load(transforms(n="jsonPathLong(dynamodb, '$.NewImage.n.N')"))
    inner = record(image={"n": {"N": "4"}})
    assert row_of(config, {"Message": json.dumps({"detail": inner})})["n"] == 4
    with pytest.raises(MalformedRecord, match="two wrappers at once"):
        row_of(config, {"Records": [{"Item": {}}], "Items": []})


def test_a_stray_space_in_the_table_type_is_shown(load):
    with pytest.raises(BadConfig, match="\"tableType\" is 'REALTIME '"):
        load({"tableType": "REALTIME ", "streamConfigs": STREAM})


def test_only_declared_bytes_are_hex_for_pinot_and_the_key_stays(load):
    columns = [
        {"name": "id", "dataType": "BYTES"},
        {"name": "seals", "dataType": "BYTES", "singleValueField": False},
        {"name": "text", "dataType": "STRING"},
    ]
    config = load({"streamConfigs": STREAM}, columns)
    image = {"seals": {"BS": ["yv4=", ""]}, "text": {"B": "yv4="}}
    [change] = config.decode(json.dumps(record(Keys={"id": {"B": "AP8="}}, image=image)).encode())
    row, key = config.encode_for_pinot(change)
    assert json.loads(row) == {"id": "00ff", "seals": ["cafe", ""], "text": "yv4="} | UNTIMED
    assert key == config.encode(change)[1] == b'{"id":"AP8="}'
    assert json.loads(config.encode(change)[0])["seals"] == ["yv4=", ""]
