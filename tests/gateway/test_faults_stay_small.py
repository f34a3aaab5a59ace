"""A request that fails or waits costs the gateway's other callers nothing."""

import asyncio
import gc
import json
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
from tornado.httputil import HTTPHeaders

import blizzard
from blizzard.actors.gateway.access.callers import Callers
from blizzard.actors.gateway.access.checks import HttpAccess
from blizzard.actors.gateway.flags import Flags
from blizzard.actors.gateway.http.exchange import HttpRequest
from blizzard.actors.gateway.query import QueryService
from blizzard.actors.gateway.sns.actions import ACTIONS
from blizzard.actors.gateway.sns.topics import Topics
from blizzard.actors.gateway.sqs.calls import SqsCall
from blizzard.actors.gateway.sqs.cluster import Cluster
from blizzard.actors.gateway.sqs.operations import OPERATIONS, perform
from tests.gateway.calls import JSON, sqs_client
from tests.harness.processes import PATIENCE_SECONDS, drain
from tests.sqs.queues import SqsQueue, bodies


def test_sends_that_wait_for_nodes_hold_up_no_other_queue(gateway, shared_client, queue):
    wide = shared_client.create_queue(f"{queue.name}-wide", tolerate=4)
    sqs = sqs_client(gateway.url)
    stuck, other = (
        SqsQueue(sqs, sqs.get_queue_url(QueueName=each.name)["QueueUrl"]) for each in (wide, queue)
    )
    sent = ["small", "large".ljust(50_000)]
    with ThreadPoolExecutor(2) as pool:
        try:
            waiting = [pool.submit(stuck.send, body) for body in sent]
            for number in map(str, range(10)):
                other.send(number)
                [message] = received = other.receive(WaitTimeSeconds=10)
                assert bodies(received) == [number]
                other.delete(message)
            other.tag_queue(Tags={"commands": "too"})
            assert not any(each.done() for each in waiting)
        finally:
            wide.configure(tolerate=2)
        for each in waiting:
            each.result(PATIENCE_SECONDS)
    assert sorted(drain(wide)) == sorted(map(str.encode, sent))


@pytest.fixture
def frames_in_cycles():
    """Gives the functions whose frames, and all that those hold, only the collector would free."""

    def find():
        gc.set_debug(gc.DEBUG_SAVEALL)
        gc.collect()
        codes = [each.f_code for each in gc.garbage if isinstance(each, types.FrameType)]
        return {code.co_qualname for code in codes if "blizzard" in code.co_filename}

    gc.collect()
    gc.disable()
    yield find
    gc.set_debug(0)
    gc.garbage.clear()
    gc.enable()


def test_a_refused_request_is_freed_at_once(shared_cluster, queue, frames_in_cycles):
    queue.configure(max_bytes=10)
    url = f"http://gateway/123456789012/{queue.name}"
    requests = [
        {"QueueUrl": url, "MessageBody": "." * 1_100_000},
        {"QueueUrl": url, "MessageBody": "more than the queue takes"},
        {"QueueUrl": url, "MessageBody": "more, by way of the nodes".ljust(50_000)},
        {"QueueUrl": url, "MessageBody": "\0"},
        {"QueueUrl": url, "MessageBody": 5},
        {"QueueUrl": url + "-missing", "MessageBody": "."},
    ]
    entries = [{"Id": "0", "MessageBody": "\0", "ReceiptHandle": "nonsense"}]
    calls = [
        *(("SendMessage", each) for each in requests),
        ("SendMessageBatch", {"QueueUrl": url, "Entries": entries}),
        ("DeleteMessageBatch", {"QueueUrl": url, "Entries": entries}),
        ("DeleteMessage", {"QueueUrl": url, "ReceiptHandle": "nonsense"}),
        *((name, {"QueueUrl": url + "-missing"}) for name in OPERATIONS if name != "ListQueues"),
    ]

    async def refuse_all():
        async with blizzard.AsyncClient(shared_cluster.address) as client:
            cluster = Cluster(client)
            for name, request in calls:
                body = json.dumps(request).encode()
                call = SqsCall(f"AmazonSQS.{name}", JSON, body, "http://gateway", "here", "", "")
                reply = await perform(cluster, call)
                assert reply.status >= 400 or json.loads(reply.body)["Failed"]

    asyncio.run(refuse_all())
    assert frames_in_cycles() == set()


def test_a_refused_call_of_sns_is_freed_at_once(
    shared_cluster, shared_client, queue, frames_in_cycles
):
    queue.configure(max_bytes=10)
    shared_client.create_topic(queue.name).subscribe(queue)
    arn = f"arn:aws:sns:here:123456789012:{queue.name}"
    entry = "PublishBatchRequestEntries.member.1"
    forms = [
        "Action=%ff",
        f"Action=Publish&TopicArn={arn}&Message={'.' * 300_000}",
        f"Action=Publish&TopicArn={arn}&Message=more+than+the+queue+takes",
        f"Action=Publish&TopicArn={arn}&Message={'.' * 50_000}",
        f"Action=Publish&TopicArn={arn}&Message=.&MessageAttributes.entry.1.Name=a",
        f"Action=PublishBatch&TopicArn={arn}&{entry}.Id=a&{entry}.Message=",
        f"Action=Subscribe&TopicArn={arn}&Protocol=sqs&Endpoint=arn:aws:sqs:::missing",
        *(f"Action={name}&TopicArn={arn}-missing&NextToken=bad" for name in ACTIONS),
    ]
    forms.remove(f"Action=DeleteTopic&TopicArn={arn}-missing&NextToken=bad")
    request = HttpRequest("POST", "/", "", HTTPHeaders({"Host": "localhost"}))

    async def refuse_all():
        async with blizzard.AsyncClient(shared_cluster.address) as client:
            service = QueryService(Topics(client), Callers(HttpAccess(None, []), "http"), Flags())
            for form in forms:
                reply = await service.answer(request, form.encode())
                assert reply.status >= 400 or b"SenderFault" in reply.body

    asyncio.run(refuse_all())
    assert frames_in_cycles() == set()


def test_a_refused_call_of_a_client_is_freed_at_once(shared_client, frames_in_cycles):
    missing = shared_client.queue("missing")
    for body in (b"small", bytes(600_000)):
        for call in (missing.enqueue, lambda body: missing.enqueue_many([body] * 3)):
            try:
                call(body)
            except blizzard.QueueNotFound:
                continue
            pytest.fail("it was not refused")
    assert frames_in_cycles() == set()
