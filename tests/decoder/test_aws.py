"""DynamoDB Streams and Kinesis through boto3, against a moto server on loopback."""

import base64
import json
import random
from decimal import Decimal
from functools import partial

import boto3
import pytest

from tests.harness.moto_server import moto_endpoint

from .running import RESET, body, tied_history

REGION = "us-east-1"


@pytest.fixture(scope="module")
def endpoint():
    with moto_endpoint() as url:
        yield url


@pytest.fixture
def session():
    return boto3.Session("dummy", "dummy", region_name=REGION)


def configure(decoders, stream_type, name, endpoint):
    settings = {"region": REGION, "endpoint": endpoint, "accessKey": "dummy", "secretKey": "dummy"}
    settings["realtime.segment.flush.threshold.rows"] = "3"
    decoders.configure(stream_type, name, stream={RESET: "smallest"}, **settings)


def change_at_random(table, chance):
    for _ in range(60):
        key = {"id": f"k{chance.randrange(15)}", "part": chance.randrange(3)}
        kind = chance.choice(["put", "put", "update", "delete"])
        if kind == "put":
            item = {"price": Decimal(chance.randrange(999)) / 4, "blob": chance.randbytes(5)}
            table.put_item(Item=key | item | {"nested": {"tags": ["a", None, True]}})
        elif kind == "update":
            values = {":one": 1}
            table.update_item(
                Key=key, UpdateExpression="ADD visits :one", ExpressionAttributeValues=values
            )
        else:
            table.delete_item(Key=key)


def as_scanned(row):
    readers = {"blob": base64.b64decode, "nested": json.loads}
    return {
        name: readers.get(name, lambda same: same)(value)
        for name, value in row.items()
        if value is not None and not name.startswith("_")
    }


def test_a_table_is_mirrored_to_equal_its_scan_despite_kills(endpoint, session, decoders):
    table = session.resource("dynamodb", endpoint_url=endpoint).create_table(
        TableName="orders",
        KeySchema=[
            {"AttributeName": "id", "KeyType": "HASH"},
            {"AttributeName": "part", "KeyType": "RANGE"},
        ],
        AttributeDefinitions=[
            {"AttributeName": "id", "AttributeType": "S"},
            {"AttributeName": "part", "AttributeType": "N"},
        ],
        BillingMode="PAY_PER_REQUEST",
        StreamSpecification={"StreamEnabled": True, "StreamViewType": "NEW_AND_OLD_IMAGES"},
    )
    configure(decoders, "dynamodb", "orders", endpoint)
    decoders.kill_at_random([partial(change_at_random, table, random.Random(1))] * 3)
    decoders.drain()
    scanned = {(item["id"], item["part"]): item for item in table.scan()["Items"]}
    assert len(scanned) > 20
    assert {(row["id"], row["part"]): as_scanned(row) for row in decoders.rows()} == scanned


def test_a_kinesis_stream_is_mirrored_despite_kills(endpoint, session, decoders):
    kinesis = session.client("kinesis", endpoint_url=endpoint)
    kinesis.create_stream(StreamName="changes", ShardCount=3)

    def put(messages):
        records = [{"PartitionKey": key, "Data": text} for key, text in messages]
        kinesis.put_records(StreamName="changes", Records=records)

    configure(decoders, "kinesis", "changes", endpoint)
    messages, expected = tied_history(600, keys=200)
    decoders.kill_at_random(partial(put, messages[start : start + 300]) for start in (0, 300))
    put([("z", "not json"), ("z", body("z"))])
    decoders.drain()
    assert decoders.values() == expected | {"z": "x"}
    assert [reject["body"] for reject in decoders.rejects()] == ["not json"]


def test_a_table_that_is_made_again_is_read_from_its_beginning(endpoint, session, decoders):
    tables = session.client("dynamodb", endpoint_url=endpoint)
    configure(decoders, "dynamodb", "remade", endpoint)
    for keys in ("abc", "vwxyz"):
        tables.create_table(
            TableName="remade",
            KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
            AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
            BillingMode="PAY_PER_REQUEST",
            StreamSpecification={"StreamEnabled": True, "StreamViewType": "NEW_IMAGE"},
        )
        for key in keys:
            tables.put_item(TableName="remade", Item={"id": {"S": key}, "v": {"S": "x"}})
        log = decoders.drain().stderr
        tables.delete_table(TableName="remade")
    assert "".join(decoders.values()) == "abcvwxyz"
    assert "the stream was replaced" in log
