"""Whether a publish may be made as its client routed it, and what it costs."""

from blizzard.actors.master.state.queues.backlog import QueueRow
from blizzard.actors.master.state.steps.fanout import target_of
from blizzard.actors.master.state.tables import State
from blizzard.actors.master.state.topics import Topic
from blizzard.wire import limits
from blizzard.wire.errors import InvalidArgument, MessageTooLarge, QueueFull
from blizzard.wire.topics import bits_of
from blizzard.wire.values import Entry, Routing


class StaleRouting(Exception):
    """Not an outcome: the client applies the new filters, and sends the same commit again."""


def check_publish(state: State, topic: Topic, entry: Entry, added: dict[str, int]) -> None:
    if entry.routing is None or entry.routing.version != topic.topic_row.version:
        raise StaleRouting
    taken = {number: bits_of(mask) for number, mask in entry.routing.matches.items()}
    if len(taken) > topic.filtered or any(bits >> entry.count for bits in taken.values()):
        raise InvalidArgument("the commit's matches go beyond its batch or the topic's filters")
    if topic.has_only_repeats(entry.traits, state.root.time_ms):
        return
    for subscription in topic.subscriptions.values():
        queue = target_of(state, subscription)
        if queue is None or queue.row.settings.max_bytes is None or subscription.is_paused:
            continue
        count = taken.get(subscription.id, 0).bit_count() if subscription.where else entry.count
        if count:
            replay = subscription.replay
            parked = state.queues[replay.parked].row.size if replay else 0
            check_room(queue.row, entry.payload * count // entry.count, added, parked)


def check_rows(state: State, entries: tuple[Entry, ...]) -> None:
    """For a step that cannot be cut up, as a stream of publishes is."""
    rows = sum(rows_for(state, each.queue, len(each.traits), each.routing) for each in entries)
    if rows > limits.THEN_ROWS_MAX:
        raise MessageTooLarge(
            f"the step would add {rows} separate runs of messages to subscribed queues, and the "
            f"limit is {limits.THEN_ROWS_MAX}; publish fewer messages at a time"
        )


def rows_for(state: State, destination: str, runs: int, routing: Routing | None) -> int:
    """At most how many runs a publish adds to all of the topic's queues."""
    topic, runs = state.topics.named.get(destination), runs or 1
    if topic is None or routing is None:
        return 0
    rows = runs * (len(topic.subscriptions) - topic.filtered)
    for bits in map(bits_of, routing.matches.values()):
        stretches = (bits & ~(bits << 1)).bit_count()
        rows += min(bits.bit_count(), stretches + runs - 1)
    return rows


def check_room(queue_row: QueueRow, size: int, added: dict[str, int], parked: int = 0) -> None:
    """`added` has the bytes that other writes are about to add to each queue, and gets these."""
    name, limit, held = queue_row.name, queue_row.settings.max_bytes, queue_row.size + parked
    added[name] = added.get(name, 0) + size
    if limit is not None and held + added[name] > limit:
        raise QueueFull(
            f"the queue {name!r} holds {held} bytes, and {added[name]} more would pass its "
            f"max_bytes of {limit}; drain it, or raise that setting"
        )
