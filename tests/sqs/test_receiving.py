"""Polling, visibility and receipts, on standard queues."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from blizzard import AsyncClient
from blizzard.actors.gateway.sqs.calls import SqsCall
from blizzard.actors.gateway.sqs.cluster import Cluster
from blizzard.actors.gateway.sqs.operations import perform
from tests.gateway.calls import JSON, send_raw
from tests.harness.processes import wait_until
from tests.sqs.queues import INVALID, bodies, refused


def waiting(client, queue):
    return client.queue(queue.name).stats()["waiting_consumers"]


def test_one_message_is_the_default_and_ten_the_most(standard):
    standard.send_all("abcdefghij")
    standard.send_all("kl")
    [message] = standard.receive_message()["Messages"]
    assert set(message) == {"MessageId", "ReceiptHandle", "MD5OfBody", "Body"}
    assert bodies(standard.receive(10)) == list("bcdefghijk")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("MaxNumberOfMessages", [0, 11, 99]),
        ("WaitTimeSeconds", [-1, 21]),
        ("VisibilityTimeout", [-1, 43_201]),
    ],
)
def test_parameters_keep_to_their_ranges(standard, name, values):
    for value in values:
        with refused(INVALID, name):
            standard.receive_message(**{name: value})


def test_receives_are_counted_and_the_first_is_remembered(standard, other_sqs):
    standard.send()
    [first] = standard.receive(VisibilityTimeout=0)
    [second] = standard.through(other_sqs).receive()
    standard.hide(second, 0)
    [third] = standard.receive()
    attributes = [each["Attributes"] for each in (first, second, third)]
    assert [each.pop("ApproximateReceiveCount") for each in attributes] == ["1", "2", "3"]
    assert attributes[0] == attributes[1] == attributes[2]
    sent, received = (
        int(attributes[0][name]) for name in ("SentTimestamp", "ApproximateFirstReceiveTimestamp")
    )
    assert sent <= received == pytest.approx(1000 * time.time(), abs=600_000)
    assert len({each["ReceiptHandle"] for each in (first, second, third)}) == 3


@pytest.mark.parametrize("parameter", ["AttributeNames", "MessageSystemAttributeNames"])
def test_system_attributes_are_asked_for_under_either_name(standard, parameter):
    standard.send()
    [message] = standard.receive_message(**{parameter: ["ApproximateReceiveCount"]})["Messages"]
    assert message["Attributes"] == {"ApproximateReceiveCount": "1"}


def test_a_long_poll_ends_as_soon_as_there_is_a_message(make, shared_client):
    queue = make(ReceiveMessageWaitTimeSeconds=20)
    assert "Messages" not in queue.receive_message(WaitTimeSeconds=0)
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(queue.receive)
        wait_until(lambda: waiting(shared_client, queue))
        queue.send("awaited")
        assert bodies(poll.result()) == ["awaited"]


def test_an_empty_poll_lasts_its_wait(standard):
    started = time.monotonic()
    assert "Messages" not in standard.receive_message(WaitTimeSeconds=1)
    assert time.monotonic() - started > 0.9


def test_a_poll_whose_client_has_gone_takes_nothing(standard, gateway, shared_client):
    body = json.dumps({"QueueUrl": standard.url, "WaitTimeSeconds": 20}).encode()
    head = ["POST / HTTP/1.1", "X-Amz-Target: AmazonSQS.ReceiveMessage", f"Content-Type: {JSON}"]
    with send_raw(gateway.url, [*head, f"Content-Length: {len(body)}"], body):
        wait_until(lambda: waiting(shared_client, standard))
    wait_until(lambda: not waiting(shared_client, standard), timeout=15)
    standard.send()
    assert standard.receive()[0]["Attributes"]["ApproximateReceiveCount"] == "1"


def test_a_change_of_visibility_covers_one_delivery(make, shared_client):
    queue = make(VisibilityTimeout=43_200)
    queue.send()
    [first] = queue.receive()
    assert not queue.receive()
    queue.hide(first, 1)
    assert queue.receive(WaitTimeSeconds=20)
    assert shared_client.track(first["MessageId"]).leased_until > time.time() + 40_000


def test_visibility_cannot_pass_twelve_hours_from_the_receive(standard):
    standard.send()
    [message] = standard.receive()
    standard.hide(message, 43_000)
    for seconds in (-1, 43_201):
        with refused(INVALID, "from 0 to 43200"):
            standard.hide(message, seconds)
    entry = {"Id": "a", "ReceiptHandle": message["ReceiptHandle"], "VisibilityTimeout": 43_200}
    [failed] = wait_until(
        lambda: standard.change_message_visibility_batch(Entries=[entry])["Failed"]
    )
    assert failed["Code"] == INVALID


def test_a_receipt_from_one_gateway_works_on_another(standard, other_sqs):
    standard.send_all("ab")
    first, second = standard.receive()
    other = standard.through(other_sqs)
    other.delete(first)
    other.hide(second, 0)
    assert standard.counts() == (1, 0, 0)
    assert bodies(standard.receive()) == ["b"]


def test_a_mangled_handle_or_another_queues_is_invalid(make):
    queue, other = make(), make()
    queue.send()
    [message] = queue.receive()
    for target, handle in [
        (queue, "nonsense"),
        (queue, message["ReceiptHandle"].replace(".0", ".1")),
        (other, message["ReceiptHandle"]),
    ]:
        with refused("ReceiptHandleIsInvalid"):
            target.delete_message(ReceiptHandle=handle)
    assert queue.counts() == (0, 1, 0)


def test_each_entry_of_a_batch_is_settled_by_itself(standard):
    standard.send_all("abcd")
    a, b, c, d = (message["ReceiptHandle"] for message in standard.receive())

    def entries(*handles, **more):
        return [{"Id": str(n), "ReceiptHandle": each, **more} for n, each in enumerate(handles)]

    def failures(answer):
        return {each["Id"]: each["Code"] for each in answer["Failed"]}

    deleted = standard.delete_message_batch(Entries=entries(b, "nonsense", b, d))
    assert failures(deleted) == {"1": "ReceiptHandleIsInvalid"}
    shown = standard.change_message_visibility_batch(Entries=entries(a, b, c, VisibilityTimeout=0))
    assert failures(shown) == {"1": INVALID}
    assert bodies(standard.receive()) == ["a", "c"]


@pytest.mark.parametrize("is_fifo", [False, True])
def test_too_many_in_flight_stops_receives(make, shared_client, is_fifo):
    queue = make(fifo=is_fifo)
    native = shared_client.queue(queue.name)
    native.enqueue_many([b"x"] * 120_001)
    for _ in range(12):
        assert len(native.dequeue_many(10_000)) == 10_000
    if is_fifo:
        assert not queue.receive()
    else:
        with refused("OverLimit", status=403):
            queue.receive()
    queue.delete_queue()


def test_concurrent_sends_share_batches(standard, shared_cluster):
    body = json.dumps({"QueueUrl": standard.url, "MessageBody": "x"}).encode()
    call = SqsCall("AmazonSQS.SendMessage", JSON, body, "", "us-east-1", "", "")

    async def send_and_peek():
        async with AsyncClient(shared_cluster.address) as client:
            cluster = Cluster(client)
            await asyncio.gather(*(perform(cluster, call) for _ in range(200)))
            return await client.queue(standard.name).peek(200)

    messages = asyncio.run(send_and_peek())
    assert len(messages) == 200
    assert len({message._delivery.span.batch for message in messages}) < 100
