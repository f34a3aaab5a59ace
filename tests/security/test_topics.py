"""Who may publish to a topic, subscribe to it, and read its batches."""

import json
from types import SimpleNamespace

import pytest

import blizzard
from blizzard.actors.runtime.security.keyring import Keyring
from blizzard.wire import messages
from blizzard.wire.permits import Role
from tests.harness.processes import drain, large

from .rig import block_for, is_refusal


@pytest.fixture(scope="module")
def world(shared_rig):
    """The topics `news` and `secret`, and keys that publish, subscribe, or only have a queue."""
    rig = shared_rig
    own, fed, foreign = rig.new_queue(), rig.new_queue(), rig.new_queue()
    news, secret = (rig.admin.create_topic(name, retention=600) for name in ("news", "secret"))
    news.subscribe(foreign)
    secret.subscribe(foreign)
    keys = {
        "publisher": rig.new_key(publish=["news"]),
        "subscriber": rig.new_key(own, subscribe=["news"]),
        "worker": rig.new_key(fed),
    }
    clients = {name: rig.client(key) for name, key in keys.items()}
    yield SimpleNamespace(keys=keys, own=own.name, fed=fed.name, foreign=foreign, **clients)
    for client in clients.values():
        client.close()


def batch_published_to(rig, world, topic):
    world.foreign.purge()
    rig.admin.topic(topic).publish_many([large(b"one"), large(b"two"), large(b"three")])
    return world.foreign.peek()[0]._delivery.span


def test_a_publisher_and_a_subscriber_have_what_they_need(world):
    sent = [b'{"a": 1}', large(b'{"a": 1}'), b'{"a": 2}']
    for body in sent:
        world.publisher.create_topic("news").publish(body)
    topic = world.subscriber.topic("news")
    topic.subscribe(world.own, {"a": [1]}, "body", since=0)
    assert drain(world.subscriber.queue(world.own)) == sent[:2]
    assert [each["queue"] for each in topic.subscriptions()] == [world.own]
    assert world.publisher.topic("news").subscriptions() == []
    assert world.publisher.topics() == world.subscriber.topics() == ["news"]
    assert topic.unsubscribe(world.own) and world.worker.topics() == []


REFUSED = {
    "publish elsewhere": lambda w: w.publisher.topic("secret").publish(b""),
    "publish much elsewhere": lambda w: w.publisher.topic("secret").publish(large(b"")),
    "a subscriber publishes": lambda w: w.subscriber.topic("news").publish(b""),
    "a queue of the same name": lambda w: w.publisher.queue("news").enqueue(b""),
    "a topic of the same name": lambda w: w.worker.create_topic(w.fed),
    "subscribe elsewhere": lambda w: w.subscriber.topic("secret").subscribe(w.own),
    "subscribe another's queue": lambda w: w.subscriber.topic("news").subscribe(w.fed),
    "fall back on it": lambda w: w.subscriber.topic("news").subscribe(w.own, fallback=w.fed),
    "unsubscribe it": lambda w: w.subscriber.topic("news").unsubscribe(w.foreign),
    "a worker subscribes": lambda w: w.worker.topic("news").subscribe(w.fed),
    "stats": lambda w: w.subscriber.topic("secret").stats(),
    "subscriptions": lambda w: w.subscriber.topic("secret").subscriptions(),
    "configure": lambda w: w.publisher.topic("news").configure(retention=1),
    "delete": lambda w: w.publisher.topic("news").delete(),
}


@pytest.mark.parametrize("call", REFUSED)
def test_a_call_beyond_the_key_is_refused(world, call):
    with pytest.raises(blizzard.NotAllowed):
        REFUSED[call](world)


def test_a_queues_key_reads_what_was_delivered_even_once_the_topic_is_gone(rig, world):
    topic, queue = rig.admin.create_topic("passing"), world.worker.queue(world.fed)
    topic.subscribe(world.fed)
    sent = [b"small", large(b"large"), large(b"dead")]
    for body in sent:
        topic.publish(body)
    topic.delete()
    *done, dead = queue.dequeue_many(3)
    queue.ack_many(done)
    dead.reject("no")
    assert [each.body for each in done] + drain(world.worker.queue(f"{world.fed}.dead")) == sent


@pytest.mark.parametrize(
    ("key", "topic"), [("publisher", "news"), ("worker", "news"), ("subscriber", "secret")]
)
def test_no_server_shows_a_batch_of_a_topic_that_does_not_feed_the_key(rig, world, key, topic):
    span = batch_published_to(rig, world, topic)
    node = rig.dial(rig.nodes()[span.nodes[0]], world.keys[key])
    assert type(node.ask(messages.Fetch(span.batch, span.nodes[0]))) is messages.Denied
    parts = node.ask(messages.FetchParts(1, span.nodes[0], ((span.batch, 0, 1),)))
    assert parts == messages.FetchedParts(1, (), ())
    master = rig.dial(rig.address, world.keys[key])
    assert is_refusal(master.ask(messages.Locate(1, span.batch)))
    assert is_refusal(master.ask(messages.ReadReplay(2, topic, world.foreign.name)))


def test_a_node_stores_a_topics_batch_only_for_its_publisher(rig, world):
    key = world.keys["subscriber"]
    reserved = rig.reserve(key, world.own)
    nodes = reserved.placements[0]
    store = messages.Store(reserved.first, nodes, reserved.stamp, reserved.voucher)
    node = rig.dial(reserved.addresses[nodes[0]], key)
    assert type(node.ask(store, block_for(reserved.first, "topic:news"))) is messages.Denied


def test_a_list_keeps_the_first_format_until_it_names_a_topic(tmp_path):
    keyring = Keyring(tmp_path / "keys")
    keyring.create()
    keyring.add("plain", Role.CLIENT, ["q"])
    text = keyring.allow_list.read_text()
    assert json.loads(text)["format"] == 1 and "publish" not in text
    with pytest.raises(blizzard.InvalidArgument, match="has every topic"):
        keyring.add("boss", Role.ADMIN, publish=["t"])
    keyring.add("shop", Role.CLIENT, publish=["t"])
    assert json.loads(keyring.allow_list.read_text())["format"] == 2
    assert keyring.listed()[-1].publish == ("t",)
