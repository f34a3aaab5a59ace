"""A queue with limits, and a schedule, both set before the faults and ended after them."""

import time
from datetime import datetime

from blizzard import Client
from tests.chaos.faults import Stuck
from tests.harness.history.calls import (
    NEVER,
    PLAIN_SETTINGS,
    History,
    Limits,
    ScheduledRun,
    Scheduling,
)

LIMITED = "limited"
_TIMED = "timed"
_LIMITS = {"concurrency": 4, "tenant_concurrency": 2, "rate": (5, 1.0), "tenant_rate": (3, 1.0)}
_EVERY_SECONDS, _CATCH_UP = 1.0, 5
_CATCH_UP_SECONDS_MAX = 30


def begin(client: Client, history: History, tolerate: int) -> None:
    client.create_queue(LIMITED, tolerate=tolerate, **PLAIN_SETTINGS, **_LIMITS)
    history.limits.append(Limits(LIMITED, _LIMITS, time.monotonic(), time.monotonic()))
    client.create_queue(_TIMED, tolerate=tolerate)
    client.schedule("s", _TIMED, b"run", every=_EVERY_SECONDS, overlap=True, catch_up=_CATCH_UP)
    history.schedule = Scheduling(_EVERY_SECONDS, _CATCH_UP, time.monotonic(), False)


def end(client: Client, history: History) -> None:
    """Lifts the limits, lets the schedule catch up, removes it, and takes its messages."""
    start, lifted = time.monotonic(), dict.fromkeys(_LIMITS)
    client.queue(LIMITED).configure(**lifted)
    history.limits.append(Limits(LIMITED, lifted, start, time.monotonic()))
    schedule, wall_offset = history.schedule, time.time() - time.monotonic()
    schedule.until = time.monotonic()
    while client.schedules()[0]["next_due"] - wall_offset < schedule.until:
        if time.monotonic() > schedule.until + _CATCH_UP_SECONDS_MAX:
            raise Stuck(f"the schedule does not catch up: {client.schedules()}")
        time.sleep(0.05)
    client.unschedule("s")
    timed = client.queue(_TIMED)
    while messages := timed.dequeue_many(1000):
        for message in messages:
            due = datetime.fromisoformat(message.headers["due"]).timestamp() - wall_offset
            schedule.runs.append(ScheduledRun(due, NEVER, message._delivery.span.batch))
        timed.ack_many(messages)
