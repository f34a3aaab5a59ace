"""Changes that are made through SQS and SNS are logged, as the dashboard's are."""

import json

import pytest
from botocore.exceptions import ClientError

from tests.gateway.calls import KEY, SECRET, aws_client


def logged(gateway, name):
    return [json.loads(line) for line in gateway.log.splitlines() if name in line]


def test_each_change_is_logged_with_who_made_it(locked_gateway, queue_name):
    sqs, sns = (aws_client(each, locked_gateway.url, KEY, SECRET) for each in ("sqs", "sns"))
    name = queue_name
    url = sqs.create_queue(QueueName=name)["QueueUrl"]
    topic = sns.create_topic(Name=name, Tags=[{"Key": "team", "Value": "a\nb"}])["TopicArn"]
    sqs.set_queue_attributes(QueueUrl=url, Attributes={"DelaySeconds": "0"})
    sns.set_topic_attributes(TopicArn=topic, AttributeName="DisplayName", AttributeValue="x")
    endpoint = topic.replace(":sns:", ":sqs:")
    arn = sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=endpoint)["SubscriptionArn"]
    sns.publish(TopicArn=topic, Message="not logged")
    sqs.send_message(QueueUrl=url, MessageBody="not logged")
    sqs.get_queue_attributes(QueueUrl=url)
    sns.unsubscribe(SubscriptionArn=arn)
    sqs.purge_queue(QueueUrl=url)
    sns.delete_topic(TopicArn=topic)
    sqs.delete_queue(QueueUrl=url)

    lines = logged(locked_gateway, name)
    assert [line["event"] for line in lines] == ["action asked for", "action ended"] * 9
    assert {(line["key"], line["address"]) for line in lines} == {(KEY, "127.0.0.1")}
    wanted = "queue", "topic", "attributes", "tags", "cancelled"
    assert {line["action"]: {n: line[n] for n in wanted if n in line} for line in lines[1::2]} == {
        "CreateQueue": {"queue": name},
        "CreateTopic": {"topic": name, "tags": r'{"team":"a\nb"}'},
        "SetQueueAttributes": {"queue": name, "attributes": '{"DelaySeconds":"0"}'},
        "SetTopicAttributes": {"topic": name, "attributes": '{"DisplayName":"x"}'},
        "Subscribe": {"topic": name, "queue": name},
        "Unsubscribe": {"topic": name, "queue": name},
        "PurgeQueue": {"queue": name, "cancelled": 2},
        "DeleteTopic": {"topic": name},
        "DeleteQueue": {"queue": name},
    }


def test_a_refused_change_is_logged(locked_gateway, queue):
    sqs, sns = (aws_client(each, locked_gateway.url, "viewer", SECRET) for each in ("sqs", "sns"))
    with pytest.raises(ClientError):
        sqs.purge_queue(QueueUrl=queue.name)
    with pytest.raises(ClientError):
        arn = f"arn:aws:sns:here:0:{queue.name}"
        sns.subscribe(TopicArn=arn, Protocol="https", Endpoint="https://ann:hunter2@127.0.0.1/")
    endings = logged(locked_gateway, queue.name)[1::2]
    assert [(each["event"], each["key"]) for each in endings] == [("action failed", "viewer")] * 2
    assert all("read-only" in each["error"] for each in endings)
    assert "hunter2" not in locked_gateway.log


def test_a_key_that_was_not_checked_is_not_logged(gateway, queue_name):
    aws_client("sqs", gateway.url, "pretender").create_queue(QueueName=queue_name)
    assert [line["key"] for line in logged(gateway, queue_name)] == [None, None]
