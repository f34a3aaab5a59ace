"""Priorities, tenants, limits and delayed releases, as a program sees them."""

import asyncio
import time

import pytest

import blizzard
from blizzard import InvalidArgument, Item
from tests.harness.processes import PATIENCE_SECONDS, drain, large, wait_until


def ranks(messages):
    return [(each.priority, each.tenant) for each in messages]


@pytest.mark.parametrize("pad", [bytes, large], ids=["small", "large"])
def test_the_highest_priority_goes_first_and_tenants_take_turns(queue, pad):
    queue.enqueue_many(Item(pad(b"flood"), tenant="big") for _ in range(4))
    queue.enqueue(pad(b"last"), priority=-100)
    queue.enqueue(pad(b"few"), tenant="small")
    queue.enqueue(pad(b"plain"))
    queue.ack_many([], then=[(queue, Item(pad(b"first"), priority=100, tenant="big"))])
    assert queue.stats()["tenants"] == [
        {"name": "big", "unfinished": 5, "leased": 0},
        {"name": "small", "unfinished": 1, "leased": 0},
    ]
    first, *middle, last = ranks(queue.dequeue_many(100))
    assert (first, last) == ((100, "big"), (-100, None))
    assert set(middle[:3]) == {(0, "big"), (0, "small"), (0, None)}
    assert middle[3:] == [(0, "big")] * 3


def test_a_rank_survives_a_retry_the_dead_queue_and_a_redrive(shared_client, queue):
    queue.enqueue(b"urgent", priority=3, tenant="acme")
    queue.dequeue().nack(delay=0)
    queue.dequeue(wait=PATIENCE_SECONDS).reject("no")
    assert ranks(shared_client.queue(queue.name + ".dead").peek()) == [(3, "acme")]
    queue.enqueue(b"plain")
    assert queue.redrive() == 1
    assert ranks(queue.dequeue_many(2)) == [(3, "acme"), (0, None)]


@pytest.mark.parametrize(
    ("setting", "limit", "tenants"),
    [
        ("concurrency", 1, ["a"]),
        ("rate", (1, 3600), ["a"]),
        ("tenant_concurrency", 1, ["a", "b"]),
        ("tenant_rate", (1, 3600), ["a", "b"]),
    ],
)
def test_a_limit_holds_over_all_clients_is_named_and_can_be_lifted(
    shared_cluster, queue, setting, limit, tenants
):
    queue.configure(**{setting: limit})
    queue.enqueue_many(Item(b"", tenant=tenant) for tenant in "aabb")
    assert queue.stats()["held_back_by"] is None
    assert [each.tenant for each in queue.dequeue_many(4)] == tenants
    with blizzard.Client(shared_cluster.address) as other:
        assert other.queue(queue.name).dequeue() is None
        assert queue.stats()["held_back_by"] == setting
        queue.configure(**{setting: None})
        rest = other.queue(queue.name).dequeue_many(4)
        assert [each.attempts for each in rest] == [1] * (4 - len(tenants))


def test_a_delayed_release_costs_no_attempt(shared_client, queue):
    later, soon = queue.enqueue_many([b"later", b"soon"])
    for message, delay in zip(queue.dequeue_many(2), (3600, 0.05), strict=True):
        message.release(delay=delay)
    again = queue.dequeue(wait=PATIENCE_SECONDS)
    assert (again.id, again.attempts) == (soon, 1)
    tracked = shared_client.track(later)
    assert (tracked.state, tracked.attempts) == ("delayed", 0)
    assert tracked.ready_at > time.time() + 3000


def test_the_asyncio_client_ranks_and_releases_too(shared_cluster, queue):
    async def run():
        async with blizzard.AsyncClient(shared_cluster.address) as client:
            own = client.queue(queue.name)
            await asyncio.gather(own.enqueue(b""), own.enqueue(b"", priority=1, tenant="acme"))
            message = await own.dequeue()
            assert ranks([message]) == [(1, "acme")]
            await message.release(delay=3600)
            assert (await own.stats())["delayed"] == 1

    asyncio.run(run())


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda queue: queue.enqueue(b"", priority=101), "priority is .*-100 to 100, not 101"),
        (lambda queue: queue.enqueue(b"", priority=1.5), "priority is a whole number"),
        (lambda queue: queue.enqueue(b"", priority="high"), "priority is a whole number"),
        (lambda queue: queue.enqueue(b"", tenant=""), "tenant is a str of 1 to 256"),
        (lambda queue: queue.enqueue(b"", tenant=17), "tenant is a str"),
        (lambda queue: queue.enqueue(Item(b""), priority=1), "its own options"),
        (lambda queue: queue.configure(rate=50), "rate is None, or a pair"),
        (lambda queue: queue.configure(tenant_rate=(0, 1)), "tenant_rate is .*from 1 up"),
        (lambda queue: queue.configure(concurrency=0), "concurrency is .*from 1 up"),
        (lambda queue: queue.configure(jitter=2), "jitter is .*from 0 to 1"),
    ],
)
def test_a_bad_value_is_refused_with_the_reason(queue, call, reason):
    with pytest.raises(InvalidArgument, match=reason):
        call(queue)
    assert queue.stats()["enqueued"] == 0


def test_ranks_limits_and_schedules_outlast_a_killed_master(cluster, client):
    ranked, ticks = client.create_queue("ranked"), client.create_queue("ticks")
    ranked.enqueue_many([b"plain", Item(b"urgent", priority=1, tenant="acme")])
    limited = client.create_queue("limited", rate=(1, 3600))
    limited.enqueue_many([b"allowed", b"held back"])
    assert drain(limited) == [b"allowed"]
    client.schedule("tick", ticks, b"", every=0.1, overlap=True, catch_up=0)
    wait_until(ticks.peek)

    cluster._processes.kill("master")
    killed = time.time()
    cluster._processes.start("master")

    assert drain(ranked) == [b"urgent", b"plain"]
    assert limited.dequeue() is None
    wait_until(lambda: client.track(client.schedules()[0]["last_message"]).enqueued_at > killed)
    dues = [each.headers["due"] for each in ticks.peek(10_000)]
    assert dues == sorted(set(dues)) and len(dues) > 1
