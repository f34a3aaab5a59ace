"""A read-only access key, through SQS and SNS."""

import pytest
from botocore.exceptions import ClientError

from blizzard.actors.gateway.sns.actions import ACTIONS
from blizzard.actors.gateway.sqs.operations import OPERATIONS
from tests.gateway.calls import KEY, SECRET, aws_client, basic, fetch


def refused_of(client, operations, values):
    """Call each with the parameters that it requires, and return those that were refused."""
    names = {api: name for name, api in client.meta.method_to_api_mapping.items()}

    def filled(shape, name):
        if name in values:
            return values[name]
        if shape.type_name == "structure":
            return {each: filled(shape.members[each], each) for each in shape.required_members}
        if shape.type_name == "list":
            return [filled(shape.member, "")]
        return {"map": {"a": "b"}, "integer": 1}.get(shape.type_name, "a")

    refused = set()
    for operation in operations:
        shape = client.meta.service_model.operation_model(operation).input_shape
        try:
            getattr(client, names[operation])(**filled(shape, ""))
        except ClientError as error:
            assert (error.response["ResponseMetadata"]["HTTPStatusCode"]) == 403, error
            assert "read-only" in str(error)
            refused.add(operation)
    return refused


def changes_among(operations):
    return {name for name in operations if not name.startswith(("Get", "List"))}


def test_it_may_make_every_call_that_looks_and_no_other(locked_gateway, queue):
    queue.enqueue("stays")
    sqs, sns = (aws_client(name, locked_gateway.url, "viewer", SECRET) for name in ("sqs", "sns"))
    owner = aws_client("sns", locked_gateway.url, KEY, SECRET)
    topic = owner.create_topic(Name=queue.name)["TopicArn"]
    arn = topic.replace(":sns:", ":sqs:")
    values = owner.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn) | {
        "QueueName": queue.name,
        "QueueUrl": sqs.get_queue_url(QueueName=queue.name)["QueueUrl"],
        "SourceArn": arn,
        "TopicArn": topic,
        "ResourceArn": topic,
    }
    assert refused_of(sqs, OPERATIONS, values) == changes_among(OPERATIONS)
    assert refused_of(sns, ACTIONS, values) == changes_among(ACTIONS)
    assert queue.dequeue().attempts == 1
    assert fetch(locked_gateway.url, "/metrics", headers=basic("viewer", SECRET)).status == 200


def test_with_limits_it_looks_only_within_them(locked_gateway, shared_client, queue):
    mine = shared_client.create_queue(f"mine-{queue.name}")
    sqs = aws_client("sqs", locked_gateway.url, "limited-viewer", SECRET)
    url = sqs.get_queue_url(QueueName=mine.name)["QueueUrl"]
    with pytest.raises(ClientError, match="read-only"):
        sqs.purge_queue(QueueUrl=url)
    with pytest.raises(ClientError, match="may not use the queue"):
        sqs.get_queue_url(QueueName=queue.name)
    assert fetch(locked_gateway.url, headers=basic("limited-viewer", SECRET)).status == 401
