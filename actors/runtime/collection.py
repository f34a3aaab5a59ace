"""When the garbage collector may walk the whole heap, which stops a master for as long as it takes.

Python does so whenever enough objects have lived a little while, even if they are all gone again.
"""

import gc
import sys
import time

_GROWTH = 1.5
_PAUSE_SECONDS_MAX = 3600
_NEVER = 2**31 - 1
_OLDEST = 2


def collect_fully_only_after_growth() -> None:
    """Or after an hour, since a few objects in a cycle may hold many bytes."""
    youngest, middle, usual = gc.get_threshold()
    blocks, collected_at = sys.getallocatedblocks(), time.monotonic()

    def on_collection(phase: str, details: dict[str, int]) -> None:
        nonlocal blocks, collected_at
        if phase != "stop" or not details["generation"]:
            return
        now, current = time.monotonic(), sys.getallocatedblocks()
        if details["generation"] == _OLDEST:
            blocks, collected_at = current, now
        is_due = current >= _GROWTH * blocks or now - collected_at >= _PAUSE_SECONDS_MAX
        gc.set_threshold(youngest, middle, usual if is_due else _NEVER)

    gc.callbacks.append(on_collection)
