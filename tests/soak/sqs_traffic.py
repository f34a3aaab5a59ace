"""Traffic through the gateway: SQS calls, good and refused, and the dashboard and metrics."""

import itertools
import json
import socket
import uuid
from collections.abc import Iterator
from random import Random
from urllib.parse import urlsplit

from botocore.exceptions import ClientError

from blizzard import Client
from tests.gateway.calls import LIST_QUEUES, fetch, sqs_client
from tests.soak.traffic import BRIEF, refused


def through_sqs(address: str, gateway: str, random: Random) -> Iterator[None]:
    sqs = sqs_client(gateway)
    dead = sqs.create_queue(QueueName="sqs-dead")["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=dead, AttributeNames=["QueueArn"])["Attributes"]
    policy = json.dumps({"deadLetterTargetArn": arn["QueueArn"], "maxReceiveCount": 2})
    standard = sqs.create_queue(QueueName="sqs", Attributes={"RedrivePolicy": policy})["QueueUrl"]
    fifo = sqs.create_queue(QueueName="sqs.fifo", Attributes={"FifoQueue": "true"})["QueueUrl"]
    with Client(address) as client:
        for name in ("sqs", "sqs.fifo", "sqs-dead"):
            client.queue(name).configure(history=BRIEF["history"], dedup_window=2)
    for number in itertools.count():
        url = fifo if number % 2 else standard
        entries = [_entry(index, url == fifo, random) for index in range(5)]
        assert not sqs.send_message_batch(QueueUrl=url, Entries=entries).get("Failed")
        _receive(sqs, url, random)
        if number % 10 == 0:
            _receive(sqs, dead, random)
            _be_refused(sqs, gateway, standard)
        elif number % 10 == 5:
            for path in ("/metrics", "/api/status", "/healthz"):
                assert fetch(gateway, path).status == 200, path
            brief = sqs.create_queue(QueueName=uuid.uuid4().hex, tags={"a": "b"})["QueueUrl"]
            sqs.send_message(QueueUrl=brief, MessageBody="never read")
            assert brief in sqs.list_queues()["QueueUrls"]
            sqs.delete_queue(QueueUrl=brief)
            _hang_up_on_a_long_poll(gateway, dead)
        yield


def _entry(index: int, is_fifo: bool, random: Random) -> dict[str, object]:
    body = random.randbytes(random.choice([20, 20, 500, 500, 10_000])).hex()
    entry = {"Id": str(index), "MessageBody": body}
    if is_fifo:
        return entry | {
            key: uuid.uuid4().hex for key in ("MessageGroupId", "MessageDeduplicationId")
        }
    return entry | {"DelaySeconds": random.choice([0, 0, 1])}


def _receive(sqs, url: str, random: Random) -> None:
    attempt = {"ReceiveRequestAttemptId": uuid.uuid4().hex} if url.endswith(".fifo") else {}
    answer = sqs.receive_message(
        QueueUrl=url, MaxNumberOfMessages=10, VisibilityTimeout=1, **attempt
    )
    # The others come again when their visibility ends, or become dead letters.
    done = [
        {"Id": str(index), "ReceiptHandle": message["ReceiptHandle"]}
        for index, message in enumerate(answer.get("Messages", []))
        if random.random() < 0.85
    ]
    if done:
        sqs.delete_message_batch(QueueUrl=url, Entries=done)


def _be_refused(sqs, gateway: str, url: str) -> None:
    with refused(ClientError):
        sqs.send_message(QueueUrl=url, MessageBody="x" * 1_100_000)
    with refused(ClientError):
        sqs.send_message(QueueUrl=url + uuid.uuid4().hex, MessageBody="x" * 50_000)
    with refused(ClientError):
        sqs.delete_message(QueueUrl=url, ReceiptHandle=uuid.uuid4().hex)
    assert fetch(gateway, "/", "POST", LIST_QUEUES, b"{" * 50_000).status == 400
    assert fetch(gateway, f"/{uuid.uuid4().hex}").status == 404


def _hang_up_on_a_long_poll(gateway: str, url: str) -> None:
    where = urlsplit(gateway)
    body = json.dumps({"QueueUrl": url, "WaitTimeSeconds": 20, "VisibilityTimeout": 1})
    headers = LIST_QUEUES | {
        "X-Amz-Target": "AmazonSQS.ReceiveMessage",
        "Host": where.netloc,
        "Content-Length": len(body),
    }
    lines = ["POST / HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", body]
    with socket.create_connection((where.hostname, where.port)) as connection:
        connection.sendall("\r\n".join(lines).encode())
