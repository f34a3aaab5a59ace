"""Dead-letter queues, and the tasks that empty them."""

import json

import pytest

from tests.gateway.calls import sqs_client
from tests.gateway.running import Gateway
from tests.harness.processes import wait_until
from tests.sqs.queues import INVALID, bodies, redrive_to, refused

NOT_FOUND = {"code": "ResourceNotFoundException", "status": 404}


def bury(queue, bodies):
    queue.send_all(bodies)
    queue.receive(VisibilityTimeout=0)


def finished_task(dead):
    def finished():
        [task] = dead.sqs.list_message_move_tasks(SourceArn=dead.arn)["Results"]
        return task["Status"] != "RUNNING" and task

    return wait_until(finished)


@pytest.mark.parametrize("is_fifo", [False, True])
def test_a_message_moves_after_its_last_receive_and_keeps_its_id(make, is_fifo):
    dead = make(fifo=is_fifo)
    queue = make(fifo=is_fifo, RedrivePolicy=redrive_to(dead, "2"))
    sent = queue.send(**{"group": "g", "MessageDeduplicationId": "d"} if is_fifo else {})
    assert [len(queue.receive(VisibilityTimeout=0)) for _ in range(3)] == [1, 1, 0]
    [letter] = dead.receive()
    assert letter["MessageId"] == sent["MessageId"]
    assert letter["Attributes"]["DeadLetterQueueSourceArn"] == queue.arn
    assert letter["Attributes"]["ApproximateReceiveCount"] == "3"


def test_a_policy_is_shown_listed_and_removed(make):
    dead = make()
    queue = make(RedrivePolicy=json.dumps({"deadLetterTargetArn": dead.arn}))
    assert json.loads(queue.attributes()["RedrivePolicy"]) == json.loads(redrive_to(dead, 10))
    assert dead.list_dead_letter_source_queues()["queueUrls"] == [queue.url]
    queue.set_queue_attributes(Attributes={"RedrivePolicy": ""})
    assert "RedrivePolicy" not in queue.attributes()
    assert dead.list_dead_letter_source_queues()["queueUrls"] == []
    queue.send()
    assert all(queue.receive(VisibilityTimeout=0) for _ in range(12))


def test_the_target_must_exist_be_of_the_same_kind_and_not_lead_back(make, standard, fifo):
    gone, upstream = make(), make(RedrivePolicy=redrive_to(standard))
    gone.delete_queue()
    for target in (gone, fifo, standard, upstream):
        with refused(INVALID):
            standard.set_queue_attributes(Attributes={"RedrivePolicy": redrive_to(target)})
    for policy in ("not JSON", "[]", *(redrive_to(standard, n) for n in (0, 1001, 1.5, None))):
        with refused("InvalidAttributeValue"):
            make(RedrivePolicy=policy)


def test_a_target_can_choose_its_sources(make, standard):
    policy = {"redrivePermission": "byQueue", "sourceQueueArns": [standard.arn]}
    dead = make(RedriveAllowPolicy=json.dumps(policy))
    assert json.loads(dead.attributes()["RedriveAllowPolicy"]) == policy
    standard.set_queue_attributes(Attributes={"RedrivePolicy": redrive_to(dead)})
    for target in (dead, make(RedriveAllowPolicy='{"redrivePermission": "denyAll"}')):
        with refused(INVALID, "RedriveAllowPolicy"):
            make(RedrivePolicy=redrive_to(target))
    with refused("InvalidAttributeValue"):
        make(RedriveAllowPolicy='{"redrivePermission": "byQueue"}')


def test_a_task_sends_each_message_back_to_its_own_source(sqs, make):
    dead = make()
    one, other = (make(RedrivePolicy=redrive_to(dead)) for _ in range(2))
    bury(one, "ab")
    bury(other, "c")
    sqs.start_message_move_task(SourceArn=dead.arn)
    task = finished_task(dead)
    assert task.pop("StartedTimestamp")
    assert task == {
        "Status": "COMPLETED",
        "SourceArn": dead.arn,
        "ApproximateNumberOfMessagesMoved": 3,
        "ApproximateNumberOfMessagesToMove": 3,
    }
    assert bodies(one.receive()) == ["a", "b"]
    [message] = other.receive()
    assert message["Attributes"]["ApproximateReceiveCount"] == "1"
    assert "DeadLetterQueueSourceArn" not in message["Attributes"]


def test_a_task_outlives_its_gateway(make, shared_cluster):
    dead, destination = make(), make()
    bury(make(RedrivePolicy=redrive_to(dead)), "abc")
    with Gateway(shared_cluster.address) as brief:
        sqs_client(brief.url).start_message_move_task(
            SourceArn=dead.arn, DestinationArn=destination.arn, MaxNumberOfMessagesPerSecond=3
        )
        brief.process.kill()
    assert finished_task(dead)["DestinationArn"] == destination.arn
    assert bodies(destination.receive()) == ["a", "b", "c"]


def test_one_task_runs_at_a_time_until_it_is_cancelled(sqs, other_sqs, make, shared_client):
    dead = make()
    queue = make(RedrivePolicy=redrive_to(dead))
    shared_client.queue(dead.name).enqueue_many([b"x"] * 1000)
    slow = {"SourceArn": dead.arn, "DestinationArn": queue.arn, "MaxNumberOfMessagesPerSecond": 1}
    handle = sqs.start_message_move_task(**slow)["TaskHandle"]
    with refused(INVALID, "already"):
        other_sqs.start_message_move_task(**slow)
    assert sqs.list_message_move_tasks(SourceArn=dead.arn)["Results"][0]["TaskHandle"] == handle
    moved = other_sqs.cancel_message_move_task(TaskHandle=handle)
    assert queue.counts()[0] == moved["ApproximateNumberOfMessagesMoved"] < 1000
    for stale in (handle, "nonsense", "absent:1"):
        with refused(**NOT_FOUND):
            sqs.cancel_message_move_task(TaskHandle=stale)
    sqs.start_message_move_task(SourceArn=dead.arn)
    assert "source queue" in finished_task(dead)["FailureReason"]
    tasks = sqs.list_message_move_tasks(SourceArn=dead.arn, MaxResults=10)["Results"]
    assert [task["Status"] for task in tasks] == ["FAILED", "CANCELLED"]


def test_a_task_needs_a_dead_letter_queue_and_a_fitting_destination(sqs, make, fifo):
    dead = make()
    queue = make(RedrivePolicy=redrive_to(dead))
    for bad in [
        {"SourceArn": queue.arn},
        {"SourceArn": "not an ARN"},
        {"DestinationArn": fifo.arn},
        {"DestinationArn": dead.arn},
        {"MaxNumberOfMessagesPerSecond": 501},
    ]:
        with refused(INVALID):
            sqs.start_message_move_task(**{"SourceArn": dead.arn} | bad)
    for name in ("SourceArn", "DestinationArn"):
        with refused(**NOT_FOUND):
            sqs.start_message_move_task(**{"SourceArn": dead.arn, name: dead.arn + "x"})
