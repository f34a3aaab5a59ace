"""Topics through real processes: fan-out, filters, replay, and what goes wrong."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import blizzard
from blizzard import Item
from blizzard.actors.client.api.handles import operations_of
from blizzard.wire import commands
from tests.harness.processes import drain, large, wait_until

EVEN = {"even": [True]}


@pytest.fixture
def topic(shared_client, queue_name):
    topic = shared_client.create_topic(queue_name)
    yield topic
    shared_client.create_topic(queue_name).delete()


@pytest.fixture
def make(shared_client, queue_name):
    return lambda suffix, **settings: shared_client.create_queue(queue_name + suffix, **settings)


def numbered(start, end):
    return [json.dumps({"n": n, "even": n % 2 == 0}).encode() for n in range(start, end)]


@pytest.mark.parametrize("shape", [bytes, large], ids=["inline", "stored"])
def test_each_queue_gets_its_own_message_with_every_option(shared_client, topic, make, shape):
    one, two = make("1"), make("2")
    topic.subscribe(one)
    topic.subscribe(two.name)
    options = {"key": "k", "headers": {"h": "v"}, "priority": 3, "tenant": "t", "dedup_id": "d"}
    published = topic.publish(shape(b"order"), ttl=600, **options)
    assert topic.publish(shape(b"again"), **options) == published
    topic.publish(shape(b"later"), delay=600)
    [peeked, _], first, second = one.peek(), one.dequeue(), two.dequeue()
    for each in (peeked, first, second):
        assert (each.body, each.topic, each.published_id) == (
            shape(b"order"),
            topic.name,
            published,
        )
        assert (each.key, each.headers, each.priority, each.tenant) == ("k", {"h": "v"}, 3, "t")
    assert len({published, first.id, second.id}) == 3
    assert shared_client.track(first.id).expires_at is not None
    first.ack()
    second.reject("no")
    assert [shared_client.track(each.id).state for each in (first, second)] == ["done", "dead"]
    assert two.redrive() == 1 and two.dequeue().published_id == published
    assert (one.dequeue(), one.stats()["delayed"]) == (None, 1)
    with pytest.raises(blizzard.MessageNotFound, match="that a topic gave"):
        shared_client.cancel(published)


def test_a_message_that_came_through_no_topic_says_so(queue):
    queue.enqueue(b"")
    message = queue.dequeue()
    assert (message.topic, message.published_id) == (None, None)


def test_filters_on_headers_and_bodies_split_a_stream(topic, make):
    everything, even, german = make("all"), make("even"), make("de")
    topic.subscribe(everything)
    topic.subscribe(even, EVEN, "body")
    topic.subscribe(german, {"region": ["de"]})
    bodies = numbered(0, 3000)
    ids = topic.publish_many(
        Item(body, key=str(n), headers={"region": "de" if n % 3 else "fr"})
        for n, body in enumerate(bodies)
    )
    assert [each.published_id for each in even.peek(100)] == ids[:200:2]
    assert (len(set(ids)), drain(everything), drain(even)) == (3000, bodies, bodies[::2])
    assert drain(german) == [body for n, body in enumerate(bodies) if n % 3]


def test_a_publisher_follows_what_another_client_subscribes(shared_cluster, topic, make):
    queue, bodies = make(""), numbered(0, 8)
    topic.publish(b"heard by nobody")
    with blizzard.Client(shared_cluster.address) as other:
        for where, some in [
            (EVEN, bodies[:2]),
            ({"even": [False]}, bodies[2:4]),
            (None, bodies[4:]),
        ]:
            other.topic(topic.name).subscribe(queue.name, where, "body")
            for body in some:
                topic.publish(body)
        assert other.topic(topic.name).unsubscribe(queue) and not topic.unsubscribe(queue)
    topic.publish(b"heard by nobody")
    assert drain(queue) == [bodies[0], *bodies[3:]]
    assert (topic.stats()["published"], topic.stats()["retained"]) == (10, 0)


@pytest.mark.parametrize("shape", [bytes, large], ids=["inline", "stored"])
def test_a_full_queue_refuses_the_publish_and_its_ack_for_all(topic, make, shape):
    source, roomy, full = make("source"), make("roomy"), make("full", max_bytes=2)
    topic.subscribe(roomy)
    topic.subscribe(full, {"to": ["full"]})
    source.enqueue(b"")
    held = source.dequeue()
    with pytest.raises(blizzard.QueueFull, match=full.name):
        held.ack(then=[(topic, Item(shape(b"refused"), headers={"to": "full"}))])
    held.ack(then=[(source, b"queued"), (topic, shape(b"published"))])
    assert (drain(source), drain(roomy), drain(full)) == ([b"queued"], [shape(b"published")], [])


def test_a_stream_that_was_cut_up_reports_exactly_the_prefix_that_it_committed(topic, make):
    queues = [make(str(n), max_bytes=None if n else 2500) for n in range(8)]
    for queue in queues:
        topic.subscribe(queue)
    with pytest.raises(blizzard.QueueFull) as caught:
        topic.publish_many([Item(b"%10d" % n, key=str(n)) for n in range(500)])
    assert 0 < len(caught.value.ids) <= 250
    assert [each.published_id for each in queues[5].peek(500)] == caught.value.ids


def test_a_deleted_queue_is_no_silent_loss(shared_client, topic, make):
    plain, covered, spare = make("a"), make("b"), make("spare")
    topic.subscribe(plain)
    topic.subscribe(covered, fallback=spare)
    plain.delete()
    covered.delete()
    topic.publish(b"meanwhile")
    listed = [(each["queue_deleted"], each["missed"]) for each in topic.subscriptions()]
    assert listed == [(True, 1), (True, 0)]
    status = shared_client.status()
    assert topic.stats() in status["topics"] and topic.stats()["missed"] == 1
    assert sum(topic.name in each for each in status["warnings"]) == 2
    make("a"), make("b")
    topic.publish(b"after")
    assert [drain(each) for each in (plain, covered, spare)] == [[b"after"]] * 2 + [[b"meanwhile"]]
    assert not any(topic.name in each for each in shared_client.status()["warnings"])


@pytest.mark.parametrize("where", [None, EVEN])
def test_a_replay_joins_a_busy_stream_exactly(shared_cluster, topic, make, where):
    topic.configure(retention=3600)
    topic.publish(b'{"even": true, "too": "early"}')
    since = topic.stats()["oldest_at"] + 0.01
    wait_until(lambda: time.time() > since + 0.5)
    sent, stop, queue = numbered(0, 5000), threading.Event(), make("")
    topic.publish_many(sent)

    def publish():
        with blizzard.Client(shared_cluster.address) as other:
            while not stop.is_set():
                sent.extend(some := numbered(len(sent), len(sent) + 5))
                other.topic(topic.name).publish_many(some)

    with ThreadPoolExecutor(1) as pool:
        publishing = pool.submit(publish)
        try:
            wait_until(lambda: len(sent) > 5020)
            topic.subscribe(queue, where, "body", since)
            topic.subscribe(queue, where, "body", 0)
            assert topic.subscriptions()[0]["state"] == "live"
            joined_at = len(sent)
            wait_until(lambda: len(sent) > joined_at + 20)
        finally:
            stop.set()
        publishing.result()
    assert drain(queue) == (sent[::2] if where else sent)


def test_topics_are_made_listed_changed_and_deleted_like_queues(shared_client, queue):
    names = [f"{queue.name}.{n:02}" for n in range(70)]
    topic, *others = [shared_client.create_topic(name, retention=60) for name in names]
    assert shared_client.topics(queue.name) == names
    assert set(names) <= {each["name"] for each in shared_client.status()["topics"]}
    assert shared_client.queues(queue.name) == [queue.name]
    with pytest.raises(blizzard.QueueConflict, match="retention=60"):
        shared_client.create_topic(topic.name, retention=5)
    assert (
        shared_client.create_topic(topic.name, if_exists="update", tolerate=2).stats()["tolerate"]
        == 2
    )
    topic.subscribe(queue)
    topic.publish(b"stays")
    for each in (topic, *others):
        each.delete()
    for call in (topic.stats, topic.subscriptions, topic.delete, lambda: topic.subscribe(queue)):
        with pytest.raises(blizzard.TopicNotFound):
            call()
    for body in (b"", large(b"")):
        with pytest.raises(blizzard.TopicNotFound):
            topic.publish(body)
    assert drain(queue) == [b"stays"]


BAD = {
    "not a topic name": lambda client, *_: client.topic("topic:a"),
    "not a topic setting": lambda _, topic, __: topic.configure(window=1),
    "retention is": lambda _, topic, __: topic.configure(retention=0),
    "no queue named": lambda _, topic, __: topic.subscribe("nowhere"),
    "is a dead queue": lambda _, topic, queue: topic.subscribe(queue.name + ".dead"),
    "not a queue name": lambda _, topic, __: topic.subscribe(topic),
    "is an object": lambda _, topic, queue: topic.subscribe(queue, '{"a": [1]}'),
    "scope": lambda _, topic, queue: topic.subscribe(queue, scope="MessageBody"),
    "since the epoch": lambda _, topic, queue: topic.subscribe(queue, since=1000 * time.time()),
    "use publish": lambda _, topic, __: topic.publish_many("text"),
}


@pytest.mark.parametrize("reason", BAD)
def test_bad_arguments_are_refused_with_their_reason(shared_client, topic, queue, reason):
    with pytest.raises(blizzard.NotDone, match=reason):
        BAD[reason](shared_client, topic, queue)
    assert topic.subscriptions() == []


def test_asyncio_keeps_one_order_for_publishes_and_enqueues(shared_cluster, queue):
    async def bodies():
        yield b'{"even": true}'

    async def run():
        async with blizzard.AsyncClient(shared_cluster.address) as client:
            topic = await client.create_topic(queue.name, retention=60)
            await topic.publish_many(bodies())
            await topic.subscribe(queue.name, EVEN, "body", since=0)
            sends = [topic.publish, client.queue(queue.name).enqueue]
            await asyncio.gather(*(sends[n % 3 == 0](body) for n, body in enumerate(sent)))
            assert await client.topics(queue.name) == [queue.name]
            assert (await topic.subscriptions())[0]["where"] == EVEN
            await topic.configure(retention=None)
            assert await topic.unsubscribe(queue.name)
            assert (await topic.stats())["published"] == 201
            await topic.delete()

    sent = numbered(0, 300)
    asyncio.run(run())
    assert drain(queue)[1:] == [body for n, body in enumerate(sent) if n % 2 == 0 or n % 3 == 0]


def test_an_unfinished_replay_outlasts_the_master_and_the_space_returns(cluster, client):
    topic, queue = client.create_topic("t", retention=3600), client.create_queue("q")
    topic.publish_many(numbered(0, 2000))
    operations = operations_of(client)
    begin = commands.Subscribe("t", "q", json.dumps(EVEN), "body", since=0.0)
    operations.result(operations.command(begin))
    topic.publish_many(numbered(2000, 2010))
    topic.configure(retention=None)
    cluster._processes.kill("master")
    cluster._processes.start("master")
    assert (topic.subscriptions()[0]["state"], queue.dequeue()) == ("replaying", None)
    topic.subscribe(queue, EVEN, "body")
    assert drain(queue) == numbered(0, 2010)[::2]
    wait_until(lambda: all(node["bytes"] == 0 for node in client.status()["nodes"]))
