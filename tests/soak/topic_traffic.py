"""Traffic through topics: one that lasts and retains, and others that come and go."""

import itertools
import time
import uuid
from collections.abc import Iterator
from random import Random

from blizzard import Client, Item, Queue, QueueFull, Topic, TopicNotFound
from blizzard.wire.limits import INLINE_BYTES_MAX
from tests.soak.traffic import BRIEF, refused

_RETENTION_SECONDS = 5
_TAKEN_MAX = 1000


def through_topics(address: str, random: Random) -> Iterator[None]:
    with Client(address) as client:
        events = client.create_topic("events", retention=_RETENTION_SECONDS, dedup_window=2)
        echoes = client.create_topic("echoes")
        every, some, spare = (client.create_queue(f"to-{n}", **BRIEF) for n in range(3))
        events.subscribe(every)
        for number in itertools.count():
            if number % 10 == 0:
                events.subscribe(some, {"shard": [str(random.randrange(3)), uuid.uuid4().hex]})
            events.publish_many(_event(random) for _ in range(5))
            events.publish(random.randbytes(random.choice([20, INLINE_BYTES_MAX + 1000])))
            # Nobody subscribes to that one, so it must keep nothing.
            every.ack_many(every.dequeue_many(_TAKEN_MAX), then=[(echoes, _event(random))])
            for queue in (some, spare):
                queue.ack_many(queue.dequeue_many(_TAKEN_MAX))
            if number % 20 == 5:
                _replay_once(client, events, spare, random)
            elif number % 20 == 15:
                _use_a_topic_once(client, spare, random)
            yield


def _event(random: Random) -> Item:
    return Item(
        random.randbytes(random.choice([20, 300])),
        key=random.choice([None, uuid.uuid4().hex]),
        ttl=random.choice([None, None, 3]),
        dedup_id=random.choice([None, uuid.uuid4().hex]),
        headers={"shard": str(random.randrange(3))},
    )


def _replay_once(client: Client, events: Topic, spare: Queue, random: Random) -> None:
    queue = client.create_queue(f"late-{uuid.uuid4().hex}", **BRIEF)
    where = random.choice([None, {"shard": ["0"]}])
    events.subscribe(queue, where, since=time.time() - 1, fallback=random.choice([None, spare]))
    queue.ack_many(queue.dequeue_many(5))
    queue.delete()
    events.publish(_event(random))
    events.unsubscribe(queue)


def _use_a_topic_once(client: Client, spare: Queue, random: Random) -> None:
    topic = client.create_topic(f"brief-{uuid.uuid4().hex}", retention=3600)
    topic.subscribe(spare)
    topic.publish_many(_event(random) for _ in range(3))
    topic.subscribe(client.create_queue("no-room", max_bytes=1000, **BRIEF))
    with refused(QueueFull):
        topic.publish(bytes(2000))
    topic.delete()
    with refused(TopicNotFound):
        topic.publish(b"too late")
