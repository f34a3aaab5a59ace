"""Subscribing, and a subscription's attributes and filter."""

import json

import pytest

from tests.sns.topics import INVALID
from tests.sqs.queues import SqsQueue, bodies, refused, text


def test_subscribing_and_unsubscribing_can_be_repeated(topic, standard):
    subscription = topic.add(standard, raw=False)
    summary = {
        "SubscriptionArn": subscription.arn,
        "TopicArn": topic.arn,
        "Owner": "123456789012",
        "Protocol": "sqs",
        "Endpoint": standard.arn,
    }
    assert subscription.attributes() == summary | {
        "RawMessageDelivery": "false",
        "PendingConfirmation": "false",
        "ConfirmationWasAuthenticated": "true",
    }
    assert topic.add(standard, raw=False, FilterPolicy={}).arn == subscription.arn
    with refused(INVALID, "Subscription already exists with different attributes"):
        topic.add(standard, raw=True)
    assert topic.list_subscriptions_by_topic()["Subscriptions"] == [summary]
    assert topic.attributes()["SubscriptionsConfirmed"] == "1"
    subscription.end()
    subscription.end()
    topic.send()
    assert standard.counts() == (0, 0, 0)
    with refused("NotFound", status=404):
        subscription.attributes()


@pytest.mark.parametrize("protocol", ["https", "email", "sms", "lambda", "firehose"])
def test_other_protocols_are_refused(topic, protocol):
    with refused(INVALID, f"not by the Protocol '{protocol}'"):
        topic.subscribe(Protocol=protocol, Endpoint="anywhere")


def test_the_endpoint_is_the_arn_of_a_queue_that_fits(topic, standard, fifo):
    for endpoint, reason in [
        (standard.url, "ARN of a queue"),
        (standard.arn + "x", "create it first"),
        (fifo.arn, "FIFO"),
    ]:
        with refused(INVALID, reason):
            topic.subscribe(Protocol="sqs", Endpoint=endpoint)


def test_each_queue_gets_what_its_filter_takes(topic, make):
    policies = [
        {"n": [{"numeric": [">", 1]}]},
        {"n": ["2"]},
        {"n": [{"exists": False}]},
    ]
    queues = [make() for _ in range(4)]
    for queue, policy in zip(queues, policies, strict=False):
        topic.add(queue, FilterPolicy=policy)
    topic.add(queues[3], FilterPolicy={"a": {"b": [1]}}, FilterPolicyScope="MessageBody")
    topic.send("number", MessageAttributes={"n": text("2", "Number")})
    topic.send("string", MessageAttributes={"n": text("2")})
    topic.send("array", MessageAttributes={"n": text('[3, "2"]', "String.Array")})
    topic.send("other", MessageAttributes={"m": text("x")})
    topic.send('{"a": {"b": 1}}', Subject="no attribute")
    assert [bodies(queue.receive()) for queue in queues] == [
        ["number", "array"],
        ["string", "array"],
        ["other"],
        ['{"a": {"b": 1}}'],
    ]


def test_a_filter_and_its_scope_change_one_at_a_time(topic, standard):
    subscription, nested = topic.add(standard), {"a": {"b": [1]}}
    with refused(INVALID, "FilterPolicy: .* nested"):
        subscription.set("FilterPolicy", nested)
    subscription.set("FilterPolicyScope", "MessageBody")
    assert "FilterPolicyScope" not in subscription.attributes()
    subscription.set("FilterPolicy", nested)
    with refused(INVALID, "nested"):
        subscription.set("FilterPolicyScope", "MessageAttributes")
    attributes = subscription.attributes()
    assert json.loads(attributes["FilterPolicy"]) == nested
    assert attributes["FilterPolicyScope"] == "MessageBody"
    assert topic.add(standard, FilterPolicy=nested, FilterPolicyScope="MessageBody")
    topic.send("left out")
    subscription.set("FilterPolicy", {})
    topic.send("taken")
    assert not {"FilterPolicy", "FilterPolicyScope"} & set(subscription.attributes())
    assert bodies(standard.receive()) == ["taken"]


def test_too_many_filters_have_an_error_of_their_own(topic, standard, shared_client):
    queues = [shared_client.create_queue(f"{topic.name}-{number}") for number in range(200)]
    for queue in queues:
        shared_client.topic(topic.name).subscribe(queue, where={"a": [1]})
    with refused("FilterPolicyLimitExceeded", status=403):
        topic.add(standard, FilterPolicy={"a": [1]})
    topic.add(standard)
    topic.delete_topic()
    for queue in queues:
        queue.delete()


def test_a_subscription_outlives_its_queue_and_then_uses_its_redrive_policy(topic, make, sqs):
    queue, target = make(), make()
    policy = {"deadLetterTargetArn": target.arn}
    subscription = topic.add(queue, RedrivePolicy=policy)
    queue.delete_queue()
    topic.send("redriven")
    assert json.loads(subscription.attributes()["RedrivePolicy"]) == policy
    subscription.set("RedrivePolicy")
    assert "RedrivePolicy" not in subscription.attributes()
    again = SqsQueue(sqs, sqs.create_queue(QueueName=queue.name)["QueueUrl"])
    topic.send("delivered")
    assert (bodies(target.receive()), bodies(again.receive())) == (["redriven"], ["delivered"])
    topic.delete_topic()
