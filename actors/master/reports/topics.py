"""What the master tells of topics: their routes, counts, subscriptions and warnings."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from blizzard.actors.master.budget import Budget
from blizzard.actors.master.state.queues.queue_index import next_name
from blizzard.actors.master.state.tables import State
from blizzard.actors.master.state.topics import Subscription, Topic
from blizzard.wire import messages
from blizzard.wire.limits import MIB
from blizzard.wire.permits import Permit, Role
from blizzard.wire.topics import TOPIC_PREFIX, destination_of

_NAMES_FOR_ONE_TOPICS_COUNTS = 8
_PAGE_BYTES_MAX = MIB
_WARNINGS_OF_A_KIND = 5
_STALLED_MS = 60_000


class TopicReports:
    def __init__(self, state: State, budget: Budget) -> None:
        self._state = state
        self._topics = state.topics
        self._page_size = 2 * budget.question

    def answer(self, request: messages.TopicRequest, permit: Permit | None) -> messages.Reply:
        client = permit if permit is not None and permit.role is Role.CLIENT else None
        match request:
            case messages.GetRoutes():
                topic = self._topics.get(request.topic)
                every = topic.subscriptions.values()
                filters = tuple((each.id, each.where, each.scope) for each in every if each.where)
                head = request.request, topic.topic_row.version, len(every)
                return messages.Routes(*head, filters)
            case messages.GetTopic():
                value = self._stats(self._topics.get(request.topic), request.in_full)
            case messages.GetSubscription():
                topic = self._topics.get(request.topic)
                value = self._describe(topic, topic.subscription_of(request.queue), in_full=True)
            case messages.ListTopics():
                value = self._page_of_topics(request, client)
            case messages.ListSubscriptions():
                value = self._page_of_subscriptions(request, client)
        return messages.Answer(request.request, value)

    def warnings(self) -> list[str]:
        topics, warnings = self._topics, []
        for queue in islice(topics.orphans, _WARNINGS_OF_A_KIND):
            topic = next(iter(topics.subscribed[queue]))
            subscription = topic.subscriptions[queue]
            fate = f"{subscription.missed} messages have missed it"
            if subscription.fallback in self._state.named:
                fate = f"its messages go to {subscription.fallback!r}"
            warnings.append(
                f"the queue {queue!r} is deleted but still subscribed to {topic.name!r}, and "
                f"{fate}; create it again, or unsubscribe it"
            )
        if (more := len(topics.orphans) - _WARNINGS_OF_A_KIND) > 0:
            warnings.append(f"{more} more deleted queues are still subscribed to topics")
        return warnings + list(islice(self._stalled_replays(), _WARNINGS_OF_A_KIND))

    def _stalled_replays(self) -> Iterator[str]:
        for topic in islice(self._topics.replaying, self._page_size):
            for queue, replay in topic.replays.items():
                if self._state.root.time_ms - replay.advanced_ms > _STALLED_MS:
                    yield (
                        f"the replay of {topic.name!r} into {queue!r} waits for a client to apply "
                        "its filter, and new messages wait for it; subscribe again to finish it"
                    )

    def _page_of_topics(
        self, request: messages.ListTopics, client: Permit | None
    ) -> dict[str, Any]:
        size = self._page_size * (_NAMES_FOR_ONE_TOPICS_COUNTS if request.names_only else 1)
        found = list(islice(self._visible(client, request.prefix, request.after), size))
        return {
            "topics": [each.name if request.names_only else self._stats(each) for each in found],
            "next": found[-1].name if len(found) == size else None,
        }

    def _page_of_subscriptions(
        self, request: messages.ListSubscriptions, client: Permit | None
    ) -> dict[str, Any]:
        found: list[dict[str, Any]] = []
        size = 0
        for steps, (topic, each) in enumerate(self._subscriptions_after(request, client), start=1):
            if each is not None and (client is None or client.may_use(each.queue)):
                found.append(self._describe(topic, each, request.in_full))
                size += len(each.where) + sum(map(len, found[-1].get("metadata", {}).values()))
            if steps >= self._page_size or size >= _PAGE_BYTES_MAX:
                return {"subscriptions": found, "next": (topic.name, each.queue if each else "")}
        return {"subscriptions": found, "next": None}

    def _subscriptions_after(
        self, request: messages.ListSubscriptions, client: Permit | None
    ) -> Iterator[tuple[Topic, Subscription | None]]:
        """With a None before each further topic's, so that passing an empty one is a step too."""
        name, queue = request.after
        if request.topic:
            first: Topic | None = self._topics.get(request.topic)
        else:
            first = self._topics.named.get(destination_of(name))
        if first is not None and (client is None or first.name in client.subscribe):
            for each in first.subscriptions.values():
                if (first.name, each.queue) > (name, queue):
                    yield first, each
        for topic in () if request.topic else self._visible(client, "", name):
            yield topic, None
            if client is None or topic.name in client.subscribe:
                yield from ((topic, each) for each in topic.subscriptions.values())

    def _visible(self, client: Permit | None, prefix: str, after: str) -> Iterator[Topic]:
        names = self._topics.index.names
        if client is not None:
            names = sorted(map(destination_of, client.publish | client.subscribe))
        name: str | None = TOPIC_PREFIX + after
        while name and (name := next_name(names, TOPIC_PREFIX + prefix, name)):
            if name in self._topics.named:
                yield self._topics.named[name]

    def _stats(self, topic: Topic, in_full: bool = False) -> dict[str, Any]:
        row, oldest = topic.row, topic.runs.ceiling(0)
        stats = {
            "name": topic.name,
            "subscriptions": len(topic.subscriptions),
            "replaying": len(topic.replays),
            "published": row.appended,
            "missed": topic.topic_row.missed,
            "retained": row.unfinished,
            "bytes": row.size,
            "oldest_at": oldest and oldest[1].enqueued_ms / 1000,
            "tolerate": topic.topic_row.tolerate,
            "retention": row.settings.retention,
            "dedup_window": row.settings.dedup_window,
        }
        if not in_full:
            return stats
        metadata = self._state.metadata.get(row.id) or {}
        return stats | {"created_at": row.created_ms / 1000, "metadata": metadata}

    def _describe(self, topic: Topic, each: Subscription, in_full: bool) -> dict[str, Any]:
        info = {
            "topic": topic.name,
            "queue": each.queue,
            "where": each.where,
            "scope": each.scope,
            "fallback": each.fallback or None,
            "state": "replaying" if each.replay else "paused" if each.is_paused else "live",
            "queue_deleted": each.queue not in self._state.named,
            "missed": each.missed,
        }
        if not in_full:
            return info
        return info | {
            "mark": each.mark,
            "metadata": self._state.metadata.get(each.id) or {},
            "needs_filtering": topic.needs_filtering(each),
            "revision": each.revision,
        }
