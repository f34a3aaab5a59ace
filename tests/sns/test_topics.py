"""Creating, describing, tagging, listing and deleting topics."""

import json

import pytest

from tests.sns.topics import ARN_PREFIX, INVALID, SnsTopic
from tests.sqs.queues import refused


def test_a_new_topic_reports_only_what_is_set(topic):
    assert topic.arn == ARN_PREFIX + topic.name
    attributes = topic.attributes()
    assert json.loads(attributes.pop("Policy"))["Statement"][0]["Resource"] == topic.arn
    assert "http" in json.loads(attributes.pop("EffectiveDeliveryPolicy"))
    assert attributes == {
        "TopicArn": topic.arn,
        "Owner": "123456789012",
        "DisplayName": "",
        "SubscriptionsConfirmed": "0",
        "SubscriptionsPending": "0",
        "SubscriptionsDeleted": "0",
    }


def test_creating_and_deleting_can_be_repeated(sns, make_topic):
    topic = make_topic(DisplayName="Orders")
    for same in ({}, {"DisplayName": "Orders", "FifoTopic": "false", "KmsMasterKeyId": ""}):
        assert sns.create_topic(Name=topic.name, Attributes=same)["TopicArn"] == topic.arn
    for other in ({"DisplayName": ""}, {"SignatureVersion": "2"}):
        with refused(INVALID, "Topic already exists with different attributes"):
            sns.create_topic(Name=topic.name, Attributes=other)
    topic.send()
    topic.delete_topic()
    topic.delete_topic()
    for call in (topic.attributes, topic.send, topic.list_subscriptions_by_topic):
        with refused("NotFound", status=404):
            call()
    with refused("ResourceNotFound", status=404):
        sns.list_tags_for_resource(ResourceArn=topic.arn)


@pytest.mark.parametrize(
    ("name", "attributes"),
    [("a b", {}), ("a.b", {}), ("a" * 201, {}), ("a.fifo", {}), ("a", {"FifoTopic": "true"})],
)
def test_a_bad_name_is_refused(sns, name, attributes):
    with refused(INVALID, ".fifo"):
        sns.create_topic(Name=name, Attributes=attributes)


def test_attributes_are_set_and_unset(topic):
    before = topic.attributes()
    given = {
        f"{kind}SuccessFeedbackSampleRate": "0"
        for kind in ("Application", "Firehose", "HTTP", "Lambda", "SQS")
    }
    given |= {"Policy": '{"Statement": []}', "TracingConfig": "Active", "DeliveryPolicy": '{"a":1}'}
    for name, value in given.items():
        topic.set(name, value)
    assert given.items() <= topic.attributes().items()
    for name in given:
        topic.set_topic_attributes(AttributeName=name)
    assert topic.attributes() == before


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("Owner", "me", "not an attribute"),
        ("SignatureVersion", "3", "1 or 2"),
        ("MaximumMessageSize", "1023", "from 1024"),
        ("Policy", "[", "JSON object"),
        ("Policy", {"Statement": [{"Effect": "Deny"}]}, "Deny is refused"),
        ("KmsMasterKeyId", "alias/aws/sns", "--encrypted-disks"),
        ("ContentBasedDeduplication", "true", "only for FIFO"),
        ("ArchivePolicy", {"MessageRetentionPeriod": 1}, "only for FIFO"),
        ("DisplayName", "bell\a", "U.0007"),
    ],
)
def test_a_bad_attribute_is_refused_with_its_reason(topic, name, value, reason):
    with refused(INVALID, reason):
        topic.set(name, value)


def test_tags_are_added_replaced_and_removed_up_to_their_limit(sns, queue_name):
    def listed(**tags):
        return [{"Key": key, "Value": value} for key, value in tags.items()]

    arn = sns.create_topic(Name=queue_name, Tags=listed(a="1", b="2"))["TopicArn"]
    sns.tag_resource(ResourceArn=arn, Tags=listed(b="", c="3"))
    sns.untag_resource(ResourceArn=arn, TagKeys=["a", "absent"])
    with refused("TagLimitExceeded"):
        sns.tag_resource(ResourceArn=arn, Tags=listed(**dict.fromkeys(map(str, range(49)), "")))
    with refused(INVALID, "twice"):
        sns.tag_resource(ResourceArn=arn, Tags=listed(d="1") * 2)
    assert sns.list_tags_for_resource(ResourceArn=arn)["Tags"] == listed(b="", c="3")


def test_lists_come_in_pages_of_a_hundred(sns, shared_client, queue):
    names = [f"{queue.name}-{number:03}" for number in range(101)]
    first = SnsTopic(sns, ARN_PREFIX + names[0])
    for name in names:
        shared_client.create_topic(name)
        shared_client.topic(names[0]).subscribe(shared_client.create_queue(name))

    def pages(call, key, field, **more):
        found = [page[key] for page in sns.get_paginator(call).paginate(**more)]
        assert all(len(page) == 100 for page in found[:-1]) and len(found) > 1
        listed = [each[field].rpartition(":")[2] for page in found for each in page]
        return [name for name in listed if name.startswith(queue.name)]

    assert pages("list_topics", "Topics", "TopicArn") == names
    assert pages("list_subscriptions", "Subscriptions", "Endpoint") == names
    assert (
        pages("list_subscriptions_by_topic", "Subscriptions", "Endpoint", TopicArn=first.arn)
        == names
    )
    assert len(sns.list_topics(NextToken="")["Topics"]) == 100
    with refused(INVALID, "NextToken"):
        sns.list_topics(NextToken="nonsense")
    for name in names:
        shared_client.topic(name).delete()
        shared_client.queue(name).delete()
