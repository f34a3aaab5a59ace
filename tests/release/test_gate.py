"""What a released master would ignore or drop is refused by the client, and never sent."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import blizzard
from blizzard import Item
from tests.gateway.running import Gateway as RunningGateway
from tests.harness.processes import drain, is_in_log

from .gateway_calls import Gateway
from .processes import CURRENT
from .released import needs_release, released
from .servers import Servers


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    with closing(Servers(tmp_path_factory.mktemp("released"))) as servers:
        servers.start(released(), "master", "node-1", "node-2")
        servers.wait_for(nodes=2)
        yield servers
        assert "dropped" not in servers.log("master")


@needs_release
def test_each_new_call_is_refused_alone_and_the_others_keep_their_order(old):
    async def run():
        async with blizzard.AsyncClient(old.address) as client:
            queue = await client.create_queue("q")
            await queue.enqueue(b"held")
            held = await queue.dequeue()
            calls = [
                (queue.enqueue(b"1"), None),
                (queue.enqueue(b"refused", priority=1), "priorities and tenants"),
                (queue.enqueue(b"2", key="k"), None),
                (queue.enqueue_many([Item(b"refused", tenant="t")]), "priorities and tenants"),
                (held.ack(then=[(queue, Item(b"refused", tenant="t"))]), "priorities and tenants"),
                (held.release(delay=60), "delayed releases"),
                (queue.configure(rate=(1, 1)), "limits"),
                (client.create_queue("limited", concurrency=1), "limits"),
                (client.schedule("s", queue, b"", every=60), "schedules"),
                (client.unschedule("s"), "schedules"),
                (client.schedules(), "schedules"),
                (client.create_topic("t"), "topics"),
                (client.topic("t").publish(b"refused"), "topics"),
                (client.topic("t").subscribe(queue), "topics"),
                (held.ack(then=[(client.topic("t"), b"refused")]), "topics"),
                (client.topics(), "topics"),
                (held.ack(result=b"refused"), "results"),
                (held.ack(result=b"refused" * 1000), "results"),
                (held.report("refused"), "results"),
                (queue.enqueue(b"refused", after=[held.id]), "results"),
                (client.result(held.id, wait=60), "results"),
                (client.read(held.id), "by id"),
                (queue.peek(after=held.id), "by id"),
                (queue.redrive(ids=[held.id]), "by id"),
                (queue.enqueue(b"3"), None),
            ]
            results = await asyncio.gather(*(call for call, _ in calls), return_exceptions=True)
            for result, (_, feature) in zip(results, calls, strict=True):
                assert type(result) is (blizzard.NotDone if feature else str), result
                assert not feature or (feature in str(result) and "upgrade" in str(result))
            await held.nack(delay=0, error="x" * 5000)
            assert (await client.track(held.id)).error == "x" * 1000

    asyncio.run(run())
    assert drain(old.client.queue("q")) == [b"held", b"1", b"2", b"3"]
    assert not is_in_log(old.directory / "node-1", b"refused")


@needs_release
def test_a_message_group_is_accepted_and_returned_but_has_no_effect(old):
    old.client.create_queue("groups")
    with RunningGateway(old.address) as running:
        gateway = Gateway(running.url)
        for group in "aab":
            gateway.sqs("SendMessage", "groups", MessageBody="hello", MessageGroupId=group)
        assert [each.tenant for each in old.client.queue("groups").peek()] == [None] * 3
        wanted = {"MaxNumberOfMessages": 10, "AttributeNames": ["All"]}
        received = gateway.sqs("ReceiveMessage", "groups", **wanted)["Messages"]
    assert [each["Attributes"]["MessageGroupId"] for each in received] == list("aab")


def test_a_client_that_came_before_the_first_node_is_not_refused(tmp_path):
    with closing(Servers(tmp_path)) as servers:
        servers.start(CURRENT, "master")
        queue = servers.client.create_queue("q", tolerate=0)
        servers.start(CURRENT, "node-1")
        servers.wait_for(nodes=1)
        with ThreadPoolExecutor(1) as pool:
            listing = pool.submit(servers.client.schedules)
            queue.enqueue(b"urgent", priority=1)
        assert (queue.dequeue().priority, listing.result()) == (1, [])
