"""Topics and their subscriptions. A topic is a backlog that nobody leases from."""

from bisect import bisect_left
from collections.abc import Container, Iterable

from msgspec import Struct, field
from msgspec.structs import replace

from blizzard.actors.master.state.queues.backlog import Backlog, QueueRow
from blizzard.actors.master.state.queues.queue_index import QueueIndex
from blizzard.actors.master.state.queues.runs import Run
from blizzard.actors.runtime.storage.pages import PagedMap, PagePool
from blizzard.wire.errors import NotSubscribed, TopicNotFound
from blizzard.wire.settings import Settings
from blizzard.wire.topics import TOPIC_PREFIX, destination_of
from blizzard.wire.values import NUMBER_MAX, Value


class Replay(Value, frozen=True):
    """The retained messages from `position` up to `end` have yet to be delivered."""

    position: int
    end: int
    parked: int
    """The id of the backlog where later matches wait, or 0 if the subscription is paused."""
    advanced_ms: int


class Subscription(Value, frozen=True):
    """It names its queue, and so outlives it."""

    id: int
    queue: str
    where: str = ""
    scope: str = "headers"
    fallback: str = ""
    mark: str = ""
    revision: int = 0
    """The log index at which its filter last changed, or its replay began."""
    replay: Replay | None = None
    is_paused: bool = False
    missed: int = 0


class TopicRow(Struct):
    """What a topic has besides its `QueueRow`."""

    tolerate: int
    """Its own. That of its `QueueRow` is the highest of this and its receivers'."""
    version: int
    """The log index at which its routes last changed."""
    missed: int = 0
    former: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Queues that were subscribed: each one's id, and the position before which it got messages."""
    salvaged_until: int = 0
    """`recover` found the messages before this position."""


class Unleased(Backlog):
    """Its runs only wait to be copied or moved, so it needs no lanes or alarms."""

    def append(self, run: Run, size: int) -> None:
        row = self.row
        self.runs.put(row.next_position, run)
        row.next_position += run.count
        row.unfinished += run.count
        row.delayed += run.count if run.due_ms else 0
        row.size += size


class Topic(Unleased):
    def __init__(self, pool: PagePool, queue_row: QueueRow, topic_row: TopicRow) -> None:
        super().__init__(pool, queue_row)
        self.topic_row = topic_row
        self.name = queue_row.name.removeprefix(TOPIC_PREFIX)
        self._saved = PagedMap(pool, f"subscriptions/{queue_row.id}", str, Subscription)
        self.subscriptions = dict(self._saved.items(""))
        """In order of name, so that a master that has restarted delivers in the same order."""
        self._page_pool = pool
        self._allow_pages()
        self.filtered = sum(bool(each.where) for each in self.subscriptions.values())
        self.replays = {
            name: each.replay for name, each in self.subscriptions.items() if each.replay
        }
        self._needed_from = self._first_needed()

    @property
    def settings(self) -> Settings:
        return replace(self.row.settings, tolerate=self.topic_row.tolerate)

    @property
    def receivers(self) -> list[str]:
        """The queues that may hold its messages, or get some."""
        subscriptions = self.subscriptions
        fallbacks = [each.fallback for each in subscriptions.values() if each.fallback]
        return [*subscriptions, *fallbacks, *self.topic_row.former]

    @property
    def retention(self) -> float | None:
        """None while a replay needs the oldest message."""
        if self.replays and self.first_position >= self._needed_from:
            return None
        return self.row.settings.retention or 0.0

    @property
    def first_position(self) -> int:
        first = self.runs.ceiling(0)
        return self.row.next_position if first is None else first[0]

    def has_outlived(self, run: Run, now_ms: int) -> bool:
        assert run.published is not None
        is_old = now_ms - run.enqueued_ms >= 1000 * (self.row.settings.retention or 0)
        return is_old and run.published.position < self._needed_from

    def position_at(self, time_ms: int) -> int:
        """Of the first retained message that was published then or later."""

        def time_from(position: int) -> int:
            found = self.runs.ceiling(position)
            return NUMBER_MAX if found is None else found[1].enqueued_ms

        end = self.row.next_position
        found = self.runs.ceiling(
            bisect_left(range(end), time_ms, self.first_position, key=time_from)
        )
        return end if found is None else found[0]

    def needs_filtering(self, subscription: Subscription) -> bool:
        """Whether its replay waits for a client to apply its filter."""
        replay = subscription.replay
        return bool(
            subscription.where and replay and any(self.overlapping(replay.position, replay.end))
        )

    def subscription_of(self, queue: str) -> Subscription:
        if queue not in self.subscriptions:
            raise NotSubscribed(f"{queue!r} is not subscribed to {self.name!r}; subscribe it first")
        return self.subscriptions[queue]

    def put(self, subscription: Subscription) -> None:
        name = subscription.queue
        before = self._saved.put(name, subscription)
        self.subscriptions[name] = subscription
        if before is None:
            self.subscriptions = dict(sorted(self.subscriptions.items()))
            self._allow_pages()
        self.filtered += bool(subscription.where) - bool(before and before.where)
        if subscription.replay != self.replays.get(name):
            self._note_replay(name, subscription.replay)

    def pop(self, name: str) -> Subscription:
        del self.subscriptions[name]
        subscription = self._saved.pop(name)
        self.filtered -= bool(subscription.where)
        if subscription.replay:
            self._note_replay(name, None)
        return subscription

    def _allow_pages(self) -> None:
        """Each publish touches every queue's last page, and its consumers the first."""
        self._page_pool.allow_open(2 * len(self.subscriptions))

    def _note_replay(self, name: str, replay: Replay | None) -> None:
        if replay is None:
            del self.replays[name]
        else:
            self.replays[name] = replay
        self._needed_from = self._first_needed()

    def _first_needed(self) -> int:
        """The start of the oldest run that a replay has yet to finish with."""
        positions = [each.position for each in self.replays.values() if each.position < each.end]
        if not positions:
            return NUMBER_MAX
        found = self.runs.floor(position := min(positions))
        return found[0] if found and found[0] + found[1].count > position else position


