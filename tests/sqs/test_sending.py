"""What can be sent, and how it comes back."""

import hashlib
import json

import pytest

from blizzard.wire.limits import MIB
from tests.gateway.calls import JSON, fetch
from tests.sqs.queues import INVALID, PREFIX, bodies, refused, text

ATTRIBUTES = {
    "plain": text("é"),
    "shop.count": text("-1.50e3", "Number"),
    "shop.price": text("3", "Number.euros"),
    "bytes": {"DataType": "Binary", "BinaryValue": b"\0\xff"},
    "Image": {"DataType": "Binary.png", "BinaryValue": b"png"},
}


def md5(data):
    return hashlib.md5(data).hexdigest()


def test_every_allowed_character_comes_back_with_its_digest(standard):
    body = '\t\n\r \x7f"\\<\ud7ff\ue000\ufffd\U00010000\U0010ffff'
    sent = standard.send(body)
    [message] = standard.receive()
    assert (message["Body"], message["MessageId"]) == (body, sent["MessageId"])
    assert sent["MD5OfMessageBody"] == message["MD5OfBody"] == md5(body.encode())
    assert "MD5OfMessageAttributes" not in sent | message


@pytest.mark.parametrize("character", "\0\x08\x0b\x0c\x0e\x1f\ud800\udfff\ufffe\uffff", ids=ascii)
def test_other_characters_are_refused(standard, character):
    with refused("InvalidMessageContents"):
        standard.send(f"a{character}")
    with refused("InvalidMessageContents"):
        standard.send(MessageAttributes={"a": text(character)})


