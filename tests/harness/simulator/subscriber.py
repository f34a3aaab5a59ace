"""A client that makes topics, subscribes queues, drives replays, and undoes all that."""

from collections.abc import Generator
from functools import partial
from types import SimpleNamespace
from typing import Any

from blizzard.actors.client.api.operations import Operations
from blizzard.actors.client.api.replay import replay_steps
from blizzard.actors.client.core.calls import Call, Write
from blizzard.wire import commands
from blizzard.wire.errors import (
    BlizzardError,
    NotSubscribed,
    QueueConflict,
    QueueNotFound,
    TopicNotFound,
)
from blizzard.wire.settings import Settings
from blizzard.wire.topics import as_policy, destination_of
from blizzard.wire.versions import TOPICS
from tests.harness.colours import draw_filter, policy_for
from tests.harness.history.calls import NEVER, Order, Outcome, Period, Subscription, TopicLife
from tests.harness.simulator.client import SimClient
from tests.harness.simulator.cluster import WALL_AT_START
from tests.harness.simulator.plan import SHARED_QUEUE, YEAR_SECONDS, TopicPlan
from tests.harness.simulator.workload import PATIENT_SECONDS, Workload

_RETRY_SECONDS = 0.2
_FINAL = QueueConflict, QueueNotFound, TopicNotFound, NotSubscribed

Story = Generator[Call | float, None, Any]
"""Yields each call to make, or seconds to wait."""


