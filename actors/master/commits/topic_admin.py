"""Turning a command about a topic into the action that the log records, or into a `NotDone`."""

from typing import Any

from msgspec.structs import replace

from blizzard.actors.master.commits.configuration import (
    changed_metadata,
    check_agreement,
    checked_size,
)
from blizzard.actors.master.state import records
from blizzard.actors.master.state.tables import State
from blizzard.actors.master.state.topics import Subscription, Topic
from blizzard.actors.master.timers.replays import next_step
from blizzard.wire import commands, limits
from blizzard.wire.errors import InvalidArgument, QueueConflict
from blizzard.wire.filters import FILTERS_MAX
from blizzard.wire.settings import DEAD_SUFFIX, check_queue_name
from blizzard.wire.topics import (
    DEFAULT_SETTINGS,
    as_policy,
    bits_of,
    changed_settings,
    check_topic_name,
    destination_of,
    read_policy,
)
from blizzard.wire.versions import TOPICS


def resolve(
    state: State, command: commands.TopicCommand, runs_a_step: int
) -> tuple[records.Action | None, Any]:
    if state.root.version < TOPICS.since:
        raise TOPICS.unavailable()
    if isinstance(command, commands.CreateTopic):
        created = _create(state, command)
        return created, created is not None
    topic = state.topics.get(command.topic)
    match command:
        case commands.ConfigureTopic():
            settings = changed_settings(topic.settings, command.settings)
            metadata = changed_metadata(
                state, topic.row.id, topic.name, command.metadata, command.expected
            )
            return records.TopicConfigured(topic.row.id, settings, metadata), None
        case commands.Subscribe():
            return _subscribe(state, topic, command), command.queue not in topic.subscriptions
        case commands.ConfigureSubscription():
            return _configure(state, topic, command), None
        case commands.Unsubscribe():
            found = topic.subscriptions.get(command.queue)
            current = (found and state.metadata.get(found.id)) or {}
            if not found or any(current.get(key) != at for key, at in command.expected.items()):
                return None, False
            return records.Unsubscribed(topic.row.id, command.queue), True
        case commands.StartReplay():
            return _start_replay(state, topic, command), None
        case commands.AdvanceReplay():
            return _advance(topic, command, runs_a_step), None
    assert isinstance(command, commands.DeleteTopic)
    return records.TopicDeleted(topic.row.id), None


def _create(state: State, command: commands.CreateTopic) -> records.TopicCreated | None:
    settings = changed_settings(DEFAULT_SETTINGS, command.settings)
    existing = state.topics.named.get(destination_of(check_topic_name(command.topic)))
    if existing is None:
        return records.TopicCreated(command.topic, settings, checked_size(command.metadata))
    check_agreement(f"the topic {command.topic!r}", existing.settings, command.settings)
    return None


def _subscribe(
    state: State, topic: Topic, command: commands.Subscribe
) -> records.Subscribed | None:
    if (existing := topic.subscriptions.get(command.queue)) is not None:
        if not command.updates:
            return None
        changes = command.where, command.scope, command.fallback
        wanted = _checked(topic, existing, *changes, existing.mark)
        return None if wanted == _as_it_is(topic, existing) else wanted
    _check_receiver(command.queue)
    state.queue_named(command.queue)
    if len(topic.subscriptions) >= limits.SUBSCRIPTIONS_MAX:
        raise InvalidArgument(
            f"{topic.name!r} has {limits.SUBSCRIPTIONS_MAX} subscriptions, which is the limit; "
            "unsubscribe some"
        )
    changes = command.where, command.scope, command.fallback
    action = _checked(topic, Subscription(0, command.queue), *changes, command.mark)
    replay = None
    if command.since is not None:
        replay = _bounds(state, topic, command.since, command.until)
    elif command.until is not None:
        raise InvalidArgument("a replay with an end needs a start too")
    elif topic.first_position < topic.topic_row.salvaged_until:
        # Nobody knows which queues had these, and one that is subscribed again must lose none.
        replay = topic.first_position, topic.row.next_position, False
    return replace(action, metadata=checked_size(command.metadata), replay=replay)


