"""A producer whose calls overlap, and take both the short route and the one by the nodes."""

import asyncio
import itertools
from collections import deque

from blizzard import AsyncClient
from tests.harness.processes import large

_CALLS_UNDER_WAY = 8


def enqueue_mixed(address, name, stop, confirmed):
    """Until `stop`, add to `confirmed` in the order that the calls were made. Errors are raised."""

    async def send(queue, body):
        await queue.enqueue(body)
        return body

    async def produce():
        async with AsyncClient(address) as client:
            queue, under_way = client.queue(name), deque()
            for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
                body = b"%d" % number if number % 5 else large(b"%d" % number)
                under_way.append(asyncio.create_task(send(queue, body)))
                # Calls that are made together would share one batch, and so one route.
                await asyncio.sleep(0.001)
                if len(under_way) == _CALLS_UNDER_WAY:
                    confirmed.append(await under_way.popleft())
            confirmed.extend(await asyncio.gather(*under_way))

    asyncio.run(produce())
