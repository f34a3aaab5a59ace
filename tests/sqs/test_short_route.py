"""Sends that pass through the master, deletes that share a commit, and which errors are retried."""

import asyncio
import json

import pytest

from blizzard import AsyncClient
from blizzard.actors.client.api.operations import Operations
from blizzard.actors.gateway.sqs.calls import SqsCall
from blizzard.actors.gateway.sqs.cluster import Cluster
from blizzard.actors.gateway.sqs.operations import perform
from blizzard.wire import errors
from blizzard.wire.limits import INLINE_BYTES_MAX, RECEIPTS_MAX
from tests.sqs.queues import bodies, text

OUTAGES = [errors.Unreachable, errors.NotEnoughNodes, errors.OutcomeUnknown]


def call_of(operation, **request):
    return SqsCall(f"AmazonSQS.{operation}", "", json.dumps(request).encode(), "", "", "", "")


@pytest.mark.parametrize(
    "extra",
    [
        {"MessageGroupId": "g"},
        {"MessageSystemAttributes": {"AWSTraceHeader": text("Root=1-5759e988-bd862e3fe1be46a9")}},
        {"MessageAttributes": {"n": text("1", "Number")}},
    ],
    ids=lambda extra: next(iter(extra)),
)
def test_headers_that_sqs_does_not_count_may_cross_the_limit_of_the_short_route(standard, extra):
    body = "x" * (INLINE_BYTES_MAX - len("n" + "Number" + "1"))
    standard.send(body, **extra)
    assert bodies(standard.receive()) == [body]


@pytest.mark.parametrize("error", [*errors.NotDone.__subclasses__(), errors.OutcomeUnknown])
def test_only_an_outage_gets_a_status_that_sdks_retry(error):
    class Failing:
        async def describe_cached(self, _name):
            raise error("the reason")

    reply = asyncio.run(perform(Failing(), call_of("SendMessage", QueueUrl="q", MessageBody="x")))
    assert reply.status // 100 == (5 if error in OUTAGES else 4)
    assert json.loads(reply.body)["message"] == "the reason"


@pytest.fixture
def together(shared_cluster, monkeypatch):
    """Performs calls at the same moment. Gives their statuses, and how many commits they took."""
    commands, submit = [], Operations.command
    monkeypatch.setattr(
        Operations, "command", lambda self, each: commands.append(each) or submit(self, each)
    )

    async def together(calls):
        async with AsyncClient(shared_cluster.address) as client:
            cluster = Cluster(client)
            replies = await asyncio.gather(*(perform(cluster, call) for call in calls))
        return [reply.status for reply in replies], len(commands)

    return lambda calls: asyncio.run(together(calls))


def on(queue, message, operation="DeleteMessage", **more):
    return call_of(operation, QueueUrl=queue.url, ReceiptHandle=message["ReceiptHandle"], **more)


def test_deletes_share_commits_up_to_the_masters_limit(standard, shared_client, together):
    count = RECEIPTS_MAX + 10
    shared_client.queue(standard.name).enqueue_many([b"x"] * count)
    held = [message for _ in range(count // 10) for message in standard.receive()]
    assert together([on(standard, message) for message in held]) == ([200] * count, 2)
    assert standard.counts() == (0, 0, 0)


def test_calls_that_share_a_commit_each_get_their_own_answer(fifo, together):
    fifo.send_all("abc", MessageGroupId="g")
    first, expired, last = fifo.receive()
    fifo.hide(expired, 0)
    assert together([on(fifo, each) for each in (first, expired, last)]) == ([200, 400, 200], 1)
    assert bodies(fifo.receive()) == ["b"]


def test_a_second_call_on_one_message_sees_the_first(standard, together):
    standard.send()
    [message] = standard.receive()
    change = on(standard, message, "ChangeMessageVisibility", VisibilityTimeout=60)
    assert together([on(standard, message), change]) == ([200, 400], 2)
