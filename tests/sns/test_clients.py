"""The aws command and kombu, unchanged."""

import json
from contextlib import ExitStack

import kombu

from tests.harness.processes import PATIENCE_SECONDS
from tests.sns.topics import ARN_PREFIX
from tests.sqs.queues import SqsQueue, bodies
from tests.sqs.test_clients import needs_aws, run_aws


@needs_aws
def test_the_aws_command_subscribes_and_publishes(gateway, queue_name, standard):
    assert run_aws(gateway, "sts", "get-caller-identity")["Account"] == "123456789012"
    arn = run_aws(gateway, "sns", "create-topic", "--name", queue_name)["TopicArn"]
    subscribe = ["subscribe", "--protocol", "sqs", "--notification-endpoint", standard.arn]
    run_aws(gateway, "sns", *subscribe, "--topic-arn", arn)
    id = run_aws(gateway, "sns", "publish", "--topic-arn", arn, "--message", "hello")["MessageId"]
    [envelope] = map(json.loads, bodies(standard.receive()))
    assert (envelope["MessageId"], envelope["Message"]) == (id, "hello")


def test_kombu_fans_out_and_drops_the_subscriptions_of_deleted_queues(
    gateway, sns, sqs, queue_name
):
    options = {"region": "us-east-1", "is_secure": False, "supports_fanout": True}
    options |= {"wait_time_seconds": 0, "polling_interval": 0.01}
    url = gateway.url.replace("http://", "sqs://key:secret@")
    exchange = kombu.Exchange(queue_name, type="fanout")
    queues = [kombu.Queue(f"{queue_name}-{side}", exchange) for side in "ab"]
    received = []

    def on_message(body, message):
        received.append((body, message.delivery_info["sqs_queue"].rpartition("/")[2]))
        message.ack()

    with kombu.Connection(url, transport_options=options) as connection, ExitStack() as stack:
        stack.enter_context(connection.Consumer(queues, callbacks=[on_message]))
        connection.Producer().publish({"order": 17}, exchange=exchange)
        while len(received) < 2:
            connection.drain_events(timeout=PATIENCE_SECONDS)
        assert sorted(received, key=str) == [({"order": 17}, queue.name) for queue in queues]
        gone, kept = (SqsQueue(sqs, queue.name) for queue in queues)
        assert "sns.amazonaws.com" in kept.attributes()["Policy"]
        gone.delete_queue()
        connection.default_channel.remove_stale_sns_subscriptions(queue_name)
    listed = sns.list_subscriptions_by_topic(TopicArn=ARN_PREFIX + queue_name)["Subscriptions"]
    assert [each["Endpoint"] for each in listed] == [kept.arn]
