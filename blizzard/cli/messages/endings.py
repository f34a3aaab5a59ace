"""Waits for any number of messages to end, in bounded memory."""

import time
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence

from blizzard import Client
from blizzard.actors.client.api.results import Ending
from blizzard.wire.limits import IDS_MAX, MIB

# Of results that wait to be printed behind an unfinished message.
_EARLY_BYTES_MAX = 64 * MIB
# Each call costs the master a look at every id, so a trickle of endings is taken in groups.
_PAUSE_SECONDS = 0.1

Step = tuple[int, list[tuple[str, Ending | None]]]
"""How many more have ended, and the next ones in order. None is unfinished when time ran out."""


def endings(client: Client, ids: Sequence[str], wait: float) -> Iterator[Step]:
    deadline = time.monotonic() + wait
    for start in range(0, len(ids), IDS_MAX):
        yield from _endings_of_group(client, deque(ids[start : start + IDS_MAX]), deadline)


def _endings_of_group(client: Client, order: deque[str], deadline: float) -> Iterator[Step]:
    left = Counter(order)
    early: dict[str, Ending | None] = {}
    while order:
        has_room = _size(early) < _EARLY_BYTES_MAX
        asked = [id for id in left if id not in early] if has_room else [order[0]]
        found = client.results(asked, wait=max(0, deadline - time.monotonic()))
        early |= found or dict.fromkeys(asked)
        ended, next_ones = sum(left[id] for id in found), []
        while order and order[0] in early:
            next_ones.append((id := order.popleft(), early[id]))
            left[id] -= 1
            if not left[id]:
                del left[id], early[id]
        yield ended, next_ones
        if len(found) < len(asked) and _size(found) < MIB:
            time.sleep(max(0, min(_PAUSE_SECONDS, deadline - time.monotonic())))


def _size(found: Mapping[str, Ending | None]) -> int:
    return sum(len(each) for each in found.values() if isinstance(each, bytes))
