"""Results, waits and dependencies, through real processes."""

import asyncio
import math
from concurrent.futures import ThreadPoolExecutor

import pytest

import blizzard
from blizzard import Item, MessageFailed, MessageNotFound
from blizzard.actors.client.api.handles import operations_of
from blizzard.wire import commands
from blizzard.wire.ids import message_uuid, parse_message_id

LARGE = bytes(range(256)) * 400


def failure(client, id):
    with pytest.raises(MessageFailed) as raised:
        client.result(id, wait=30)
    return raised.value.state, raised.value.error


@pytest.mark.parametrize("result", [None, b"", "small", b"x" * 1025, LARGE], ids=range(5))
def test_a_waiter_gets_the_result(shared_client, queue, result):
    id = queue.enqueue(b"job")
    assert shared_client.result(id, wait=0.05) is None
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(shared_client.result, id, math.inf)
        [next_id] = queue.dequeue().ack(then=[(queue, b"next")], result=result)
        expected = result.encode() if isinstance(result, str) else result or b""
        assert waiting.result(30) == shared_client.result(id) == expected
    assert shared_client.read(next_id).body == b"next"
    assert shared_client.result(message_uuid(*parse_message_id(id))) == expected


@pytest.mark.parametrize("sizes", [(0, 60), (0, 60, 3000), (1000,)], ids=str)
def test_many_results_from_two_queues_in_any_order(shared_client, queue, sizes):
    other = shared_client.create_queue(queue.name + "-other")
    ids = queue.enqueue_many([b""] * 1500) + other.enqueue_many([b""] * 1500)
    expected = {id: (id.encode() * 1000)[: sizes[n % len(sizes)]] for n, id in enumerate(ids)}
    held = []
    while some := shared_client.dequeue_many([queue, other.name], 1000):
        held += some
    held = held[2000:] + held[:2000:2] + held[1:2000:2]
    assert queue.ack_many(held, results=[expected[each.id] or None for each in held]) == []
    assert shared_client.finished(ids) == ids
    found = {}
    while left := [id for id in ids if id not in found]:
        found |= shared_client.results(left)
    assert found == expected


def test_each_id_gets_its_own_ending(shared_client, queue):
    done, dead, cancelled, waiting = queue.enqueue_many([b""] * 4)
    expired, never = queue.enqueue(b"", ttl=0.01), cancelled + "999"
    queue.dequeue().ack(result="yes")
    queue.dequeue().reject("x" * 9000)
    shared_client.cancel(cancelled)
    assert failure(shared_client, expired) == ("expired", None)
    assert failure(shared_client, dead) == ("dead", "x" * 8000)
    found = shared_client.results([done, dead, cancelled, waiting, "999999-0", "nonsense"])
    assert [type(each) for each in found.values()] == [
        bytes,
        *[MessageFailed] * 2,
        *[MessageNotFound] * 2,
    ]
    assert str(found[cancelled]) == f"message {cancelled} was cancelled"
    assert shared_client.finished([waiting, dead, done, done]) == [dead, done]
    assert shared_client.finished([], wait=math.inf) == []
    for call in (shared_client.result, shared_client.read, lambda id: shared_client.finished([id])):
        with pytest.raises(MessageNotFound):
            call(never)


def test_bad_arguments_change_nothing(shared_client, queue):
    id = queue.enqueue(b"")
    message = queue.dequeue()
    for call in (
        lambda: queue.ack_many([message], results=[]),
        lambda: queue.ack_many([message], results="r"),
        lambda: message.ack(result=5),
        lambda: message.report("x" * 1001),
        lambda: queue.peek()[0].report("not held"),
        lambda: shared_client.results(id),
        lambda: shared_client.finished([id] * 10_001),
        lambda: shared_client.result(id, wait=-1),
        lambda: queue.enqueue(b"", after=id),
        lambda: shared_client.queue(queue.name + ".dead").enqueue(b"", after=[id]),
        lambda: shared_client.create_topic(queue.name).publish(Item(b"", after=[id])),
    ):
        with pytest.raises(blizzard.InvalidArgument):
            call()
    shared_client.topic(queue.name).delete()
    with pytest.raises(blizzard.MessageTooLarge):
        message.ack(then=[(queue, Item(b"", after=[f"1-{n}" for n in range(9000)]))] * 2)
    assert (shared_client.track(id).state, queue.stats()["enqueued"]) == ("leased", 1)


def test_progress_lasts_as_long_as_the_lease(shared_client, queue):
    id = queue.enqueue(b"")
    message = queue.dequeue()
    message.report("half")
    assert shared_client.track(id).progress == "half"
    message.release()
    with pytest.raises(blizzard.LeaseLost):
        message.report("late")
    assert queue.dequeue().id == id
    assert shared_client.track(id).progress is None


