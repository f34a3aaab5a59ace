"""Every process is killed at once, again and again, while clients keep working."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from blizzard import Client
from tests.harness.mixed import enqueue_mixed
from tests.harness.processes import drain, wait_until

ROUNDS = 4


def produce(address, name, call_size, stop, confirmed):
    """Enqueue numbered bodies until `stop`. Any error fails the test."""
    bodies = (b"%s %d" % (name.encode(), number) for number in itertools.count())
    with Client(address) as client:
        queue = client.queue(name)
        while not stop.is_set():
            batch = list(itertools.islice(bodies, call_size))
            assert len(queue.enqueue_many(batch)) == call_size
            confirmed += batch


def consume(address, name, stop, acknowledged):
    with Client(address) as client:
        queue = client.queue(name)
        while not stop.is_set():
            if messages := queue.dequeue_many(70, wait=0.1):
                queue.ack_many(messages)
                acknowledged += [message.body for message in messages]


def wait_for_progress(workers, records):
    """Return once every worker has finished a call since now, or raise a worker's error."""
    lengths = [len(record) for record in records]

    def all_moved():
        for worker in workers:
            if worker.done():
                worker.result()
        return all(len(record) > length for record, length in zip(records, lengths, strict=True))

    wait_until(all_moved)


def test_nothing_confirmed_is_lost_doubled_or_reordered(cluster, client):
    # "singles" and "batches" pile up across every kill; "consumed" is emptied as it fills.
    call_sizes = {"singles": 1, "batches": 400, "consumed": 50}
    confirmed = {name: [] for name in call_sizes}
    acknowledged = []
    for name, tolerate in zip(call_sizes, (1, 2, 1), strict=True):
        client.create_queue(name, tolerate=tolerate)
    mixed, mixed_queue = [], client.create_queue("mixed")
    processes, stop = cluster._processes, threading.Event()

    with ThreadPoolExecutor(max_workers=5) as pool:
        workers = [
            pool.submit(produce, cluster.address, name, size, stop, confirmed[name])
            for name, size in call_sizes.items()
        ]
        workers.append(pool.submit(consume, cluster.address, "consumed", stop, acknowledged))
        workers.append(pool.submit(enqueue_mixed, cluster.address, "mixed", stop, mixed))
        records = [*confirmed.values(), acknowledged, mixed]
        try:
            for round_number in range(ROUNDS):
                # Later rounds run longer, so the kills land at different points of the calls.
                for _ in range(2 + round_number):
                    wait_for_progress(workers, records)
                processes.kill(*processes.names)
                processes.start(*processes.names)
            for _ in range(2):
                wait_for_progress(workers, records)
        finally:
            stop.set()
    for worker in workers:
        worker.result()

    assert drain(client.queue("singles")) == confirmed["singles"]
    assert drain(client.queue("batches")) == confirmed["batches"]
    assert drain(mixed_queue) == mixed
    assert acknowledged + drain(client.queue("consumed")) == confirmed["consumed"]
