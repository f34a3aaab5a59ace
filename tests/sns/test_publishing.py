"""Publishing, and what SQS and Python then receive."""

import base64
import hashlib
import json
import time
from datetime import datetime
from uuid import UUID

import pytest

from tests.gateway.calls import aws_client
from tests.sns.topics import ARN_PREFIX, INVALID, SnsTopic, envelopes
from tests.sqs.queues import bodies, redrive_to, refused, text

ATTRIBUTES = {
    "text": text("5"),
    "number": text("1.50", "Number"),
    "array": text('["a"]', "String.Array"),
    "bytes": {"DataType": "Binary", "BinaryValue": b"\xff\0"},
}
AWKWARD = 'a+b &c=%41 \\x41\\u0041 <é😀> "\r\n\x01'


def test_one_publish_is_raw_in_one_queue_and_enveloped_in_another(topic, make):
    raw, wrapped = make(), make()
    topic.add(raw)
    subscription = topic.add(wrapped, raw=False)
    id = topic.send(AWKWARD, Subject="News", MessageAttributes=ATTRIBUTES)["MessageId"]
    [bare], [message] = raw.receive(), wrapped.receive()
    assert (bare["Body"], bare["MessageAttributes"]) == (AWKWARD, ATTRIBUTES)
    assert message["MD5OfBody"] == hashlib.md5(message["Body"].encode()).hexdigest()
    assert "MessageAttributes" not in message
    assert len({str(UUID(id)), bare["MessageId"], message["MessageId"]}) == 3
    [envelope] = envelopes([message])
    sent = datetime.strptime(envelope.pop("Timestamp"), "%Y-%m-%dT%H:%M:%S.%f%z")
    assert sent.timestamp() == pytest.approx(time.time(), abs=600)
    assert envelope.pop("UnsubscribeURL").endswith(subscription.arn)
    assert envelope.pop("Signature") and envelope.pop("SigningCertURL")
    assert envelope == {
        "Type": "Notification",
        "MessageId": id,
        "TopicArn": topic.arn,
        "Subject": "News",
        "Message": AWKWARD,
        "SignatureVersion": "1",
        "MessageAttributes": {
            "text": {"Type": "String", "Value": "5"},
            "number": {"Type": "Number", "Value": "1.50"},
            "array": {"Type": "String.Array", "Value": '["a"]'},
            "bytes": {"Type": "Binary", "Value": "/wA="},
        },
    }


def test_a_message_keeps_its_form_whatever_becomes_of_it_or_its_topic(topic, make):
    dead = make()
    queue = make(RedrivePolicy=redrive_to(dead))
    subscription = topic.add(queue, raw=False)
    topic.send("wrapped")
    subscription.set("RawMessageDelivery", "true")
    topic.send("bare")
    topic.delete_topic()
    first = bodies(queue.receive(VisibilityTimeout=0))
    assert (json.loads(first[0])["Message"], first[1]) == ("wrapped", "bare")
    assert bodies(dead.receive()) == first


def test_a_structured_message_sends_the_text_for_sqs(sns, topic, standard):
    topic.add(standard)
    for message in ({"default": "d", "sqs": "s"}, {"default": "d", "email": "e", "sqs": 1}):
        sns.publish(TargetArn=topic.arn, Message=json.dumps(message), MessageStructure="json")
    assert bodies(standard.receive()) == ["s", "d"]


@pytest.mark.parametrize(
    ("more", "code", "reason"),
    [
        ({"message": ""}, INVALID, "Message"),
        ({"Subject": ""}, INVALID, "Subject"),
        ({"Subject": "s" * 100}, INVALID, "Subject"),
        ({"Subject": "a\nb"}, INVALID, "Subject"),
        ({"MessageStructure": "json"}, INVALID, "JSON object"),
        ({"message": '{"sqs": "s"}', "MessageStructure": "json"}, INVALID, "default"),
        ({"MessageDeduplicationId": "d"}, INVALID, "only for FIFO"),
        ({"PhoneNumber": "+15550100"}, INVALID, "no SMS"),
        ({"MessageAttributes": {"a": text("")}}, "ParameterValueInvalid", "not empty"),
        ({"MessageAttributes": {"a": text("x", "Number")}}, "ParameterValueInvalid", "number"),
        ({"MessageAttributes": {"AWS.Subject": text("x")}}, "ParameterValueInvalid", "name"),
    ],
)
def test_a_bad_message_is_refused_with_its_reason(topic, more, code, reason):
    with refused(code, reason):
        topic.send(**more)


def test_the_topic_sets_the_limit_on_size(topic, standard):
    topic.add(standard, raw=False)
    topic.send("x" * 262_144)
    with refused(INVALID, "262152 bytes"):
        topic.send("x" * 262_144, MessageAttributes={"a": text("b")})
    with refused("BatchRequestTooLong"):
        topic.send_all(["x" * 131_073] * 2)
    topic.set("MaximumMessageSize", "1048576")
    topic.send("é" * 524_288)
    assert [len(each["Message"]) for each in envelopes(standard.receive())] == [262_144, 524_288]


def test_more_than_ten_attributes_are_delivered_raw(topic, standard):
    topic.add(standard)
    many = {f"a{number}": text("1") for number in range(100)}
    topic.send(MessageAttributes=many)
    assert standard.receive()[0]["MessageAttributes"] == many


