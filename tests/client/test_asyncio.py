"""The asyncio client against real processes."""

import asyncio

import pytest

import blizzard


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