def _configure(
    state: State, topic: Topic, command: commands.ConfigureSubscription
) -> records.Subscribed:
    before = topic.subscription_of(command.queue)
    action = _checked(
        topic,
        before,
        before.where if command.where is None else command.where,
        before.scope if command.scope is None else command.scope,
        before.fallback if command.fallback is None else command.fallback,
        before.mark if command.mark is None else command.mark,
    )
    metadata = changed_metadata(state, before.id, before.queue, command.metadata, command.expected)
    return replace(action, metadata=metadata)


def _start_replay(state: State, topic: Topic, command: commands.StartReplay) -> records.Subscribed:
    before = topic.subscription_of(command.queue)
    if before.replay is not None:
        raise QueueConflict(
            f"{topic.name!r} is being replayed into {before.queue!r} already; wait for that to end"
        )
    metadata = changed_metadata(state, before.id, before.queue, command.metadata, command.expected)
    replay = _bounds(state, topic, command.since, command.until)
    return replace(_as_it_is(topic, before), metadata=metadata, replay=replay)


def _advance(
    topic: Topic, command: commands.AdvanceReplay, runs_a_step: int
) -> records.Replayed | None:
    subscription = topic.subscription_of(command.queue)
    if (replay := subscription.replay) is None:
        return None
    if not command.count:
        return next_step(topic, subscription, runs_a_step)
    start, end = command.position, command.position + command.count
    if command.revision != subscription.revision or start < replay.position:
        return None
    if (
        end > replay.end
        or any(topic.overlapping(replay.position, start))
        or bits_of(command.matches) >> command.count
    ):
        raise InvalidArgument("a replay's step covers the messages that `ReadReplay` gave")
    return records.Replayed(topic.row.id, command.queue, start, end, command.matches)


def _bounds(state: State, topic: Topic, since: float, until: float | None) -> tuple[int, int, bool]:
    if until is not None and until < since:
        raise InvalidArgument("the replay would end before it starts; give a later end")
    # Older messages are still here only for another replay's sake, or about to go.
    oldest_ms = state.root.time_ms - int(1000 * (topic.row.settings.retention or 0)) + 1
    start = topic.position_at(max(int(1000 * since), oldest_ms))
    if until is None:
        return start, topic.row.next_position, False
    return start, max(start, topic.position_at(int(1000 * until) + 1)), True


def _as_it_is(topic: Topic, each: Subscription) -> records.Subscribed:
    fields = each.where, each.scope, each.fallback, each.mark
    return records.Subscribed(topic.row.id, each.queue, *fields)


def _checked(
    topic: Topic, before: Subscription, where: str, scope: str, fallback: str, mark: str
) -> records.Subscribed:
    if fallback:
        _check_receiver(fallback)
    if (where, scope) != (before.where, before.scope):
        others = [
            each.where
            for each in topic.subscriptions.values()
            if each.where and each.queue != before.queue
        ]
        # Before it is parsed, so that the parsing is bounded too.
        size = sum(len(each.encode()) for each in (where, *others))
        if size > limits.FILTER_BYTES_MAX:
            raise InvalidArgument(
                f"the filters of {topic.name!r} would be {size} bytes but the limit is "
                f"{limits.FILTER_BYTES_MAX}; shorten some"
            )
        where = as_policy(read_policy(where), scope)
        if where and len(others) >= FILTERS_MAX:
            raise InvalidArgument(
                f"{topic.name!r} has {FILTERS_MAX} filters, which is the limit; unsubscribe some"
            )
    return records.Subscribed(topic.row.id, before.queue, where, scope, fallback, mark)


def _check_receiver(queue: str) -> None:
    if check_queue_name(queue).endswith(DEAD_SUFFIX):
        raise InvalidArgument(f"{queue!r} is a dead queue, and takes only dead letters")
