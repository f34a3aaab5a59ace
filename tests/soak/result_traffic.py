"""Results, waits, dependencies and progress, with every way in which they end."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from random import Random

from blizzard import Client, MessageNotFound, Queue
from blizzard.wire.limits import SMALL_RESULT_BYTES_MAX
from tests.soak.traffic import BRIEF, refused

_TAKEN_MAX = 200


def with_results(address: str, random: Random) -> Iterator[None]:
    with Client(address) as client:
        parts = client.create_queue("parts", **BRIEF)
        # Its results are kept only for dependants.
        sums = client.create_queue("sums", **{**BRIEF, "history": 0})
        dead = [client.queue("parts.dead"), client.queue("sums.dead")]
        for number in itertools.count():
            ids = parts.enqueue_many([b"part"] * 4)
            total = sums.enqueue(b"sum", after=ids)
            last = sums.enqueue(b"last", after=[total], ttl=random.choice([None, 0.05]))
            client.results(ids, wait=0.005)
            if number % 10 == 0:
                client.cancel(random.choice([ids[0], total]))
                with refused(MessageNotFound):
                    sums.enqueue(b"orphan", after=[ids[1], "999999-0"])
            for queue in (parts, sums, sums):
                _work_on(queue, random)
            client.results([*ids, last])
            if number % 20 == 5:
                for queue in (parts, sums):
                    queue.redrive(
                        ids=[each.id for each in client.queue(f"{queue.name}.dead").peek()]
                    )
            elif number % 20 == 15:
                for queue in dead:
                    queue.ack_many(queue.dequeue_many(_TAKEN_MAX))
            with suppress(MessageNotFound):
                client.read(last)
            yield


def _work_on(queue: Queue, random: Random) -> None:
    done = []
    for message in queue.dequeue_many(_TAKEN_MAX):
        if random.random() < 0.2:
            message.report("half way")
        if random.random() < 0.05:
            message.reject("malformed")
        else:
            done.append(message)
    sizes = random.choices([0, 20, 500, 5 * SMALL_RESULT_BYTES_MAX], k=len(done))
    queue.ack_many(done, results=list(map(random.randbytes, sizes)))
