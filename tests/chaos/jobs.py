"""A queue with keys, delays, retries, dead letters, results and dependencies, and its users."""

import threading
from collections import deque
from contextlib import suppress
from random import Random

from blizzard import Client, MessageNotFound, NotEnoughNodes, Unreachable
from blizzard.wire.limits import SMALL_RESULT_BYTES_MAX
from blizzard.wire.settings import DEAD_SUFFIX, Settings
from blizzard.wire.values import Verdict
from tests.chaos.faults import Stuck
from tests.chaos.recorder import Recorder
from tests.harness.history.calls import History

JOBS = "jobs"
DELAY_SECONDS_MAX = 0.5
_SETTINGS = {"max_attempts": 2, "backoff": (0.05, DELAY_SECONDS_MAX)}
_MESSAGES_A_SECOND_EACH = 10
_IDS_A_WAIT = 400
_VERDICTS = {Verdict.ACK: 12, Verdict.NACK: 3, Verdict.RELEASE: 1, Verdict.REJECT: 1}
_RESULT_BYTES = [0, 10, 10, SMALL_RESULT_BYTES_MAX, 40_000]


def create_queue(client: Client, history: History, tolerate: int) -> None:
    client.create_queue(JOBS, tolerate=tolerate, **_SETTINGS)
    history.settings[JOBS] = Settings().changed(_SETTINGS)


class Jobs:
    """Each public method is the work of one thread."""

    def __init__(self, stopping: threading.Event, closing: threading.Event) -> None:
        self._stopping = stopping
        self._closing = closing
        self._recent: deque[str] = deque(maxlen=10)

    def produce(self, recorder: Recorder, queue: str, random: Random) -> None:
        while not self._stopping.wait(random.expovariate(_MESSAGES_A_SECOND_EACH)):
            options: dict[str, object] = {}
            if random.random() < 0.3 and (inputs := self._some_ids(random)):
                options["after"] = inputs
            elif random.random() < 0.5:
                # Not a dependant's, where a redrive could put an input behind it.
                options["key"] = f"k{random.randrange(5)}"
            if random.random() < 0.2:
                options["delay"] = random.uniform(0.01, DELAY_SECONDS_MAX)
            body = recorder.new_body(random.randbytes(random.choice([10, 10, 1000, 40_000])))
            recorder.enqueue_with(queue, body, **options)
            self._recent += recorder.ids

    def work(self, recorder: Recorder, queue: str, random: Random) -> None:
        while not self._stopping.wait(random.uniform(0, 0.05)):
            held = []
            with suppress(NotEnoughNodes, Unreachable):
                held = recorder.take(queue, random.choice([1, 5]), wait=0.2)
            (verdict,) = random.choices(list(_VERDICTS), list(_VERDICTS.values()))
            # A repeat has other results, so that the checker can tell which ack counted.
            while held and not recorder.settle(
                held, verdict, results=_results(recorder, random, len(held), verdict)
            ):
                if self._closing.wait(0.05):
                    return

    def wait(self, recorder: Recorder, _queue: str, random: Random) -> None:
        while not self._stopping.wait(random.uniform(0, 0.2)):
            if ids := self._some_ids(random):
                with suppress(NotEnoughNodes, Unreachable):
                    recorder.wait(ids, random.choice([0, 0.3, 2]))

    def mend(self, recorder: Recorder, queue: str, random: Random) -> None:
        """Pages through the queue, and redrives or acknowledges its dead letters."""
        dead = queue + DEAD_SUFFIX
        while not self._stopping.wait(random.uniform(0, 1)):
            held = []
            with suppress(NotEnoughNodes, Unreachable, MessageNotFound):
                if page := recorder.peek(queue, None):
                    recorder.peek(queue, page[0].id)
                if random.random() < 0.5:
                    held = recorder.take(dead, 10, wait=0)
                elif letters := recorder.peek(dead, None):
                    recorder.redrive(queue, [each.id for each in letters])
            while held and not recorder.settle(held, Verdict.ACK):
                if self._closing.wait(0.05):
                    return

    def _some_ids(self, random: Random) -> list[str]:
        recent = list(self._recent)
        return random.sample(recent, min(len(recent), random.randint(1, 3)))


def _results(
    recorder: Recorder, random: Random, count: int, verdict: Verdict
) -> list[bytes] | None:
    if verdict is not Verdict.ACK:
        return None
    sizes = random.choices(_RESULT_BYTES, k=count)
    return [recorder.new_body(random.randbytes(size)) if size else b"" for size in sizes]


def hear_every_ending(recorder: Recorder, history: History) -> None:
    """Once the queue is drained. The checker then judges each result."""
    receipts = (each for take in history.takes for each in take.receipts)
    left = dict.fromkeys(each.id for each in receipts if each.message.queue == JOBS)
    while ids := list(left)[:_IDS_A_WAIT]:
        if not (heard := recorder.wait(ids, 0)):
            raise Stuck(f"{JOBS} is empty, but {ids[0]} and {len(ids) - 1} more have not ended")
        for id in heard:
            del left[id]
