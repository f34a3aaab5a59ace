"""Whatever is sent, the answer is one of SQS's own."""

import asyncio
import json
from random import Random

import pytest

from blizzard import AsyncClient
from blizzard.actors.gateway.sqs.calls import SqsCall
from blizzard.actors.gateway.sqs.cluster import Cluster
from blizzard.actors.gateway.sqs.operations import perform
from tests.gateway.calls import JSON, fetch
from tests.sqs.queues import INVALID

ODD_VALUES = [None, True, -1, 2**70, 1.5, "", "\0", "é" * 300, "{}", [], [None], {}, {"": {}}]
TEXTS = ["All", "String", "Number", "Binary", "true", "1", "a", "AWSTraceHeader", "RedrivePolicy"]
TEXTS += ["RedriveAllowPolicy", '{"deadLetterTargetArn": 1}', '{"redrivePermission": []}']


def post(gateway, operation, body):
    headers = {"X-Amz-Target": f"AmazonSQS.{operation}", "Content-Type": JSON}
    return fetch(gateway.url, "/", "POST", headers, body)


def test_an_error_has_its_shape_in_the_body_and_its_legacy_code_in_a_header(gateway):
    answer = post(gateway, "GetQueueUrl", b'{"QueueName": "absent"}')
    assert (answer.status, answer.headers["Content-Type"]) == (400, JSON)
    assert answer.json["__type"] == "com.amazonaws.sqs#QueueDoesNotExist"
    assert answer.headers["x-amzn-query-error"] == "AWS.SimpleQueueService.NonExistentQueue;Sender"


@pytest.mark.parametrize(
    ("operation", "body", "code"),
    [
        ("Publish", b"{}", "InvalidAction"),
        ("SendMessage", b"", "MissingParameter"),
        ("SendMessage", b'{"QueueUrl": ', "SerializationException"),
        ("SendMessage", b'{"QueueUrl": "\xff"}', "SerializationException"),
        ("SendMessage", b'{"x": ' + b"[" * 100_000, "SerializationException"),
        ("SendMessage", b"[]", INVALID),
        ("SendMessage", b'{"QueueUrl": 1}', INVALID),
        ("SendMessage", b'{"QueueUrl": "no such thing"}', "QueueDoesNotExist"),
        ("DeleteMessage", b'{"QueueUrl": "q"}', "MissingParameter"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_malformed_request_is_refused(gateway, operation, body, code):
    answer = post(gateway, operation, body)
    assert (answer.status, answer.sqs_error) == (400, code)


def test_the_query_protocol_is_told_to_upgrade(gateway):
    form = {"Content-Type": "application/x-www-form-urlencoded; charset=utf-8"}
    answer = fetch(gateway.url, "/", "POST", form, b"Action=ListQueues&Version=2012-11-05")
    assert answer.status == 400
    assert answer.text.startswith("<ErrorResponse") and "upgrade" in answer.text


def draw(random, shape, known):
    """A value of that shape from the SDK's model, with now and then something odd in it."""
    if random.random() < 0.04:
        return random.choice(ODD_VALUES)
    some = range(random.choice([0, 1, 1, 2]))
    match shape.type_name:
        case "structure":
            return {
                name: random.choice(known[name])
                if name in known and random.random() < 0.95
                else draw(random, member, known)
                for name, member in shape.members.items()
                if random.random() < (0.97 if name in shape.required_members else 0.5)
            }
        case "list":
            return [draw(random, shape.member, known) for _ in some]
        case "map":
            return {random.choice(TEXTS): draw(random, shape.value, known) for _ in some}
        case "integer":
            return random.choice([0, 1, 10**6])
    return random.choice([*TEXTS, "YQ=="])


def test_no_request_is_a_fault_of_the_gateways(sqs, shared_cluster, standard, fifo):
    standard.send()
    model, random = sqs.meta.service_model, Random(0)
    known = {
        "QueueUrl": [standard.url, fifo.url, standard.url + ".dead"],
        "QueueName": [standard.name, fifo.name],
        "SourceArn": [standard.arn + ".dead", fifo.arn],
        "DestinationArn": [standard.arn, fifo.arn],
        "ReceiptHandle": [standard.receive()[0]["ReceiptHandle"]],
        "WaitTimeSeconds": [0],
    }

    async def statuses():
        async with AsyncClient(shared_cluster.address) as client:
            cluster, found = Cluster(client), set()
            for name in sorted(set(model.operation_names) - {"DeleteQueue"}):
                shape = model.operation_model(name).input_shape
                bodies = [json.dumps(draw(random, shape, known)).encode() for _ in range(100)]
                calls = [SqsCall(f"AmazonSQS.{name}", JSON, b, "", "r", "", "") for b in bodies]
                replies = await asyncio.gather(*(perform(cluster, call) for call in calls))
                found |= {reply.status for reply in replies}
            return found

    assert asyncio.run(statuses()) == {200, 400, 404}