class Topics:
    """Finds topics by their name, and by the names of their queues."""

    def __init__(self, topics: Iterable[Topic], queues: Container[str]) -> None:
        self._queues = queues
        self.named: dict[str, Topic] = {}
        """By the name that their batches have."""
        self.index = QueueIndex(())
        self.feeding: dict[str, dict[Topic, None]] = {}
        """For each queue's name, the topics that it is a receiver of, deleted ones too."""
        self.subscribed: dict[str, dict[Topic, None]] = {}
        self.orphans: dict[str, None] = {}
        """The names that are subscribed, and that no queue has."""
        self.replaying: dict[Topic, None] = {}
        self._entered: dict[Topic, tuple[set[str], set[str]]] = {}
        for topic in sorted(topics, key=lambda each: each.row.name):
            if not topic.row.deleted:
                self.add(topic)
            self.on_changed(topic)

    def get(self, name: str) -> Topic:
        if (topic := self.named.get(destination_of(name))) is None:
            raise TopicNotFound(f"there is no topic named {name!r}; create it first")
        return topic

    def add(self, topic: Topic) -> None:
        self.named[topic.row.name] = topic
        self.index.add(topic.row)

    def remove(self, topic: Topic) -> None:
        del self.named[topic.row.name]
        self.index.remove(topic.row)

    def on_changed(self, topic: Topic) -> None:
        """After any change to its receivers, or the start or end of a replay."""
        before = self._entered.pop(topic, (set(), set()))
        after = set(topic.receivers), set(topic.subscriptions)
        if after[0]:
            self._entered[topic] = after
        for by_queue, old, new in zip((self.feeding, self.subscribed), before, after, strict=True):
            for name in new - old:
                by_queue.setdefault(name, {})[topic] = None
            for name in old - new:
                del by_queue[name][topic]
                if not by_queue[name]:
                    del by_queue[name]
        for name in sorted(before[1] ^ after[1]):
            self.on_queue_changed(name)
        if topic.replays:
            self.replaying[topic] = None
        else:
            self.replaying.pop(topic, None)

    def on_queue_changed(self, name: str) -> None:
        if name in self.subscribed and name not in self._queues:
            self.orphans[name] = None
        else:
            self.orphans.pop(name, None)
