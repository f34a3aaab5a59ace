"""The asyncio client against real processes."""

import asyncio
import gc
import time
import weakref
from contextlib import closing, suppress

import pytest

import blizzard
from tests.harness.processes import wait_until


@pytest.fixture
def run(shared_cluster, queue_name):
    """Runs `scenario(client, queue)` to its end."""

    async def main(scenario):
        async with blizzard.AsyncClient(shared_cluster.address) as client:
            return await scenario(client, await client.create_queue(queue_name))

    return lambda scenario: asyncio.run(main(scenario))


def test_concurrent_enqueues_commit_in_the_order_made_and_share_batches(run):
    async def scenario(client, queue):
        ids = await asyncio.gather(*(queue.enqueue(b"%d" % number) for number in range(500)))
        messages = await queue.dequeue_many(500)
        await queue.ack_many(messages)
        assert [(each.id, int(each.body)) for each in messages] == list(
            zip(ids, range(500), strict=True)
        )
        assert len({each.partition("-")[0] for each in ids}) < 500

    run(scenario)


def test_an_async_source_is_streamed_and_consumed(run):
    async def source():
        for number in range(3):
            yield str(number)

    async def scenario(client, queue):
        await queue.enqueue_many(source())
        await queue.enqueue_many([b"3"])
        seen = []
        async for message in queue.consume(idle=0.1, prefetch=1):
            async with message:
                seen.append(message.body)
        assert seen == [b"0", b"1", b"2", b"3"]
        assert await queue.dequeue() is None

    run(scenario)


@pytest.mark.parametrize("pause", [0, 0.001, 0.01])
def test_a_cancelled_dequeue_strands_no_message(run, pause):
    async def scenario(client, queue):
        await queue.enqueue(b"a")
        task = asyncio.create_task(queue.dequeue(wait=30))
        await asyncio.sleep(pause)
        message = await queue.dequeue(wait=30) if task.cancel() else task.result()
        assert (message.body, message.attempts) == (b"a", 1)

    run(scenario)


def test_an_exception_nacks(run):
    async def scenario(client, queue):
        await queue.enqueue(b"a")
        with pytest.raises(KeyError):
            async with await queue.dequeue():
                raise KeyError
        assert (await queue.dequeue(wait=30)).attempts == 2

    run(scenario)


def test_cancelling_a_step_of_consume_ends_that_step_alone(run):
    async def scenario(client, queue):
        messages = queue.consume(prefetch=5)
        for _ in range(2):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(messages), 0.02)
        await queue.enqueue_many([b"a", b"b"])
        assert (await anext(messages)).body == b"a"
        await messages.aclose()
        assert await anext(messages, None) is None
        message = await queue.dequeue()
        assert (message.body, message.attempts) == (b"b", 1)

    run(scenario)


def test_consume_goes_idle_though_its_steps_keep_being_cancelled(run):
    async def scenario(client, queue):
        messages = queue.consume(idle=0.2)
        for _ in range(100):
            with suppress(TimeoutError):
                return await asyncio.wait_for(anext(messages, "idle"), 0.05)

    assert run(scenario) == "idle"


@pytest.mark.parametrize("dequeues", [1, 3])
@pytest.mark.parametrize("size", [1, 100_000])
def test_messages_of_cancelled_dequeues_keep_their_place(run, dequeues, size):
    async def scenario(client, queue):
        for turns in (1, 2, 3):
            await queue.enqueue_many(list("1234"))
            tasks = [asyncio.create_task(queue.dequeue()) for _ in range(dequeues)]
            for _ in range(turns):
                await asyncio.sleep(0)
            time.sleep(0.01)  # The grants arrive while the loop is kept busy.
            write = asyncio.create_task(queue.enqueue("5" * size))
            for task in tasks:
                task.cancel()
            ended = await asyncio.gather(*tasks, return_exceptions=True)
            taken = [each for each in ended if isinstance(each, blizzard.AsyncMessage)]
            while len(taken) < 5:
                taken.append(await queue.dequeue(wait=30))
            await asyncio.gather(write, queue.ack_many(taken))
            assert b"".join(each.body[:1] for each in taken) == b"12345"

    run(scenario)


def test_a_client_keeps_no_loop_that_has_closed(shared_cluster, queue):
    client, loops = blizzard.AsyncClient(shared_cluster.address), []

    async def time_out():
        loops.append(weakref.ref(asyncio.get_running_loop()))
        assert await client.queue(queue.name).dequeue(wait=0.02) is None
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(client.queue(queue.name).dequeue(wait=600), 0.02)

    def are_all_gone():
        gc.collect()
        return not any(each() for each in loops)

    for _ in range(3):
        asyncio.run(time_out())
    # This call ends after its loop has stopped, and before it is closed.
    with closing(asyncio.new_event_loop()) as loop:
        loops.append(weakref.ref(loop))
        loop.create_task(client.queue(queue.name).enqueue(b"a"))
        loop.run_until_complete(asyncio.sleep(0))
        wait_until(lambda: not client._operations.connection._engine.unfinished)
    del loop
    wait_until(are_all_gone)
    asyncio.run(client.close())


def test_create_queue_can_keep_or_update(run):
    async def scenario(client, queue):
        with pytest.raises(blizzard.QueueConflict):
            await client.create_queue(queue.name, window=5)
        for if_exists, window in (("keep", None), ("update", 5)):
            await client.create_queue(queue.name, if_exists=if_exists, window=5)
            assert (await queue.stats())["window"] == window

    run(scenario)
