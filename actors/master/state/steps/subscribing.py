"""How topics and subscriptions are made, changed and ended. Only `apply` calls it."""

from collections.abc import Iterable

from msgspec.structs import replace

from blizzard.actors.master.state import records
from blizzard.actors.master.state.queues.backlog import QueueRow
from blizzard.actors.master.state.tables import State
from blizzard.actors.master.state.topics import Replay, Subscription, Topic, TopicRow
from blizzard.wire.topics import DEFAULT_SETTINGS, destination_of

# Publishers size their batches by the number of subscriptions, so they hear of it now and then.
_SUBSCRIPTIONS_A_VERSION = 8


def act(state: State, action: records.TopicAction) -> None:
    if isinstance(action, records.TopicCreated):
        _create(state, action)
        return
    topic = state.topic(action.topic)
    match action:
        case records.TopicConfigured():
            state.topics.remove(topic)
            topic.topic_row.tolerate = action.settings.tolerate
            topic.configure(replace(action.settings, tolerate=topic.row.settings.tolerate))
            state.topics.add(topic)
            _set_metadata(state, topic.row.id, action.metadata)
        case records.TopicDeleted():
            state.topics.remove(topic)
            topic.row.deleted = True
            for queue in list(topic.subscriptions):
                _unsubscribe(state, topic, queue)
            _set_metadata(state, topic.row.id, {})
        case records.Subscribed():
            _subscribe(state, topic, action)
        case records.Unsubscribed():
            _unsubscribe(state, topic, action.queue)
        case records.ReceiversDone():
            for queue in action.queues:
                del topic.topic_row.former[queue]
    state.topics.on_changed(topic)
    _review_tolerance(state, [topic])


def on_queue_changed(state: State, name: str) -> None:
    """A queue of that name was created, configured or deleted."""
    if name in state.topics.feeding:
        state.topics.on_queue_changed(name)
        _review_tolerance(state, state.topics.feeding[name])


def _create(state: State, action: records.TopicCreated) -> None:
    number = _new_id(state)
    state.root.topic_rows[number] = TopicRow(action.settings.tolerate, state.root.index)
    state.add_backlog(QueueRow(number, destination_of(action.name), action.settings))
    state.topics.add(state.topic(number))
    _set_metadata(state, number, action.metadata)


def _subscribe(state: State, topic: Topic, action: records.Subscribed) -> None:
    root = state.root
    is_new = action.queue not in topic.subscriptions
    before = topic.subscriptions.get(action.queue) or Subscription(_new_id(state), action.queue)
    after = replace(
        before, where=action.where, scope=action.scope, fallback=action.fallback, mark=action.mark
    )
    if (after.where or before.where) and (after.where, after.scope) != (before.where, before.scope):
        topic.topic_row.version = root.index
        after = replace(after, revision=root.index)
    if action.replay is not None:
        start, end, pauses = action.replay
        parked = 0 if pauses else _new_id(state)
        if parked:
            state.add_backlog(QueueRow(parked, topic.row.name, DEFAULT_SETTINGS))
        replay = Replay(start, end, parked, root.time_ms)
        after = replace(after, revision=root.index, replay=replay, is_paused=pauses)
    if after.fallback != before.fallback:
        _remember(state, topic, before.fallback)
    topic.put(after)
    if is_new and not len(topic.subscriptions) % _SUBSCRIPTIONS_A_VERSION:
        topic.topic_row.version = root.index
    _set_metadata(state, after.id, action.metadata)


def _unsubscribe(state: State, topic: Topic, queue: str) -> None:
    subscription = topic.pop(queue)
    if subscription.where:
        topic.topic_row.version = state.root.index
    if subscription.replay and subscription.replay.parked:
        state.root.queue_rows[subscription.replay.parked].deleted = True
    _remember(state, topic, queue)
    _remember(state, topic, subscription.fallback)
    _set_metadata(state, subscription.id, {})


def _remember(state: State, topic: Topic, name: str) -> None:
    """What the queue has already got must stay as well kept, and as readable, as before."""
    if (queue := state.named.get(name)) is not None and queue.row.unfinished:
        topic.topic_row.former[name] = queue.row.id, queue.row.next_position


def _review_tolerance(state: State, topics: Iterable[Topic]) -> None:
    """All of a topic's batches are kept alike, or each set of matches would need its own group."""
    changed = set()
    for topic in topics:
        queues = (state.named[name] for name in topic.receivers if name in state.named)
        tolerate = max([topic.topic_row.tolerate, *(each.row.settings.tolerate for each in queues)])
        if tolerate != topic.row.settings.tolerate:
            if not topic.row.deleted:
                state.topics.remove(topic)
            topic.configure(replace(topic.row.settings, tolerate=tolerate))
            if not topic.row.deleted:
                state.topics.add(topic)
            changed.add(topic.row.id)
    if changed:
        state.review_copies(changed)


def _new_id(state: State) -> int:
    state.root.next_queue += 1
    return state.root.next_queue - 1


def _set_metadata(state: State, number: int, metadata: dict[str, str] | None) -> None:
    if metadata:
        state.metadata.put(number, metadata)
    elif metadata is not None and state.metadata.get(number) is not None:
        state.metadata.pop(number)
