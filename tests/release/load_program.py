"""Enqueues, moves and acks until a file appears, on either release. It fails if any call does.

Arguments: `ADDRESS NAME STOP_FILE`. It prints how many messages have gone all the way, at each one.
"""

import itertools
import sys
import time
from pathlib import Path

import blizzard

address, name, stop_file = sys.argv[1:]
with blizzard.Client(address) as client:
    inbox, outbox = (client.create_queue(f"{name}-{side}") for side in ("in", "out"))
    for number in itertools.count():
        # Both routes: every tenth is too large to pass through the master.
        inbox.enqueue(str(number).ljust(1 if number % 10 else 70_000), key="in order")
        message = inbox.dequeue(wait=60)
        message.ack(then=[(outbox, message.body)])
        print(number + 1, flush=True)
        if Path(stop_file).exists():
            break
        time.sleep(0.005)  # Leaves the servers some of a small machine.
