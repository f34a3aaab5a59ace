"""Mock streams on loopback, and a decoder for each of the two places that positions are kept."""

import json
import sqlite3
from contextlib import closing

import boto3
from confluent_kafka import Producer

from tests.harness.moto_server import moto_endpoint

from .processes import CURRENT, PATIENCE_SECONDS

_NAME = "changes"
_REGION = "us-east-1"


def kafka_to_table(directory, messages):
    """Decode a new topic of these `(partition, body)` pairs. Positions are kept in the table."""
    # The brokers live inside this producer.
    producer = Producer({"test.mock.num.brokers": 1, "log_level": 0, "linger.ms": 1})
    [broker] = producer.list_topics(_NAME, PATIENCE_SECONDS).brokers.values()
    for partition, body in messages:
        producer.produce(_NAME, body.encode("latin-1"), partition=partition)
    assert producer.flush(PATIENCE_SECONDS) == 0
    table = directory / "table.sqlite"
    settings = {"stream.kafka.broker.list": f"{broker.host}:{broker.port}"}
    _decode(directory, "kafka", settings, "--sqlite", table)
    with closing(sqlite3.connect(table)) as database:
        database.row_factory = sqlite3.Row
        rows = [dict(row) for row in database.execute(f"select * from {_NAME} order by id")]
    return {"rows": rows, "rejects": _rejects(table)}


def kinesis_to_lines(directory, messages):
    """The same from one shard to JSON Lines, whose positions are in a file of their own."""
    lines = directory / "rows.jsonl"
    with moto_endpoint() as endpoint:
        session = boto3.Session("dummy", "dummy", region_name=_REGION)
        kinesis = session.client("kinesis", endpoint_url=endpoint)
        kinesis.create_stream(StreamName=_NAME, ShardCount=1)
        records = [{"Data": body.encode("latin-1"), "PartitionKey": "a"} for _, body in messages]
        kinesis.put_records(StreamName=_NAME, Records=records)
        settings = {"region": _REGION, "endpoint": endpoint}
        settings |= {"accessKey": "dummy", "secretKey": "dummy"}
        _decode(directory, "kinesis", settings, "--jsonl", lines)
    return {"rows": _read_lines(lines), "rejects": _rejects(lines)}


DECODERS = {"decoder-table": kafka_to_table, "decoder-lines": kinesis_to_lines}
"""By the name of the fixture that each one writes."""


def _decode(directory, stream_type, settings, *sink):
    settings = settings | {
        "streamType": stream_type,
        f"stream.{stream_type}.topic.name": _NAME,
        # So a decoder that misses its positions repeats everything.
        f"stream.{stream_type}.consumer.prop.auto.offset.reset": "smallest",
    }
    config = directory / "config.json"
    config.write_text(json.dumps({"streamConfigs": settings}))
    CURRENT.run("decoder", "--config", config, *sink, "--until-idle")
    config.unlink()


def _rejects(output):
    rejects = _read_lines(output.with_name(f"{output.name}.rejects.jsonl"))
    # A reason's wording is free to change, and partitions are read in any order.
    rejects = [reject | {"reason": bool(reject["reason"])} for reject in rejects]
    return sorted(rejects, key=lambda reject: reject["message"])


def _read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