def test_a_batch_fails_by_entry_or_as_a_whole(topic, standard):
    topic.add(standard, raw=False)
    for code, ids in [
        ("EmptyBatchRequest", []),
        ("TooManyEntriesInBatchRequest", list("abcdefghijk")),
        ("BatchEntryIdsNotDistinct", ["a", "a"]),
        ("InvalidBatchEntryId", ["a", "b!"]),
    ]:
        with refused(code):
            topic.publish_batch(PublishBatchRequestEntries=[{"Id": i, "Message": "m"} for i in ids])
    with refused("ParameterValueInvalid"):
        topic.send_all("ab", MessageAttributes={"a": text("")})
    answer = topic.send_all(["a", "", *"bcdefghi"])
    assert [(each["Id"], each["Code"], each["SenderFault"]) for each in answer["Failed"]] == [
        ("1", INVALID, True)
    ]
    received = envelopes(standard.receive())
    assert [each["Message"] for each in received] == list("abcdefghi")
    assert [each["MessageId"] for each in received] == [
        each["MessageId"] for each in answer["Successful"]
    ]


def test_an_sdks_retry_adds_no_duplicate(gateway, topic, standard):
    topic.add(standard)
    retrying = SnsTopic(aws_client("sns", gateway.url), topic.arn)
    retrying.sns.meta.events.register(
        "before-send", lambda request, **_: request.headers.update({"amz-sdk-invocation-id": "a"})
    )
    assert retrying.send()["MessageId"] == retrying.send()["MessageId"] != topic.send()["MessageId"]
    assert standard.counts() == (2, 0, 0)


def test_a_full_queue_refuses_the_publish_for_all(topic, make, shared_client):
    roomy, full = make(), make()
    shared_client.queue(full.name).configure(max_bytes=10)
    topic.add(roomy), topic.add(full)
    with refused("Throttled", full.name, 429):
        topic.send("more than it takes")
    assert roomy.counts() == (0, 0, 0)


def test_a_standard_topic_forwards_the_group_without_locking_it(topic, standard):
    topic.add(standard, raw=False)
    topic.send_all("ab", MessageGroupId="g")
    assert [each["Attributes"]["MessageGroupId"] for each in standard.receive()] == ["g", "g"]


def test_a_fifo_topic_orders_and_deduplicates(fifo_topic, fifo, standard):
    fifo_topic.add(fifo, raw=False), fifo_topic.add(standard)
    sent = [fifo_topic.send(body, group) for body, group in ("ag", "bg", "ah", "ch")]
    numbers = [each["SequenceNumber"] for each in sent]
    assert sent[2]["MessageId"] == sent[0]["MessageId"]
    assert numbers[2] == numbers[0] < numbers[1] < numbers[3]
    messages = fifo.receive()
    assert [each["Attributes"]["MessageGroupId"] for each in messages] == list("ggh")
    assert [(each["Message"], each["SequenceNumber"]) for each in envelopes(messages)] == [
        ("a", numbers[0]),
        ("b", numbers[1]),
        ("c", numbers[3]),
    ]
    assert "Signature" not in envelopes(messages)[0]
    assert standard.counts() == (3, 0, 0)


def test_a_fifo_topic_needs_both_ids_and_can_deduplicate_by_group(make_topic, fifo):
    topic = make_topic(fifo=True, FifoThroughputScope="MessageGroup")
    topic.add(fifo)
    with refused(INVALID, "MessageGroupId"):
        topic.send(MessageDeduplicationId="d")
    with refused(INVALID, "MessageDeduplicationId"):
        topic.send_all("ab", MessageGroupId="g")
    for group in "ghg":
        topic.send(group, group, MessageDeduplicationId="d")
    received = fifo.receive()
    assert bodies(received) == ["g", "h"]
    assert received[0]["Attributes"]["MessageDeduplicationId"] == "d"


def test_a_topic_made_in_python_works_through_sns(sns, shared_client, queue, standard):
    native = shared_client.create_topic(f"{queue.name}.v1", retention=90_000)
    native.subscribe(queue, where={"region": ["fr"]})
    topic = SnsTopic(sns, ARN_PREFIX + native.name)
    topic.add(standard, raw=False)
    assert json.loads(topic.attributes()["ArchivePolicy"]) == {"MessageRetentionPeriod": 2}
    topic.send("from SNS", MessageAttributes={"region": text("fr")})
    native.publish(b"\xff", headers={"region": "de"})
    [message] = queue.dequeue_many(10)
    assert (message.body, message.headers) == (b"from SNS", {"region": "fr"})
    binary = envelopes(standard.receive())[1]
    assert base64.b64decode(binary["Message"]) == b"\xff"
    assert binary["MessageAttributes"]["Blizzard.BodyEncoding"]["Value"] == "base64"
    for each in topic.list_subscriptions_by_topic()["Subscriptions"]:
        sns.unsubscribe(SubscriptionArn=each["SubscriptionArn"])
    assert native.subscriptions() == []


def test_a_topic_made_through_sns_works_in_python(topic, standard, shared_client):
    topic.add(standard, raw=False, FilterPolicy={"n": [5]})
    published = shared_client.topic(topic.name).publish(b"bare", headers={"n": "5"})
    message = shared_client.queue(standard.name).dequeue()
    assert (message.body, message.topic, message.published_id) == (b"bare", topic.name, published)
