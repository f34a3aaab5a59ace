"""Counts primes in several processes. One of them crashes, yet each part is counted once."""

import math
import multiprocessing
import os
import tempfile

from blizzard import Client, LocalCluster

LIMIT = 100_000
PART_SIZE = 5_000
FATAL_PART = 35_000


def is_prime(number: int) -> bool:
    return number > 1 and all(number % each for each in range(2, math.isqrt(number) + 1))


def work(address: str) -> None:
    with Client(address) as client:
        for part in client.queue("parts").consume():
            start = int(part.body)
            count = sum(map(is_prime, range(start, start + PART_SIZE)))
            if start == FATAL_PART and part.attempts == 1:
                print(f"a worker crashes while it holds part {start}", flush=True)
                os._exit(1)
            # A part may be computed twice, but only one of its acks can succeed, and the count
            # is enqueued with that one.
            part.ack(then=[("counts", str(count))])


def main(address: str) -> None:
    with Client(address) as client:
        parts, counts = client.create_queue("parts"), client.create_queue("counts")
        parts.enqueue_many(str(start) for start in range(0, LIMIT, PART_SIZE))

        spawn = multiprocessing.get_context("spawn")
        workers = [spawn.Process(target=work, args=[address], daemon=True) for _ in range(3)]
        for worker in workers:
            worker.start()
        parts.join()
        for worker in workers:
            worker.terminate()

        gathered = []
        while messages := counts.dequeue_many(1000):
            gathered += [int(message.body) for message in messages]
            counts.ack_many(messages)
        print(f"{len(gathered)} parts found {sum(gathered)} primes below {LIMIT}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, LocalCluster(directory) as cluster:
        main(cluster.address)