def test_a_message_is_one_character_to_a_mebibyte(standard):
    with refused("MissingParameter"):
        standard.send("")
    with refused(INVALID):
        standard.send("é" * (MIB // 2) + "x")
    # boto3 spells each of these in six bytes.
    largest = "\x7f" * MIB
    standard.send(largest)
    assert bodies(standard.receive()) == [largest]


def test_attributes_count_towards_the_queues_size_limit(make):
    queue, attributes = make(MaximumMessageSize=1024), {"name": text("value")}
    room = 1024 - len("name" + "String" + "value")
    queue.send("x" * room, MessageAttributes=attributes)
    with refused(INVALID, "1025 bytes"):
        queue.send("x" * (room + 1), MessageAttributes=attributes)


def test_the_digest_of_attributes_is_amazons(standard):
    sent = standard.send(MessageAttributes={"attribName1": text("attribValue 1")})
    assert sent["MD5OfMessageAttributes"] == "19e27d4e946b072f3f58da80d94fd778"
    two = {"a": text("1", "Number.x"), "B": {"DataType": "Binary", "BinaryValue": b"\xff"}}
    assert standard.send(MessageAttributes=two)["MD5OfMessageAttributes"] == md5(
        b"\0\0\0\1B\0\0\0\6Binary\2\0\0\0\1\xff" + b"\0\0\0\1a\0\0\0\10Number.x\1\0\0\0\x011"
    )


@pytest.mark.parametrize(
    ("wanted", "names"),
    [
        (["All"], ATTRIBUTES),
        ([".*"], ATTRIBUTES),
        (["shop.*"], ["shop.count", "shop.price"]),
        (["sh.*", "bytes.*"], ["shop.count", "shop.price", "bytes"]),
        (["bytes", "absent", "shop"], ["bytes"]),
        ([], []),
    ],
)
def test_the_attributes_asked_for_come_back_with_their_own_digest(standard, wanted, names):
    expected = {name: ATTRIBUTES[name] for name in names}
    standard.send(MessageAttributes=ATTRIBUTES)
    [message] = standard.receive(MessageAttributeNames=wanted)
    assert message.get("MessageAttributes", {}) == expected
    digest = standard.send(MessageAttributes=expected).get("MD5OfMessageAttributes")
    assert message.get("MD5OfMessageAttributes") == digest


def test_attributes_keep_to_their_limits(standard):
    standard.send(MessageAttributes={str(n).ljust(256, "n"): text("v") for n in range(10)})
    standard.send(MessageAttributes={"AWSome": text("9" * 38, "Number")})
    names = ["n" * 257, "", "AWS.x", "amazon.x", ".a", "a.", "a..b", "a b"]
    values = [text(""), text("v", "Text"), text("v", "String."), text("v", "Binary")]
    values += [text(bad, "Number") for bad in ("one", "NaN", "1e127", "1e-129", "9" * 39)]
    for bad in [
        {str(n): text("v") for n in range(11)},
        *({name: text("v")} for name in names),
        *({"a": value} for value in values),
    ]:
        with refused(INVALID):
            standard.send(MessageAttributes=bad)


def test_a_trace_header_is_the_one_system_attribute_to_send(standard):
    sent = standard.send(MessageSystemAttributes={"AWSTraceHeader": text("Root=1")})
    [message] = standard.receive()
    assert message["Attributes"]["AWSTraceHeader"] == "Root=1"
    assert "MessageAttributes" not in message
    assert sent["MD5OfMessageSystemAttributes"] == md5(
        b"\0\0\0\x0eAWSTraceHeader\0\0\0\6String\1\0\0\0\6Root=1"
    )
    with refused(INVALID):
        standard.send(MessageSystemAttributes={"SenderId": text("me")})


def test_a_messages_delay_overrides_the_queues(make):
    queue = make(DelaySeconds=900)
    queue.send("the queue's")
    queue.send("none", DelaySeconds=0)
    assert bodies(queue.receive()) == ["none"]
    queue.send("short", DelaySeconds=1)
    assert bodies(queue.receive(WaitTimeSeconds=20)) == ["short"]
    assert queue.counts() == (0, 2, 1)
    for bad in (-1, 901):
        with refused(INVALID):
            queue.send(DelaySeconds=bad)


def test_a_group_on_a_standard_queue_does_not_block(standard):
    standard.send_all("ab", MessageGroupId="tenant")
    messages = standard.receive(1) + standard.receive(1)
    assert [each["Attributes"]["MessageGroupId"] for each in messages] == ["tenant"] * 2
    with refused(INVALID):
        standard.send(MessageDeduplicationId="only for FIFO")


def test_a_bad_entry_fails_alone(standard):
    answer = standard.send_all(["a", "\0", "c"])
    [failed] = answer["Failed"]
    assert failed.pop("Message")
    assert failed == {"Id": "1", "SenderFault": True, "Code": "InvalidMessageContents"}
    assert [(each["Id"], each["MessageId"]) for each in answer["Successful"]] == [
        (id, message["MessageId"]) for id, message in zip("02", standard.receive(), strict=True)
    ]


@pytest.mark.parametrize(
    ("call", "entry"),
    [
        ("send_message_batch", {"MessageBody": "x"}),
        ("delete_message_batch", {"ReceiptHandle": "x"}),
        ("change_message_visibility_batch", {"ReceiptHandle": "x"}),
    ],
)
def test_a_bad_batch_fails_as_a_whole(standard, call, entry):
    for ids, code in [
        ([], "EmptyBatchRequest"),
        ("abcdefghijk", "TooManyEntriesInBatchRequest"),
        (["a", "a"], "BatchEntryIdsNotDistinct"),
        (["a", "b.c"], "InvalidBatchEntryId"),
        (["a" * 81], "InvalidBatchEntryId"),
    ]:
        with refused(PREFIX + code):
            getattr(standard, call)(Entries=[{"Id": id, **entry} for id in ids])
    assert standard.counts() == (0, 0, 0)
    answer = getattr(standard, call)(Entries=[{"Id": str(n) * 80, **entry} for n in range(10)])
    assert len(answer["Successful"] + answer["Failed"]) == 10


def test_a_batch_holds_a_mebibyte(standard):
    half = "x" * (MIB // 2)
    with refused(PREFIX + "BatchRequestTooLong"):
        standard.send_all([half, half, "x"])
    assert len(standard.send_all([half, half])["Successful"]) == 2


def test_an_sdks_retry_adds_nothing_on_any_gateway(standard, gateway, other_sqs):
    def send(url, invocation, body):
        headers = {"X-Amz-Target": "AmazonSQS.SendMessageBatch", "Content-Type": JSON}
        headers["amz-sdk-invocation-id"] = invocation
        entries = [{"Id": id, "MessageBody": body} for id in "12"]
        request = json.dumps({"QueueUrl": standard.url, "Entries": entries})
        return fetch(url, "/", "POST", headers, request).json

    assert send(gateway.url, "one", "a") == send(other_sqs.meta.endpoint_url, "one", "a")
    send(gateway.url, "one", "b")
    send(gateway.url, "two", "a")
    assert bodies(standard.receive()) == list("aabbaa")
