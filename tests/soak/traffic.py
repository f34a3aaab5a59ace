"""Traffic through Python. Each load is a generator that does one round between yields.

A load takes as much as it sends, so no backlog builds up, and anything that grows is a leak.
"""

import asyncio
import itertools
import os
import signal
import traceback
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from random import Random

import blizzard
from blizzard import AsyncClient, Client, Item
from blizzard.wire.limits import INLINE_BYTES_MAX

BRIEF = {"history": 5, "dedup_window": 2, "backoff": (0.05, 0.2), "max_attempts": 3}
STRAGGLER_SECONDS = 90
_TAKEN_MAX = 200


@contextmanager
def refused(error: type[Exception]) -> Iterator[None]:
    try:
        yield
    except error:
        return
    raise AssertionError(f"a call should have raised {error.__name__}")


def _item(random: Random) -> Item:
    key = random.choice([None, None, f"customer-{random.randrange(20)}", uuid.uuid4().hex])
    return Item(
        random.randbytes(random.choice([20, 300, 3000])),
        key=key,
        delay=random.choice([None, None, None, 2 * random.random()]),
        ttl=random.choice([None, None, 3, 3600]),
        dedup_id=random.choice([None, uuid.uuid4().hex]),
        headers=random.choice([None, {"trace": uuid.uuid4().hex}]),
    )


def _large(random: Random) -> bytes:
    return random.randbytes(INLINE_BYTES_MAX + random.randrange(100_000))


def blocking(address: str, random: Random) -> Iterator[None]:
    """Every option and every ending, and refusals."""
    with Client(address) as client:
        work = client.create_queue("work", **BRIEF)
        # Only the master's `--max-history` bounds this one's history.
        later = client.create_queue("later", dedup_window=2, window=100)
        full = client.create_queue("full", max_bytes=1000, **BRIEF)
        stragglers = client.create_queue("stragglers", **BRIEF)
        dead = client.queue("work.dead")
        for number in itertools.count():
            ids = work.enqueue_many(_item(random) for _ in range(8))
            work.enqueue(_large(random))
            if number % 10 == 0:
                client.cancel(work.enqueue(b"withdrawn", delay=3600))
                # These outlive their segments, which compaction must then free.
                stragglers.enqueue(b"late", delay=STRAGGLER_SECONDS)
                stragglers.ack_many(stragglers.dequeue_many(_TAKEN_MAX))
                client.track(ids[0])
                work.stats()
                work.peek()
                _be_refused(client, full, random)
            _work_on(work, later, random)
            later.ack_many(later.dequeue_many(_TAKEN_MAX))
            if number % 20 == 0:
                work.redrive()
            elif number % 20 == 10:
                dead.ack_many(dead.dequeue_many(_TAKEN_MAX))
            yield


def _work_on(work: blizzard.Queue, later: blizzard.Queue, random: Random) -> None:
    done = []
    for message in work.dequeue_many(_TAKEN_MAX):
        luck = random.random()
        if luck < 0.08:
            message.nack(error=f"failure {uuid.uuid4()}")
        elif luck < 0.11:
            message.reject("malformed")
        elif luck < 0.13:
            message.release()
        else:
            done.append(message)
    work.ack_many(done, then=[(later, Item(b"next", dedup_id=uuid.uuid4().hex)) for _ in done])


def _be_refused(client: Client, full: blizzard.Queue, random: Random) -> None:
    with refused(blizzard.QueueFull):
        full.enqueue(random.choice([bytes(2000), _large(random)]))
    with refused(blizzard.QueueNotFound):
        client.queue(uuid.uuid4().hex).enqueue(random.choice([b"small", _large(random)]))
    with refused(blizzard.QueueNotFound):
        client.queue(uuid.uuid4().hex).dequeue()
    with refused(blizzard.QueueConflict):
        client.create_queue("full", max_bytes=1)
    full.enqueue(b"once")
    message = full.dequeue(wait=30)
    receipt = message.receipt
    message.ack()
    with refused(blizzard.LeaseLost):
        client.message(receipt)


def with_asyncio(address: str, random: Random) -> Iterator[None]:
    """Concurrent calls, waits that end empty or are cancelled, and a new loop for each round."""
    client = AsyncClient(address)

    async def one_round() -> None:
        queue, empty = client.queue("async"), client.queue("empty")
        waiting = asyncio.create_task(empty.dequeue(wait=600))
        bodies = [_large(random), *(_item(random) for _ in range(8))]
        await asyncio.gather(empty.dequeue(wait=0.005), *map(queue.enqueue, bodies))
        if random.random() < 0.1:
            await queue.dequeue(lease=0.5)
        async for message in queue.consume(idle=0.005, prefetch=20, confirm=False):
            await message.ack()
        waiting.cancel()
        await asyncio.wait([waiting])

    async def create() -> None:
        for name in ("async", "empty"):
            await client.create_queue(name, **{**BRIEF, "max_attempts": None})

    asyncio.run(create())
    while True:
        asyncio.run(one_round())
        yield


def churn(address: str, random: Random) -> Iterator[None]:
    """Clients that come and go or are killed, and queues that are made and deleted."""
    with Client(address) as client:
        orphans = client.create_queue("orphans", **{**BRIEF, "max_attempts": None})
        letters = client.create_queue("letters", **BRIEF)
        for number in itertools.count():
            if number % 5 == 0:
                _use_a_queue_once(address, random)
            elif number % 10 == 1:
                for queue in (orphans, letters):
                    # What a killed client held comes singly.
                    while messages := queue.dequeue_many(_TAKEN_MAX):
                        queue.ack_many(messages)
                # Only now, or each would die with the same oldest message.
                _be_killed(address, random)
            yield


def _use_a_queue_once(address: str, random: Random) -> None:
    with Client(address) as client:
        dead_queue = random.choice([None, "letters"])
        queue = client.create_queue(f"brief-{uuid.uuid4().hex}", dead_queue=dead_queue, **BRIEF)
        queue.enqueue_many([b"first", b"second", b"third", _large(random), _item(random)])
        queue.dequeue().ack()
        queue.dequeue().reject("unwanted")
        queue.dequeue()
        queue.delete()


def _be_killed(address: str, random: Random) -> None:
    body = _large(random)
    if child := os.fork():
        _, status = os.waitpid(child, 0)
        assert os.waitstatus_to_exitcode(status) == -signal.SIGKILL, "a doomed client failed first"
        return
    try:
        queue = Client(address).queue("orphans")
        queue.enqueue(body)
        queue.enqueue(b"held", key=uuid.uuid4().hex)
        _held = queue.dequeue_many(2)
        os.kill(os.getpid(), signal.SIGKILL)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