def test_an_unconfirmed_ack_has_a_result_too(shared_client, queue):
    ids = queue.enqueue_many([b"a", LARGE])
    returned = [each.ack(result=each.body) for each in queue.consume(idle=0, confirm=False)]
    assert returned == [None, None]
    assert [shared_client.result(id) for id in ids] == [b"a", LARGE]


def test_a_fan_in_over_the_most_ids_keeps_their_results_past_the_history(shared_client, queue):
    parts = shared_client.create_queue(queue.name + "-parts", history=0)
    ids = parts.enqueue_many(str(number) for number in range(10_000))
    total = queue.enqueue(b"sum", after=ids)
    last = parts.dequeue()
    while held := parts.dequeue_many(2000):
        parts.ack_many(held, results=[each.body for each in held])
    tracking = shared_client.track(total)
    assert (tracking.state, tracking.waiting_for, tracking.ready_at) == ("delayed", ids[:1], None)
    assert queue.dequeue() is None
    last.ack(result=b"0" * 2000)
    message = queue.dequeue(wait=30)
    parts.delete()
    assert sum(map(int, shared_client.results(ids).values())) == sum(range(10_000))
    message.ack()


def test_a_chain_dies_with_its_head_and_runs_in_order_once_redriven(shared_client, queue):
    ids = [queue.enqueue(b"")]
    for _ in range(3):
        ids.append(queue.enqueue(b"", after=[ids[-1], ids[-1]]))
    queue.dequeue().reject("no")
    assert failure(shared_client, ids[3]) == ("dead", f"it waited for {ids[2]}, which is dead")
    assert queue.redrive(ids=[ids[1], "999999-0"]) == 1
    assert failure(shared_client, ids[1]) == ("dead", f"it waited for {ids[0]}, which is dead")
    assert queue.redrive() == 4
    for id in ids:
        [message] = queue.dequeue_many(4, wait=30)
        assert message.id == id
        message.ack()


def test_asyncio_calls_share_commits_and_fail_alone(shared_cluster, queue_name):
    async def main():
        async with blizzard.AsyncClient(shared_cluster.address) as client:
            queue = await client.create_queue(queue_name)
            ids = await queue.enqueue_many([b""] * 50)
            bad, good = await asyncio.gather(
                queue.enqueue(b"", after=["999999-0"]),
                queue.enqueue(b"last", after=ids),
                return_exceptions=True,
            )
            assert type(bad) is MessageNotFound
            given_up = asyncio.create_task(client.results(ids, math.inf))
            waits = asyncio.gather(*(client.result(id, 30) for id in ids))
            held = await client.dequeue_many([queue], 100)
            await held[0].report("begun")
            given_up.cancel()
            results = [each.id.encode() * (n % 3) ** 9 for n, each in enumerate(held)]
            await asyncio.gather(*(m.ack(result=r) for m, r in zip(held, results, strict=True)))
            assert await waits == results
            assert await client.finished([good, ids[0]]) == ids[:1]
            assert (await client.read(good)).body == (await queue.dequeue(30)).body == b"last"
            unanswered = asyncio.create_task(client.result(good, math.inf))
            await client.track(good)
        with pytest.raises(blizzard.NotDone, match="closed"):
            await unanswered

    asyncio.run(main())


def test_peek_goes_on_after_an_id_even_one_that_has_ended(shared_client, queue):
    ids = queue.enqueue_many([b""] * 6)
    assert [each.id for each in queue.peek(2, after=ids[1])] == ids[2:4]
    for message in queue.dequeue_many(4):
        message.reject("no")
    shared_client.cancel(ids[1])
    dead = shared_client.queue(queue.name + ".dead")
    assert [each.id for each in dead.peek(after=ids[1])] == ids[2:4]
    assert [each.id for each in queue.peek(after=ids[1])] == ids[4:]
    with pytest.raises(MessageNotFound):
        dead.peek(after=ids[5])


def test_the_clients_are_listed_with_what_they_hold(shared_client, queue):
    queue.enqueue_many([b""] * 3)
    queue.dequeue_many(2)
    operations = operations_of(shared_client)
    listed = operations.result(operations.clients())["clients"]
    assert {queue.name: 2} in [each["held"] for each in listed]


def test_a_field_out_of_bounds_is_refused_before_it_is_sent(shared_client, queue):
    operations = operations_of(shared_client)
    for call in (
        lambda: operations.command(commands.StartReplay("t", queue.name, since=1e12)),
        lambda: operations.command(commands.Retire("\ud800")),
        lambda: operations.track((2**64, 0)),
        lambda: operations.peek(queue.name, 0),
    ):
        with pytest.raises(blizzard.InvalidArgument, match="outside what the protocol allows"):
            call()
