"""Producers and consumers, each a thread with a client of its own.

They are paced, so that the history of a long run fits in memory.
"""

import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from random import Random

from blizzard import NotEnoughNodes, QueueNotFound, Unreachable
from blizzard.wire.topics import destination_of
from blizzard.wire.values import Verdict
from tests.chaos.backups import take_backups
from tests.chaos.jobs import JOBS, Jobs
from tests.chaos.recorder import Recorder, Then
from tests.chaos.regulation import LIMITED
from tests.chaos.subscriber import LASTING, Subscriber
from tests.harness.history.calls import History

BUSY, SAFER, BACKLOG = "busy", "safer", "backlog"
# The hasty give up in the middle of faults, which is how outcomes come to be unknown.
_HASTY_SECONDS, _PATIENT_SECONDS = 1.0, 30.0
_MESSAGES_A_SECOND_EACH = 70
_PUBLISHED_A_SECOND_EACH = 30
_LIMITED_A_SECOND = 4
_WORKERS_MAX = 32
_SUBSCRIBED = ""
"""Stands for any of the queues that the subscriber has just now."""


def tolerances(tolerate: int) -> dict[str, int]:
    return {BUSY: tolerate, SAFER: tolerate + 1, BACKLOG: tolerate}


class Load:
    def __init__(
        self, address: str, history: History, seed: int, tolerate: int, key: Path | None
    ) -> None:
        self._address = address
        self._key = key
        self._history = history
        self._seed = seed
        self._stopping = threading.Event()
        self._closing = threading.Event()
        self._pool = ThreadPoolExecutor(_WORKERS_MAX)
        self._workers: list[Future[None]] = []
        self._recorders: list[Recorder] = []
        self._subscriber = Subscriber(address, history, Random(seed), tolerate, key)

    def start(self) -> None:
        self._subscriber.prepare(BACKLOG)
        self._workers.append(self._pool.submit(self._subscriber.run, self._stopping))
        for timeout in (_HASTY_SECONDS, _PATIENT_SECONDS):
            self._add(self._publish, LASTING, timeout)
            self._add(self._consume, _SUBSCRIBED, timeout)
            self._add(self._produce, BUSY, timeout)
            self._add(self._consume, BUSY, timeout)
            self._add(self._consume_unconfirmed, BUSY, timeout)
        self._add(self._produce, SAFER, _HASTY_SECONDS)
        self._add(self._consume, SAFER, _PATIENT_SECONDS)
        # Nobody reads this one until the end, so its oldest messages live through every fault.
        self._add(self._produce, BACKLOG, _PATIENT_SECONDS)
        jobs = Jobs(self._stopping, self._closing)
        for timeout in (_HASTY_SECONDS, _PATIENT_SECONDS):
            self._add(jobs.produce, JOBS, timeout)
            self._add(jobs.work, JOBS, timeout)
            self._add(self._consume, LIMITED, timeout)
        self._add(jobs.wait, JOBS, _PATIENT_SECONDS)
        self._add(jobs.mend, JOBS, _HASTY_SECONDS)
        self._add(self._produce, LIMITED, _PATIENT_SECONDS)

    def start_backups(self, directory: Path, counts: Counter[str]) -> None:
        arguments = self._address, self._key, directory, Random(self._seed), self._stopping, counts
        self._workers.append(self._pool.submit(take_backups, *arguments))

    def stop(self) -> None:
        """Let calls finish. The clients stay connected, so a lease that one leaked stays too."""
        self._stopping.set()

    def is_idle(self) -> bool:
        """Raises the error of a worker that failed."""
        finished = [worker.result() for worker in self._workers if worker.done()]
        return len(finished) == len(self._workers)

    def close(self) -> None:
        self._stopping.set()
        self._closing.set()
        self._subscriber.give_up()
        self._pool.shutdown()
        self._subscriber.close()
        for recorder in self._recorders:
            recorder.close()

    def _add(
        self, work: Callable[[Recorder, str, Random], None], queue: str, timeout: float
    ) -> None:
        name = f"c{len(self._recorders)}"
        recorder = Recorder(self._address, self._history, name, timeout, self._key)
        self._recorders.append(recorder)
        random = Random(f"{self._seed} {recorder.name}")
        self._workers.append(self._pool.submit(work, recorder, queue, random))

    def _produce(self, recorder: Recorder, queue: str, random: Random) -> None:
        # On a schedule, so that each outage is followed by a burst that catches up.
        due = time.monotonic()
        while not self._stopping.wait(due - time.monotonic()):
            count = random.choices([1, 5, 30], [30, 5, 1])[0]
            due += count / (_LIMITED_A_SECOND if queue == LIMITED else _MESSAGES_A_SECOND_EACH)
            is_ranked = queue != SAFER and random.random() < 0.3
            rank = (random.choice([-1, 0, 1]), random.choice(["", "t1", "t2"])) if is_ranked else ()
            recorder.enqueue(queue, _bodies(recorder, random, count), *rank)

    def _publish(self, recorder: Recorder, _topic: str, random: Random) -> None:
        due = time.monotonic()
        while not self._stopping.wait(due - time.monotonic()):
            count = random.choices([1, 5, 30], [30, 5, 1])[0]
            due += count / _PUBLISHED_A_SECOND_EACH
            # Both publishers use the same few in each second.
            dedup_id = f"{int(due)}/{random.randrange(2)}" if random.random() < 0.2 else ""
            topic = destination_of(random.choice(self._subscriber.topics))
            recorder.publish(topic, _bodies(recorder, random, count), dedup_id)

    def _consume(self, recorder: Recorder, queue: str, random: Random) -> None:
        while not self._stopping.wait(random.uniform(0, 0.05)):
            held = []
            with suppress(NotEnoughNodes, Unreachable):
                if queue != _SUBSCRIBED:
                    held = recorder.take(queue, random.choice([1, 10, 100]), wait=0.2)
                elif queues := self._subscriber.queues:
                    with suppress(QueueNotFound):
                        held = recorder.take(random.choice(queues), 100, wait=0)
            if random.random() < 0.02:
                self._stopping.wait(random.uniform(0, 2))  # Slow work, so leases span faults.
            while held:
                count = random.randint(1, len(held))
                verdict = random.choices([Verdict.ACK, Verdict.NACK, Verdict.RELEASE], [8, 1, 1])[0]
                # Successors of what a topic gave out could multiply without end.
                has_then = verdict is Verdict.ACK and queue != _SUBSCRIBED
                while not recorder.settle(
                    held[:count], verdict, _successors(recorder, random) if has_then else ()
                ):
                    if self._closing.wait(0.05):
                        return
                del held[:count]

    def _consume_unconfirmed(self, recorder: Recorder, queue: str, random: Random) -> None:
        while not self._stopping.wait(random.uniform(0, 0.05)):
            loop = recorder.consume(queue, random.choice([0, 10, 100]), self._stopping)
            with suppress(NotEnoughNodes, Unreachable), closing(loop):
                # Often cut short, with acks under way and messages taken ahead.
                for held in itertools.islice(loop, random.choice([3, 30, 300])):
                    recorder.ack_unconfirmed(held, _successors(recorder, random))


def _bodies(recorder: Recorder, random: Random, count: int) -> list[bytes]:
    """Most calls pass through the master. Large bodies go by the nodes, and roll segments."""
    size = random.choices([10, 1000, 40_000], [9, 8, 3 if count == 1 else 1])[0]
    return [recorder.new_body(random.randbytes(size)) for _ in range(count)]


def _successors(recorder: Recorder, random: Random) -> Then:
    """For an ack's `then`. They are few enough that the queues still empty."""
    count = random.choices([0, 1, 3], [16, 3, 1])[0]
    # A commit lists its ids queue by queue.
    queues = sorted(random.choices([SAFER, BACKLOG, destination_of(LASTING)], k=count))
    return list(zip(queues, _bodies(recorder, random, count), strict=True))
