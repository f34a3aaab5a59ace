"""A program that keeps making topics and subscriptions, replaying into them, and ending them."""

import itertools
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import NamedTuple

from blizzard import (
    Client,
    NotEnoughNodes,
    OutcomeUnknown,
    QueueNotFound,
    Topic,
    TopicNotFound,
    Unreachable,
)
from blizzard.wire.topics import destination_of
from tests.harness.colours import draw_filter, policy_for
from tests.harness.history.calls import (
    NEVER,
    PLAIN_SETTINGS,
    History,
    Order,
    Outcome,
    Period,
    Subscription,
    TopicLife,
)

LASTING = "events"
_RETENTION_SECONDS = 15.0
_DEDUP_SECONDS = 30 * 86_400
_TIMEOUT_SECONDS = 1.0
_SUBSCRIPTIONS_MAX = 4


class _Open(NamedTuple):
    topic: Topic
    subscription: Subscription


class Subscriber:
    """It repeats each call until it is decided. A short timeout makes it resume replays often."""

    def __init__(
        self, address: str, history: History, random: Random, tolerate: int, key: Path | None
    ) -> None:
        self._client = Client(address, _TIMEOUT_SECONDS, key_file=key)
        self._history = history
        self._random = random
        self._tolerate = tolerate
        self._numbers = itertools.count(1)
        self._open: list[_Open] = []
        self._closing = threading.Event()
        self.topics: list[str] = []
        self.queues: list[str] = []
        """Those to take from now. The drain finds the rest."""

    def prepare(self, shared_queue: str) -> None:
        """There the topic's messages meet enqueues, and stay until the end."""
        self._create_topic(LASTING, _RETENTION_SECONDS)
        self._begin(self._client.topic(LASTING), Subscription(shared_queue), "r")
        self._open.clear()

    def run(self, stopping: threading.Event) -> None:
        while not stopping.wait(self._random.uniform(0, 1)):
            if len(self.topics) == 1:
                retention = self._random.choice([0, NEVER])
                self._create_topic(f"brief-{next(self._numbers)}", retention)
            elif self._random.random() < 0.08:
                self._delete_topic(self.topics[-1])
            elif len(self._open) < self._random.randint(2, _SUBSCRIPTIONS_MAX):
                self._subscribe()
            else:
                fate = self._random.choice([self._change, self._unsubscribe, self._delete_queue])
                fate(self._random.choice(self._open))

    def give_up(self) -> None:
        self._closing.set()

    def close(self) -> None:
        self._client.close()

    def _create_topic(self, name: str, retention: float) -> None:
        settings = {
            "tolerate": self._tolerate,
            "retention": min(retention, _DEDUP_SECONDS) or None,
            "dedup_window": _DEDUP_SECONDS,
        }
        self._insist(lambda: self._client.create_topic(name, **settings))
        self._history.topics[destination_of(name)] = TopicLife(retention)
        self.topics = [*self.topics, name]

    def _delete_topic(self, name: str) -> None:
        self._insist(self._client.topic(name).delete, self._life_of(name).deleted, TopicNotFound)
        self._open = [each for each in self._open if each.topic.name != name]
        self.topics = [each for each in self.topics if each != name]

    def _subscribe(self) -> None:
        random = self._random
        subscription = Subscription(self._create_queue())
        if random.random() < 0.5:
            subscription.fallback = self._create_queue()
        if random.random() < 0.7:
            subscription.since = random.choice([0, round(time.time() - random.uniform(0, 5), 3)])
        topic = self._client.topic(random.choice(self.topics))
        self._begin(topic, subscription, draw_filter(random))

    def _create_queue(self) -> str:
        name = f"s{next(self._numbers)}"
        settings = {"tolerate": self._tolerate + (self._random.random() < 0.15), **PLAIN_SETTINGS}
        self._insist(lambda: self._client.create_queue(name, **settings))
        self.queues = [*self.queues[-2 * _SUBSCRIPTIONS_MAX :], name]
        return name

    def _begin(self, topic: Topic, subscription: Subscription, colours: str | None) -> None:
        self._life_of(topic.name).subscriptions.append(subscription)
        self._open.append(_Open(topic, subscription))
        self._set_filter(topic, subscription, colours)
        subscription.live_at = time.monotonic()

    def _change(self, chosen: _Open) -> None:
        self._set_filter(*chosen, draw_filter(self._random))

    def _set_filter(self, topic: Topic, subscription: Subscription, colours: str | None) -> None:
        subscription.filters.append((period := Period(), colours))
        arguments = subscription.queue, policy_for(colours), "headers", subscription.since
        fallback = subscription.fallback or None
        self._insist(lambda: topic.subscribe(*arguments, fallback=fallback), period)

    def _unsubscribe(self, chosen: _Open) -> None:
        topic, subscription = chosen
        self._insist(lambda: topic.unsubscribe(subscription.queue), subscription.ended)
        self._open.remove(chosen)

    def _delete_queue(self, chosen: _Open) -> None:
        """The second time, it ends the subscription that has outlived its queue."""
        name, period = chosen.subscription.queue, chosen.subscription.queue_deleted
        if period.start < NEVER:
            self._unsubscribe(chosen)
            return
        self._insist(self._client.queue(name).delete, period, QueueNotFound)
        self._history.orders.append(
            Order("delete", period.start, [], period.end, Outcome.DONE, name)
        )
        self.queues = [each for each in self.queues if each != name]

    def _life_of(self, topic: str) -> TopicLife:
        return self._history.topics[destination_of(topic)]

    def _insist(
        self, call: Callable[[], object], period: Period | None = None, *as_done: type[Exception]
    ) -> None:
        """`as_done` are the errors that a repeat of a call that took effect may meet."""
        period = period or Period()
        period.start = time.monotonic()
        while period.end == NEVER:
            try:
                with suppress(*as_done):
                    call()
                period.end = time.monotonic()
            except (Unreachable, NotEnoughNodes, OutcomeUnknown):
                if self._closing.wait(0.05):
                    raise
