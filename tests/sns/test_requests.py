"""Forms and XML, signatures, access keys and STS."""

import random
from urllib.parse import urlencode
from xml.etree import ElementTree

import pytest

from blizzard.actors.gateway.sns.actions import ACTIONS
from tests.gateway.calls import KEY, SECRET, aws_client, fetch, query
from tests.gateway.test_access import signed
from tests.sns.topics import ARN_PREFIX, SnsTopic, Subscription
from tests.sqs.queues import SqsQueue, bodies, refused

NAMESPACE = "{http://sns.amazonaws.com/doc/2010-03-31/}"
MARKUP = "</value><a b='\"'>&amp;]]> \r\n\t é😀"


def test_text_stays_text_in_the_xml(sns, topic, standard, shared_client):
    topic.set("DisplayName", MARKUP)
    assert topic.attributes()["DisplayName"] == MARKUP
    sns.tag_resource(ResourceArn=topic.arn, Tags=[{"Key": MARKUP, "Value": MARKUP}])
    assert sns.list_tags_for_resource(ResourceArn=topic.arn)["Tags"][0]["Key"] == MARKUP
    with refused("InvalidParameter", "<a>&"):
        topic.set("<a>&", "1")
    shared_client.topic(topic.name).subscribe(standard.name, where={"a": ["\0\uffff<"]})
    assert topic.add(standard).attributes()["FilterPolicy"] == '{"a":["\\u0000\\uffff<"]}'


@pytest.mark.parametrize(
    ("form", "code"),
    [
        ("Action=AddPermission", "InvalidAction"),
        ("Action=%00%3C", "InvalidAction"),
        ("Action=CreateTopic", "InvalidParameter"),
        ("Action=CreateTopic&Name=%ff", "MalformedQueryString"),
        ("Action=CreateTopic&Name=100%", "MalformedQueryString"),
        ("Action=CreateTopic&Name=a&Tags.member.x.Key=a", "InvalidParameter"),
        ("Action=Publish&TopicArn=orders&Message=a", "InvalidParameter"),
        pytest.param("Action=ListTopics" + "&a=b" * 6000, "InvalidParameter", id="many fields"),
    ],
)
def test_a_bad_form_gets_an_error_in_xml(gateway, form, code):
    answer = query(gateway.url, f"Version=2010-03-31&{form}")
    root = ElementTree.fromstring(answer.text)
    assert (answer.status, root.findtext(f".//{NAMESPACE}Code")) == (400, code)
    assert root.findtext(f"{NAMESPACE}RequestId") == answer.headers["x-amzn-RequestId"]


def test_no_mixture_of_fields_is_a_fault_of_the_gateway(gateway, fifo_topic, fifo):
    fifo_topic.set("ArchivePolicy", {"MessageRetentionPeriod": 1})
    sound = {
        "Name": fifo_topic.name,
        "TopicArn": fifo_topic.arn,
        "SubscriptionArn": fifo_topic.add(fifo).arn,
        "Protocol": "sqs",
        "Endpoint": fifo.arn,
        "Message": "m",
        "MessageGroupId": "g",
    }
    names = ["FilterPolicy", "ReplayPolicy", "RedrivePolicy", "ArchivePolicy", "Policy", "Binary"]
    texts = ["", "\0", "x" * 300, "[" * 2000, "1e999", '{"a":1e999}', '{"a":["\\ud800"]}']
    texts += ['{"deadLetterTargetArn":[]}', '{"MessageRetentionPeriod":{}}', ARN_PREFIX + "x" * 250]
    texts += [
        f'{{"PointType":"Timestamp","StartingPoint":"{moment}"}}'
        for moment in ("0001-01-01T00:00+23:00", "9999-12-31T23:59-23:00")
    ]
    attribute = "MessageAttributes.entry.1"
    extras = [*sound, "ResourceArn", "NextToken", "MessageStructure", "Subject", "TagKeys.member.1"]
    extras += [f"{attribute}.Name", f"{attribute}.Value.BinaryValue", "Tags.member.1.Key"]
    draw, statuses = random.Random(1), set()
    for action in sorted(ACTIONS.keys() - {"Unsubscribe", "DeleteTopic"}):
        for _ in range(150 if action.startswith("Set") else 25):
            name, text = draw.choice(names), draw.choice(texts)
            form = sound | {"Action": action, "AttributeName": name, "AttributeValue": text}
            form |= {"Attributes.entry.1.key": name, "Attributes.entry.1.value": text}
            form[draw.choice(extras)] = draw.choice(texts)
            answer = query(gateway.url, urlencode(form))
            assert answer.status < 500, form
            ElementTree.fromstring(answer.text)
            statuses.add(answer.status)
    assert statuses >= {200, 400}


def test_sts_says_who_the_caller_is_and_nothing_else(locked_gateway):
    sts = aws_client("sts", locked_gateway.url, KEY, SECRET)
    identity = sts.get_caller_identity()
    assert (identity["UserId"], identity["Account"]) == (KEY, "123456789012")
    assert identity["Arn"] == f"arn:aws:iam::123456789012:user/{KEY}"
    with refused("InvalidAction", "no roles"):
        sts.get_session_token()


def test_a_call_needs_a_signature_for_its_own_service(locked_gateway):
    url = locked_gateway.url
    with refused("SignatureDoesNotMatch", status=403):
        aws_client("sns", url, KEY, SECRET + "x").list_topics()
    assert "MissingAuthenticationToken" in query(url, "Action=ListTopics").text
    form, body = (
        {"Content-Type": "application/x-www-form-urlencoded"},
        b"Version=2010-03-31&Action=ListTopics",
    )
    for service, status in [("sns", 200), ("sts", 403), ("sqs", 403)]:
        headers = signed(url, headers=form, service=service, body=body)
        assert fetch(url, "/", "POST", headers, body).status == status


def test_a_limited_key_publishes_and_subscribes_only_where_it_may(
    locked_gateway, sns, sqs, topic, standard, queue_name
):
    limited = aws_client("sns", locked_gateway.url, "limited", SECRET)
    outgoing, incoming = (
        SnsTopic(limited, limited.create_topic(Name=f"{side}-{queue_name}")["TopicArn"])
        for side in ("out", "in")
    )
    mine = SqsQueue(sqs, sqs.create_queue(QueueName=f"mine-{queue_name}")["QueueUrl"])
    others = Subscription(limited, SnsTopic(sns, incoming.arn).add(standard).arn)
    subscription = incoming.add(mine)
    outgoing.send()
    for call in (
        incoming.send,
        lambda: incoming.send_all("a"),
        lambda: outgoing.add(mine),
        lambda: incoming.add(standard),
        lambda: subscription.set("RedrivePolicy", {"deadLetterTargetArn": standard.arn}),
        lambda: limited.create_topic(Name=queue_name),
        lambda: outgoing.set("DisplayName", "mine"),
        lambda: limited.untag_resource(ResourceArn=outgoing.arn, TagKeys=["a"]),
        outgoing.delete_topic,
        SnsTopic(limited, topic.arn).attributes,
        others.attributes,
        others.end,
    ):
        with refused("AuthorizationError", "access key", 403):
            call()
    assert [each["TopicArn"] for each in limited.list_topics()["Topics"]] == [
        incoming.arn,
        outgoing.arn,
    ]
    assert [each["Endpoint"] for each in limited.list_subscriptions()["Subscriptions"]] == [
        mine.arn
    ]
    sns.publish(TopicArn=incoming.arn, Message="through another gateway")
    assert bodies(mine.receive()) == ["through another gateway"]
