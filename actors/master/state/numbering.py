"""Keeping a cluster's message ids apart from every other cluster's, and from its original's.

An id is a queue's number and a position, and both only count up. So it is enough to skip a random
stretch of them whenever a cluster begins.
"""

from random import Random

from blizzard.actors.master.state.tables import Root
from blizzard.wire.errors import InvalidArgument

# More than the cluster that came before can have gone on to use. Yet after ninety restores a
# number is still below 2**53, and so exact for a program that takes an id apart in JavaScript.
_SKIPPED_MIN = 10**13
_SKIPPED_MAX = 10**14
# An id has 18 digits for each, and some are left to count with.
_NUMBER_MAX = 9 * 10**17


def draw_skip(random: Random) -> int:
    return random.randrange(_SKIPPED_MIN, _SKIPPED_MAX)


def skip_queues(root: Root, count: int) -> None:
    root.skipped_queues += ((root.next_queue, root.next_queue + count),)
    root.next_queue += count


def skip_all(root: Root, random: Random) -> None:
    """For a restored state, whose original may have gone on to give out more of every number."""
    skip_queues(root, draw_skip(random))
    root.next_lease += draw_skip(random)
    root.next_batch += draw_skip(random)
    count = draw_skip(random)
    for queue_row in root.queue_rows.values():
        queue_row.skipped += ((queue_row.next_position, queue_row.next_position + count),)
        queue_row.next_position += count
    positions = (each.next_position for each in root.queue_rows.values())
    if max(root.next_queue, root.next_lease, root.next_batch, *positions) > _NUMBER_MAX:
        raise InvalidArgument(
            "this cluster has been through so many restores that its ids are used up; "
            "move its messages to a new one with `dequeue` and `enqueue --format jsonl`"
        )
