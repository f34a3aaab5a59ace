"""Whether a commit's enqueues and settlements may be made. Each check raises a `NotDone`."""

from collections import Counter
from itertools import pairwise

from blizzard.actors.master.state.tables import State
from blizzard.wire.errors import InvalidArgument, QueueFull
from blizzard.wire.values import Entry, Settlement, Verdict


def check_entries(state: State, entries: tuple[Entry, ...]) -> None:
    if len({entry.batch for entry in entries}) < len(entries):
        raise InvalidArgument("the commit names a batch twice")
    added: Counter[str] = Counter()
    for entry in entries:
        queue = state.queue_named(entry.queue)
        queue_row, traits = queue.row, entry.traits
        if traits and sum(each.count for each in traits) != entry.count:
            raise InvalidArgument("the commit's traits do not cover its batch exactly")
        if any(each.dedup_id and each.count > 1 for each in traits):
            raise InvalidArgument("a dedup id belongs to one message")
        if queue_row.source and any(each.ttl for each in traits):
            raise InvalidArgument(
                f"{entry.queue!r} is a dead queue, where nothing expires; omit ttl"
            )
        limit = queue_row.settings.max_bytes
        # A repeat adds nothing, so it still gets its first id from a queue that is full.
        if limit is not None and not (
            traits
            and all(
                queue.duplicate_of(each.dedup_id, state.root.time_ms) is not None for each in traits
            )
        ):
            added[entry.queue] += entry.payload
            if queue_row.size + added[entry.queue] > limit:
                raise QueueFull(
                    f"the queue {entry.queue!r} holds {queue_row.size} bytes, and "
                    f"{added[entry.queue]} more would pass its max_bytes of {limit}; "
                    "drain it, or raise that setting"
                )


def check_settlements(state: State, settlements: tuple[Settlement, ...]) -> None:
    for each in settlements:
        if each.verdict == Verdict.RETURN:
            continue
        queue_row = state.require_held(each.lease, each.position, each.count).row
        if each.verdict == Verdict.REJECT and queue_row.source:
            raise InvalidArgument(
                f"{queue_row.name!r} is a dead queue already; ack or release instead"
            )
        if each.verdict == Verdict.EXTEND and (max_hold := queue_row.settings.max_hold) is not None:
            held = (state.root.time_ms - state.leases[each.lease].since_ms) / 1000
            if held + (each.seconds or 0) > max_hold:
                raise InvalidArgument(
                    f"the message has been held for {held:g} s, and {each.seconds} s more would "
                    f"pass the max_hold of {queue_row.name!r}, {max_hold:g} s; ask for less"
                )
    if len(settlements) > 1:
        ordered = sorted(settlements, key=lambda each: (each.lease, each.position))
        for one, other in pairwise(ordered):
            if one.lease == other.lease and one.position + one.count > other.position:
                raise InvalidArgument("the call names a message twice; name each once")
