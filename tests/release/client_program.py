"""Makes every call of the released client, blocking and with asyncio. It runs on that code.

Arguments: `calls ADDRESS KEY_FILE`, `limits ADDRESS KEYS_DIR` or `relay ADDRESS KEY_FILE RECEIPT`.
"""

import asyncio
import inspect
import sys
from contextlib import AsyncExitStack, contextmanager, suppress

import blizzard
from blizzard import Item

WAIT = 60


async def done(result):
    """So one text serves both clients."""
    return await result if inspect.isawaitable(result) else result


async def enter(stack, manager):
    if hasattr(manager, "__aenter__"):
        return await stack.enter_async_context(manager)
    return stack.enter_context(manager)


@contextmanager
def raises(kind):
    try:
        yield
    except kind:
        return
    raise AssertionError(f"no {kind.__name__} was raised")


async def send_and_receive(client, name):
    queue = await done(client.create_queue(name))
    options = {"key": "k", "ttl": 600, "dedup_id": "d", "headers": {"a": "b", "c": b"\xff"}}
    first = await done(queue.enqueue(b"first", **options))
    assert await done(queue.enqueue(b"a repeat", dedup_id="d")) == first
    large = bytes(range(256)) * 4096
    ids = await done(queue.enqueue_many(["text", large, Item(b"later", delay=600)]))
    assert [each.id for each in await done(queue.peek())] == [first, *ids]
    assert (await done(queue.track("d"))).id == first
    assert (await done(client.track(ids[2]))).state == "delayed"

    message = await done(client.dequeue([client.queue(f"{name}.dead"), name], wait=WAIT))
    assert (message.id, message.queue, message.body) == (first, queue.name, b"first")
    assert (message.key, message.headers) == ("k", options["headers"])
    assert (message.attempts, message.error) == (1, None)
    assert (await done(client.track(first))).holder
    await done(message.ack(then=[(queue, b"then")]))
    assert (await done(client.track(first))).state == "done"

    messages = []
    while len(messages) < 3:
        messages += await done(queue.dequeue_many(10, wait=WAIT))
    assert [each.body for each in messages] == [b"text", large, b"then"]
    await done(queue.ack_many(messages))
    assert await done(queue.dequeue(wait=0.01)) is None
    assert not await done(queue.join(timeout=0.01))
    assert await done(client.cancel(ids[2]))
    assert await done(queue.join(timeout=WAIT))
    stats = await done(queue.stats())
    assert (stats["enqueued"], stats["done"], stats["ready"]) == (5, 4, 0)


async def settle(client, name):
    queue = await done(client.create_queue(name, backoff=(0, 0)))
    id = await done(queue.enqueue(b"x"))

    async def take(attempts, error, **options):
        message = await done(queue.dequeue(wait=WAIT, **options))
        assert (message.id, message.attempts, message.error) == (id, attempts, error)
        return message

    await done((await take(1, None)).release())
    await done((await take(1, None)).nack(delay=0.01, error="nacked"))
    with suppress(KeyError):
        async with AsyncExitStack() as stack:
            await enter(stack, await take(2, "nacked"))
            raise KeyError
    message = await take(3, "KeyError", lease=60)
    await done((await done(client.message(message.receipt))).extend(600))
    tracking = await done(client.track(id))
    assert tracking.leased_until - tracking.leased_at >= 599
    assert await done(client.revoke(id))
    with raises(blizzard.LeaseLost):
        await done(message.ack())
    await done((await take(4, "KeyError")).reject("rejected"))
    assert (await done(client.track(id))).state == "dead"
    assert await done(queue.redrive()) == 1
    async with AsyncExitStack() as stack:
        await enter(stack, await take(1, "rejected"))
    assert (await done(client.track(id))).state == "done"


async def consume(client, name):
    queue = await done(client.create_queue(name))
    ids = await done(queue.enqueue_many([b"consumed", b"taken ahead"]))
    messages = queue.consume(idle=WAIT, prefetch=5)
    is_async = inspect.isasyncgen(messages)
    message = await anext(messages) if is_async else next(messages)
    await done(message.ack())
    await done(messages.aclose() if is_async else messages.close())
    returned = await done(queue.dequeue(wait=WAIT))
    assert [message.id, returned.id, returned.attempts] == [*ids, 1]


async def administer(client, name):
    queue = await done(client.create_queue(name))
    await done(client.create_queue(f"{name}-letters"))
    settings = {"tolerate": 0, "window": 5, "max_attempts": None, "max_hold": 60, "history": 70}
    settings |= {"max_bytes": 100, "dedup_window": 80, "retention": 900}
    settings |= {"dead_queue": f"{name}-letters"}
    await done(queue.configure(**settings))
    stats = await done(queue.stats())
    assert {each: stats[each] for each in settings} == settings
    with raises(blizzard.QueueConflict):
        await done(client.create_queue(name, window=6))
    await done(queue.enqueue(bytes(90)))
    with raises(blizzard.QueueFull):
        await done(queue.enqueue(bytes(90)))
    await done(queue.pause())
    assert await done(queue.dequeue()) is None
    await done(queue.resume())
    message = await done(queue.dequeue(wait=WAIT))
    assert await done(queue.purge()) == 1
    assert name in [each["name"] for each in (await done(client.status()))["queues"]]
    with raises(blizzard.InvalidArgument):
        await done(client.queue(f"{name}.dead").delete())
    await done(queue.delete())
    with raises(blizzard.QueueNotFound):
        await done(queue.stats())
    with raises(blizzard.MessageNotFound):
        await done(client.track(message.id))


async def calls(address, key_file):
    for kind in (blizzard.Client, blizzard.AsyncClient):
        async with AsyncExitStack() as stack:
            client = await enter(stack, kind(address, key_file=key_file))
            for part in (send_and_receive, settle, consume, administer):
                await part(client, f"{kind.__name__}-{part.__name__}")
        # Closing handed back the message that `consume` left held.
        other = kind(address, key_file=key_file)
        assert (await done(other.queue(f"{kind.__name__}-consume").stats()))["ready"] == 1
        await done(other.close())


async def limits(address, keys):
    with blizzard.Client(address, key_file=f"{keys}/shop.key") as shop:
        shop.create_queue("orders").enqueue(b"allowed")
        assert shop.queue("orders").dequeue(wait=WAIT).body == b"allowed"
        with raises(blizzard.NotAllowed):
            shop.create_queue("payroll")
    with raises(blizzard.NotAllowed), blizzard.Client(address, key_file=f"{keys}/former.key") as c:
        c.create_queue("orders")


async def relay(address, key_file, receipt):
    """Copies `there` to `back`, acknowledges the receipt, and prints one for the first copy."""
    with blizzard.Client(address, key_file=key_file) as client:
        for each in client.queue("there").peek(100):
            headers = each.headers | {"from": each.id}
            client.queue("back").enqueue(each.body, key=each.key, headers=headers)
        client.message(receipt).ack()
        print(client.queue("back").dequeue(wait=WAIT, lease=600).receipt)


async def drain(address, key_file, name):
    with blizzard.Client(address, key_file=key_file) as client:
        for message in client.queue(name).consume(idle=0, prefetch=7):
            with message:
                print(message.id, message.body, message.headers)


if __name__ == "__main__":
    program = {"calls": calls, "limits": limits, "relay": relay, "drain": drain}[sys.argv[1]]
    asyncio.run(program(*sys.argv[2:]))