class Subscriber:
    """Its stories overlap, but each makes one call at a time and repeats it until it is decided.

    Each subscription has a queue of its own, so no queue may get a message twice.
    """

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._history = workload.history
        self._world = workload.cluster.world
        self._random = workload.cluster.world.random
        self._plan = workload.cluster.plan
        self._client = SimClient(workload.cluster, workload.history, "subscriber", PATIENT_SECONDS)
        # The calls are the client's own, and `_go_on` submits them.
        self._operations = Operations(SimpleNamespace(submit=lambda call: call, close=bool))
        self._stories = self._queues_made = 0

    def start(self) -> None:
        for topic in self._plan.topics:
            self._begin(self._keep_topic(topic))

    def is_idle(self) -> bool:
        return not self._stories

    def end_topics(self) -> None:
        """Reads what was missed, and has the topics let go of what they retain."""
        for topic in self._plan.topics:
            if (life := self._history.topics.get(destination_of(topic.name))) is not None:
                self._begin(self._end_topic(topic.name, life))

    def _keep_topic(self, topic: TopicPlan) -> Story:
        # A client hears of the cluster's version only once it has made a call.
        creation = commands.CreateQueue(SHARED_QUEUE, self._plan.settings_of(SHARED_QUEUE))
        yield from self._insist(creation)
        while not self._client.supports(TOPICS):
            if self._workload.stopping:
                return
            yield _RETRY_SECONDS
        retention = min(topic.retention, YEAR_SECONDS) or None
        settings = {
            "tolerate": topic.tolerate,
            "retention": retention,
            "dedup_window": YEAR_SECONDS,
        }
        yield from self._insist(commands.CreateTopic(topic.name, settings))
        life = self._history.topics[destination_of(topic.name)] = TopicLife(topic.retention)
        self._workload.topics.append(topic)
        if topic.feeds_shared_queue:
            self._begin(self._feed_shared_queue(topic, life))
        for number in range(topic.subscriptions):
            self._begin(self._keep_subscription(topic, life, self._some_time() if number else 0.0))
        if topic.is_doomed:
            yield max(self._some_time(), self._some_time())
            yield from self._insist(commands.DeleteTopic(topic.name), life.deleted)
            self._world.counts["topics deleted"] += 1
            yield self._world.spread(0.2, 1.0)
            self._workload.topics.remove(topic)

    def _feed_shared_queue(self, topic: TopicPlan, life: TopicLife) -> Story:
        """There the topic's messages meet enqueues, and all that the administrator does."""
        life.subscriptions.append(subscription := Subscription(SHARED_QUEUE))
        yield from self._subscribe(topic, subscription)
        subscription.live_at = self._world.now

    def _keep_subscription(self, topic: TopicPlan, life: TopicLife, delay: float) -> Story:
        yield delay
        random, fates = self._random, [None, self._unsubscribe, self._change_filter]
        if self._history.calm_from == NEVER:
            # It takes leases with it, which no calm history allows.
            fates.append(self._delete_queue)
        fate = random.choice(fates)
        subscription = Subscription((yield from self._create_queue()))
        if fate == self._delete_queue and self._world.chance(0.5):
            subscription.fallback = yield from self._create_queue()
        if delay and self._world.chance(0.9 if topic.retention else 0.2):
            recently = WALL_AT_START + self._world.now * random.random()
            subscription.since = random.choice([0.0, 0.0, round(recently, 3)])
        life.subscriptions.append(subscription)
        if not (yield from self._subscribe(topic, subscription)):
            return
        if fate is not None:
            self._begin(self._later(partial(fate, topic, subscription)))
        if subscription.since is None or (yield from self._replay(topic.name, subscription.queue)):
            subscription.live_at = self._world.now

    def _create_queue(self) -> Story:
        self._queues_made += 1
        name, plan = f"s{self._queues_made}", self._plan
        tolerate = min(plan.nodes - 1, self._random.choice([0, 1, 1, 2]))
        settings = {**plan.own_settings_of(SHARED_QUEUE), "tolerate": tolerate}
        if plan.rich_settings:
            self._history.settings[name] = Settings().changed(settings)
        yield from self._insist(commands.CreateQueue(name, settings))
        self._workload.subscribed.append(name)
        return name

    def _subscribe(self, topic: TopicPlan, subscription: Subscription) -> Story:
        colours, period = draw_filter(self._random), Period()
        subscription.filters.append((period, colours))
        command = commands.Subscribe(
            topic.name,
            subscription.queue,
            as_policy(policy_for(colours), topic.scope),
            topic.scope,
            subscription.fallback,
            since=subscription.since,
            updates=True,
        )
        return (yield from self._insist(command, period))

    def _replay(self, topic: str, queue: str) -> Story:
        """Returns whether it ended with the subscription live."""
        while True:
            try:
                for step in replay_steps(self._operations, topic, queue):
                    yield step
                    is_filtered = getattr(getattr(step, "command", None), "count", 0)
                    self._world.counts["filtered steps of replays"] += bool(is_filtered)
                    if self._world.chance(0.1):
                        # As if the program died, and another took over.
                        break
                else:
                    return True
            except _FINAL:
                self._world.counts["replays cut short"] += 1
                return False
            except BlizzardError:
                pass
            yield self._world.spread(0.01, 0.5)

    def _later(self, fate: partial[Story]) -> Story:
        """Often so soon that a replay is still under way."""
        yield self._world.spread(0.002, 0.3) if self._world.chance(0.4) else self._some_time()
        yield from fate()

    def _change_filter(self, topic: TopicPlan, subscription: Subscription) -> Story:
        self._world.counts["filters changed"] += yield from self._subscribe(topic, subscription)

    def _unsubscribe(self, topic: TopicPlan, subscription: Subscription) -> Story:
        command = commands.Unsubscribe(topic.name, subscription.queue)
        self._world.counts["unsubscribed"] += yield from self._insist(command, subscription.ended)

    def _delete_queue(self, _topic: TopicPlan, subscription: Subscription) -> Story:
        order = Order("delete", self._world.now, [], queue=subscription.queue)
        self._history.orders.append(order)
        period = subscription.queue_deleted
        yield from self._insist(commands.DeleteQueue(subscription.queue), period)
        # If it is not found, an earlier try has deleted it.
        order.outcome, order.end = Outcome.DONE, (now := self._world.now)
        period.end = now
        self._workload.subscribed.remove(subscription.queue)
        self._world.counts["subscribed queues deleted"] += 1

    def _end_topic(self, topic: str, life: TopicLife) -> Story:
        for subscription in life.subscriptions:
            yield (asked := self._operations.subscription(topic, subscription.queue))
            if not isinstance(asked.exception(), TopicNotFound | NotSubscribed):
                subscription.missed = asked.result()["missed"]
                self._world.counts["deliveries missed"] += subscription.missed
        endings = commands.DeleteTopic(topic), commands.ConfigureTopic(topic, {"retention": None})
        yield from self._insist(self._random.choice(endings))

    def _some_time(self) -> float:
        """Until a moment in what is left of the faults."""
        return self._random.uniform(0.001, max(0.01, self._plan.seconds - self._world.now))

    def _insist(self, command: commands.Command, period: Period | None = None) -> Story:
        """Returns whether it is known to have been done."""
        period = period or Period()
        period.start = self._world.now
        while True:
            self._world.note("subscriber", f"ORDERS {command}")
            yield (call := Write(command=command))
            self._world.note("subscriber", f"ENDS {command}: {call.exception()!r}")
            if call.exception() is None:
                period.end = self._world.now
                return True
            if isinstance(call.exception(), _FINAL):
                return False
            yield _RETRY_SECONDS

    def _begin(self, story: Story) -> None:
        self._stories += 1
        self._go_on(story)

    def _go_on(self, story: Story) -> None:
        step = next(story, None)
        if step is None:
            self._stories -= 1
        elif isinstance(step, Call):
            self._client.call(step, lambda _result, _error: self._go_on(story))
        else:
            self._world.after(step, self._go_on, story)
