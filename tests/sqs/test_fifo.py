"""Order, groups and deduplication."""

import hashlib

import pytest

from tests.harness.processes import wait_until
from tests.sqs.queues import INVALID, bodies, refused


def test_a_message_needs_a_group_and_a_way_to_deduplicate(make):
    queue, ids = make(fifo=True), {"MessageGroupId": "g" * 128, "MessageDeduplicationId": "~" * 128}
    queue.send(**ids)
    with refused("MissingParameter", "MessageGroupId"):
        queue.send(MessageDeduplicationId="d")
    with refused(INVALID, "ContentBasedDeduplication"):
        queue.send(group="g")
    with refused(INVALID, "DelaySeconds"):
        queue.send(DelaySeconds=1, **ids)
    for bad in ("x" * 129, "a b", "é", ""):
        for name in ids:
            with refused(INVALID, name):
                queue.send(**ids | {name: bad})
        with refused(INVALID, "ReceiveRequestAttemptId"):
            queue.receive(ReceiveRequestAttemptId=bad)
    assert queue.attributes()["FifoQueue"] == "true"
    assert ids.items() <= queue.receive()[0]["Attributes"].items()


def test_a_receive_takes_a_run_of_a_group_and_blocks_the_rest(fifo):
    sent = [fifo.send(body, group=body[0]) for body in ("a1", "b1", "a2", "a3", "b2", "c1")]
    held = fifo.receive(3)
    assert bodies(held) == ["a1", "b1", "a2"]
    numbers = [each["SequenceNumber"] for each in sent]
    assert numbers == sorted(set(numbers), key=int)
    assert [each["Attributes"]["SequenceNumber"] for each in held] == numbers[:3]
    assert bodies(fifo.receive()) == ["c1"]
    fifo.delete(held[0])
    fifo.delete(held[1])
    assert bodies(fifo.receive()) == ["b2"]
    fifo.delete(held[2])
    assert bodies(fifo.receive()) == ["a3"]


def test_a_group_goes_out_again_up_to_the_first_message_that_is_still_held(fifo):
    fifo.send_all("1234", MessageGroupId="g")
    first, second, third = fifo.receive(3)
    fifo.hide(third, 0)
    assert not fifo.receive()
    fifo.hide(first, 0)
    [again] = fifo.receive()
    assert again["Body"] == "1"
    fifo.delete(again)
    assert not fifo.receive()
    fifo.hide(second, 0)
    assert bodies(fifo.receive()) == ["2", "3", "4"]


@pytest.mark.parametrize("absent", ["MessageGroupId", "MessageDeduplicationId"])
def test_a_batch_fails_whole_if_an_entry_lacks_an_id(make, absent):
    queue = make(fifo=True)
    entries = [
        {"Id": each, "MessageBody": each, "MessageGroupId": "g", "MessageDeduplicationId": each}
        for each in "abc"
    ]
    del entries[1][absent]
    with refused(INVALID, absent):
        queue.send_message_batch(Entries=entries)
    assert queue.counts() == (0, 0, 0)


def test_an_attempt_id_replays_on_any_gateway_until_a_message_is_settled(fifo, other_sqs):
    fifo.send_all("ab", MessageGroupId="g")
    first = fifo.receive(ReceiveRequestAttemptId="try")
    assert bodies(first) == ["a", "b"]
    assert fifo.through(other_sqs).receive(ReceiveRequestAttemptId="try") == first
    assert not fifo.receive(ReceiveRequestAttemptId="another")
    fifo.delete(first[0])
    assert not fifo.receive(ReceiveRequestAttemptId="try")


def test_a_replay_starts_the_visibility_again(fifo):
    fifo.send(group="g")
    fifo.receive(ReceiveRequestAttemptId="try", VisibilityTimeout=600)
    fifo.receive(ReceiveRequestAttemptId="try", VisibilityTimeout=0)
    assert fifo.counts() == (1, 0, 0)


def test_a_repeat_is_not_queued_even_after_the_first_was_deleted(fifo, other_sqs, shared_client):
    first = fifo.send("same", group="g")
    [message] = fifo.receive()
    assert message["Attributes"]["MessageDeduplicationId"] == hashlib.sha256(b"same").hexdigest()
    fifo.delete(message)
    again = fifo.through(other_sqs).send("same", group="another")
    assert again["MessageId"] == first["MessageId"]
    assert again["SequenceNumber"] == first["SequenceNumber"]
    assert (
        len(
            fifo.send_all(["same", "x"], MessageGroupId="g", MessageDeduplicationId="d")[
                "Successful"
            ]
        )
        == 2
    )
    assert bodies(fifo.receive()) == ["same"]
    assert shared_client.queue(fifo.name).stats()["dedup_window"] == 300


def test_deduplication_can_be_by_group(make):
    queue = make(fifo=True, DeduplicationScope="messageGroup")
    for group in "aab":
        queue.send(group, group=group * 128, MessageDeduplicationId="d" * 128)
    messages = queue.receive()
    assert bodies(messages) == ["a", "b"]
    assert {each["Attributes"]["MessageDeduplicationId"] for each in messages} == {"d" * 128}


def test_the_queues_delay_applies(make):
    queue = make(fifo=True, DelaySeconds=900)
    queue.send(group="g", MessageDeduplicationId="d")
    assert queue.counts() == (0, 0, 1)


@pytest.mark.parametrize(("extended", "ahead"), [(2, ["a", "b"]), (1, ["a"]), (0, [])])
def test_the_messages_ahead_of_an_extended_one_come_back(fifo, extended, ahead):
    fifo.send_all("abc", MessageGroupId="g")
    entries = [
        {
            "Id": str(index),
            "ReceiptHandle": message["ReceiptHandle"],
            "VisibilityTimeout": 600 if index == extended else 1,
        }
        for index, message in enumerate(fifo.receive(VisibilityTimeout=600))
    ]
    assert not fifo.change_message_visibility_batch(Entries=entries)["Failed"]
    wait_until(lambda: fifo.counts()[1] == 1)
    assert bodies(fifo.receive()) == ahead
