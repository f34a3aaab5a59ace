"""SQS queues are ordinary queues: what is sent one way is received the other."""

import base64
import hashlib

import pytest

from tests.sqs.queues import INVALID, SqsQueue, bodies, refused, text


@pytest.fixture
def same_queue(sqs, queue):
    return SqsQueue(sqs, sqs.get_queue_url(QueueName=queue.name)["QueueUrl"])


def test_python_receives_what_sqs_sent(fifo, shared_client):
    attributes = {"a": text("é"), "b": {"DataType": "Binary", "BinaryValue": b"\xff"}}
    id = fifo.send("ç", group="g", MessageAttributes=attributes)["MessageId"]
    with shared_client.queue(fifo.name).dequeue() as message:
        assert (message.id, message.body, message.key) == (id, "ç".encode(), "g")
        assert message.headers == {"a": "é", "b": b"\xff"}
    assert shared_client.track(id).state == "done"


def test_sqs_receives_what_python_sent(queue, same_queue):
    headers = {"a": "é", "b": b"\xff", "not a name": "x", "empty": "", "AWS.DataTypes": "["}
    id = queue.enqueue("ç", key="k", headers=headers)
    [message] = same_queue.receive()
    assert (message["MessageId"], message["Body"]) == (id, "ç")
    assert message["Attributes"]["MessageGroupId"] == "k"
    assert message["MessageAttributes"] == {
        "a": text("é"),
        "b": {"DataType": "Binary", "BinaryValue": b"\xff"},
    }
    same_queue.delete(message)
    assert queue.stats()["done"] == 1


def test_a_body_that_is_not_text_comes_as_base64_and_says_so(queue, same_queue):
    queue.enqueue_many([b"\xff\xfe", b"", b"\0"])
    binary, *others = same_queue.receive(MessageAttributeNames=[])
    assert base64.b64decode(binary["Body"]) == b"\xff\xfe"
    assert binary["MD5OfBody"] == hashlib.md5(binary["Body"].encode()).hexdigest()
    assert binary["MessageAttributes"] == {"Blizzard.BodyEncoding": text("base64")}
    assert bodies(others) == ["", "\0"]


def test_a_python_queue_keeps_its_settings(sqs, queue, same_queue):
    queue.configure(max_attempts=1, max_hold=20, max_bytes=10)
    assert sqs.create_queue(QueueName=queue.name)["QueueUrl"] == same_queue.url
    assert not {"RedrivePolicy", "MessageRetentionPeriod"} & set(same_queue.attributes())
    same_queue.send("fails")
    with refused("OverLimit", status=403):
        same_queue.send("too much")
    [message] = same_queue.receive()
    with refused(INVALID, "max_hold"):
        same_queue.hide(message, 21)
    same_queue.hide(message, 0)
    assert bodies(SqsQueue(sqs, same_queue.url + ".dead").receive()) == ["fails"]


def test_the_retention_period_is_the_queues_setting(make, shared_client):
    native = shared_client.queue(make(MessageRetentionPeriod=60).name)
    assert native.stats()["retention"] == 60


def test_a_standard_queues_group_is_its_tenant(queue, same_queue):
    same_queue.send_all(["flood"] * 5, MessageGroupId="big")
    queue.enqueue("few", tenant="small")
    assert [(each.key, each.tenant) for each in queue.peek(1)] == [(None, "big")]
    groups = [each["Attributes"]["MessageGroupId"] for each in same_queue.receive()]
    assert groups == ["big", "small", "big", "big", "big", "big"]
