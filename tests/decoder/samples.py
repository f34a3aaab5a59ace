"""Builders for records and configs, and readers for what the decoder makes of them."""

import json
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest

from tests.harness.processes import ROOT

PUBLIC = ROOT.parent / "shared"

needs_public_files = pytest.mark.skipif(
    not (PUBLIC / "cdc").is_dir(), reason="the public sample records are not beside this checkout"
)

_DECODER = "stream.kafka.decoder."
# Every kind of key that a StarTree stream config has, including those that have no effect.
FULL_KAFKA_STREAM = {
    "streamType": "kafka",
    "stream.kafka.topic.name": "ferry-changes",
    "stream.kafka.broker.list": "127.0.0.1:9092",
    "stream.kafka.zk.broker.url": "127.0.0.1:2181",
    "stream.kafka.consumer.type": "lowlevel",
    "stream.kafka.consumer.factory.class.name": "com.example.ConsumerFactory",
    "stream.kafka.consumer.prop.auto.offset.reset": "smallest",
    _DECODER + "class.name": "ai.startree.pinot.plugin.inputformat.dynamodb.DynamoDbMessageDecoder",
    _DECODER + "prop.dynamodb.timeColumnName": "changed_at",
    _DECODER + "prop.dynamodb.deleteColumnName": "scrapped",
    _DECODER + "prop.dynamodb.envelope.decoder.class.name": (
        "org.apache.pinot.plugin.inputformat.json.JSONMessageDecoder"
    ),
    "realtime.segment.flush.threshold.size": "250",
    "realtime.segment.flush.threshold.time": "2h",
}


def record(key="a", event="MODIFY", *, time=None, sequence=None, image=None, **body):
    """A Streams record for the item whose `id` is `key`."""
    body.setdefault("Keys", {"id": {"S": key}})
    optional = {
        "ApproximateCreationDateTime": time,
        "SequenceNumber": sequence,
        "OldImage" if event == "REMOVE" else "NewImage": image,
    }
    body |= {name: value for name, value in optional.items() if value is not None}
    return {"eventName": event, "dynamodb": body}


def write_config(path, settings):
    path.write_text(json.dumps({"streamConfigs": settings}))
    return path


def parse_exactly(text):
    return json.loads(text, parse_float=Decimal)


def select_all(path, table):
    quoted = table.replace('"', '""')
    with closing(sqlite3.connect(path)) as database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(f'select * from "{quoted}" order by 1')]
