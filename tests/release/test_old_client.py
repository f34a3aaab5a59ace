"""The released client against today's servers."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import blizzard
from blizzard import Item

from .released import needs_release, released

pytestmark = needs_release

PROGRAM = Path(__file__).with_name("client_program.py")


@pytest.fixture(scope="module", params=["without keys", "with keys"])
def servers(request, tmp_path_factory):
    """The address, and an administrator's key file if one is needed."""
    if request.param == "with keys":
        address, keys = request.getfixturevalue("cluster_with_keys")
        yield address, keys / "admin.key"
    else:
        with blizzard.LocalCluster(tmp_path_factory.mktemp("cluster"), nodes=2) as cluster:
            yield cluster.address, ""


def test_every_call_works(servers):
    released().python(PROGRAM, "calls", *servers)


def test_messages_and_receipts_cross_both_ways(servers):
    address, key_file = servers
    sent = [
        (b"plain", None, {}),
        (b"", "k", {"text": "caf\xe9", "bytes": b"\0\xff"}),
        (bytes(range(256)) * 4096, None, {}),
    ]
    with blizzard.Client(address, key_file=key_file) as client:
        there, back = client.create_queue("there"), client.create_queue("back")
        ids = there.enqueue_many(Item(body, key, headers=headers) for body, key, headers in sent)
        ours = there.dequeue(lease=600).receipt

        theirs = released().python(PROGRAM, "relay", *servers, ours).strip()

        assert client.track(ids[0]).state == "done"
        returned = [client.message(theirs), back.dequeue(), back.dequeue()]
        assert [(each.body, each.key, each.headers) for each in returned] == [
            (body, key, headers | {"from": id})
            for (body, key, headers), id in zip(sent, ids, strict=True)
        ]
        back.ack_many(returned)


def test_batches_that_the_master_gathered_are_read_from_the_nodes(servers):
    address, key_file = servers

    def produce(writer):
        with blizzard.Client(address, key_file=key_file) as own:
            queue = own.queue("gathered")
            for number in range(30):
                label = f"{writer} {number}"
                queue.enqueue(label, headers={"label": label} if number % 2 else None)

    with blizzard.Client(address, key_file=key_file) as client, ThreadPoolExecutor(6) as pool:
        queue = client.create_queue("gathered")
        list(pool.map(produce, range(6)))
        waiting = queue.peek(1000)
        assert len({each._delivery.span.batch for each in waiting}) < len(waiting) == 180
        read = released().python(PROGRAM, "drain", *servers, "gathered")
        assert read.splitlines() == [f"{each.id} {each.body} {each.headers}" for each in waiting]
        assert queue.stats()["done"] == len(waiting)


def test_a_batch_with_a_table_of_pieces_is_read(servers):
    address, key_file = servers
    with blizzard.Client(address, key_file=key_file) as client:
        queue = client.create_queue("pieces")
        queue.enqueue_many(Item(f"{n:1000}", headers={"n": str(n)}) for n in range(100))
        waiting = queue.peek(100)
        assert len({each._delivery.span.batch for each in waiting}) == 1
        read = released().python(PROGRAM, "drain", *servers, "pieces")
        assert read.splitlines() == [f"{each.id} {each.body} {each.headers}" for each in waiting]


def test_a_key_has_the_same_limits(cluster_with_keys):
    released().python(PROGRAM, "limits", *cluster_with_keys)


def test_ranked_messages_are_read_in_their_order_under_a_limit(servers):
    address, key_file = servers
    with blizzard.Client(address, key_file=key_file) as client:
        queue = client.create_queue("ranked", concurrency=2)
        ids = queue.enqueue_many(Item(b"", priority=n, tenant="acme") for n in range(5))
        read = released().python(PROGRAM, "drain", *servers, "ranked")
        assert [line.split()[0] for line in read.splitlines()] == ids[::-1]


def test_what_came_through_a_topic_is_read(servers):
    address, key_file = servers
    with blizzard.Client(address, key_file=key_file) as client:
        queue, topic = client.create_queue("subscribed"), client.create_topic("topic")
        topic.subscribe(queue, {"odd": ["1"]})
        topic.publish(b"small", headers={"odd": "1"})
        topic.publish_many(Item(f"{n:1000}", headers={"odd": str(n % 2)}) for n in range(100))
        waiting = queue.peek(100)
        read = released().python(PROGRAM, "drain", *servers, "subscribed")
        assert read.splitlines() == [f"{each.id} {each.body} {each.headers}" for each in waiting]
        assert len(waiting) == 51
