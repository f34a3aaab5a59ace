"""Small messages pass through the master, large ones never do, and a program cannot tell."""

import asyncio
import uuid

import pytest

import blizzard
from blizzard import Item
from blizzard.wire.limits import INLINE_BYTES_MAX, INLINE_MESSAGES_MAX
from tests.harness.processes import drain, is_in_log, large


def unique():
    return uuid.uuid4().hex.encode()


def holders(cluster, body):
    """The processes whose logs have the body."""
    processes = cluster._processes
    return [name for name in processes.names if is_in_log(processes.directory / name, body)]


def test_only_small_bodies_reach_the_master_and_all_are_on_their_nodes_at_once(cluster, client):
    queue = client.create_queue("q", tolerate=2)
    everyone, nodes = cluster._processes.names, cluster._processes.names[1:]
    queue.enqueue_many([b"first", b"second"])
    for make, expected in ((unique, everyone), (lambda: large(unique()), nodes)):
        queue.enqueue(body := make())
        assert holders(cluster, body) == expected
        queue.dequeue().ack(then=[(queue, body := make())])
        assert holders(cluster, body) == expected


def test_calls_on_either_side_of_the_limits_come_out_whole_and_in_order(queue):
    sent = []
    for size in range(INLINE_BYTES_MAX - 2, INLINE_BYTES_MAX + 2):
        sent.append(unique().ljust(size))
        queue.enqueue(sent[-1])
    for count in range(INLINE_MESSAGES_MAX - 1, INLINE_MESSAGES_MAX + 2):
        sent += [unique() for _ in range(count)]
        queue.enqueue_many(sent[-count:])
        sent += [unique() for _ in range(count)]
        queue.ack_many([], then=[(queue, body) for body in sent[-count:]])
    assert drain(queue) == sent


@pytest.mark.parametrize("body", [b"", b"small", large(b"large")], ids=len)
def test_options_work_on_either_route(shared_client, queue, body):
    headers = {"text": "caf\xe9", "bytes": b"\0\xff"}
    first = queue.enqueue(body, key="k", dedup_id="once", headers=headers)
    for repeat in (b"small", large(b"large")):
        assert queue.enqueue(repeat, dedup_id="once") == first
    behind, delayed = queue.enqueue_many([Item(body, key="k"), Item(body, delay=600)])
    (message,) = queue.dequeue_many(10)
    assert (message.id, message.body, message.key, message.headers) == (first, body, "k", headers)
    message.ack()
    assert [each.id for each in queue.dequeue_many(10)] == [behind]
    assert shared_client.track(delayed).state == "delayed"


def test_a_backlog_of_single_messages_is_read_from_the_nodes_after_a_restart(cluster, client):
    queue, sent = client.create_queue("q"), [b"%d" % number for number in range(300)]
    for body in sent:
        queue.enqueue(body)
    cluster._processes.kill("master", "node-1")
    cluster._processes.start("master")
    seen = []
    for message in queue.consume(idle=60, prefetch=20, confirm=False):
        with message:
            seen.append(message.body)
        if len(seen) == len(sent):
            break
    assert seen == sent
    assert queue.stats()["done"] == len(sent)


def test_of_concurrent_acks_only_those_without_a_lease_fail(shared_cluster, queue):
    async def ack_all():
        async with blizzard.AsyncClient(shared_cluster.address) as client:
            messages = await client.queue(queue.name).dequeue_many(20)
            for number in (0, 7, 8):
                assert await client.revoke(ids[number])
            acks = [each.ack() for each in [*messages, messages[3]]]
            return await asyncio.gather(*acks, return_exceptions=True)

    ids = queue.enqueue_many([b"%d" % number for number in range(20)])
    failures = {number: type(each) for number, each in enumerate(asyncio.run(ack_all())) if each}
    assert failures == dict.fromkeys((0, 7, 8, 20), blizzard.LeaseLost)
    assert queue.stats()["done"] == 17
    assert [queue.dequeue(wait=60).body for _ in range(3)] == [b"0", b"7", b"8"]
