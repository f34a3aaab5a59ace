"""The commands for topics, run in this process."""

import json
import time

import pytest

from blizzard import Client, LocalCluster
from blizzard.cli.topics import parse_time
from tests.cli.tables import table
from tests.harness.forking import run_forked
from tests.harness.processes import drain

MAY_DAY_NOON = 1714564800


@pytest.fixture
def topic(shared_client, queue_name):
    topic = shared_client.create_topic(f"for-{queue_name}", retention=600)
    yield topic
    # A subscription to a deleted queue would be a warning in other tests' status.
    if shared_client.topics(topic.name):
        topic.delete()


def test_a_topic_is_created_changed_listed_and_deleted(blizzard, attempt, queue, queue_name):
    name = f"for-{queue_name}"
    blizzard("topic", "create", name, "--retention", "2h", "--tolerate", "2")
    assert "`blizzard topic set`" in attempt("topic", "create", name, "--retention", "1h").code
    blizzard("topic", "create", name, "--retention", "1h", "--if-exists", "update")
    blizzard("topic", "subscribe", name, queue_name)
    assert blizzard("publish", name, input=b"a\nb\n") == "published 2 messages\n"
    [row] = table(blizzard("topic", "list", "--prefix", name))
    expected = {"TOLERATE": "2", "SUBSCRIPTIONS": "1", "RETAINED": "2", "RETENTION": "1:00:00"}
    assert expected.items() <= row.items()
    assert row in table(blizzard("status").split("\n\n")[-1])
    refusal = attempt("topic", "delete", name, input=b"n\n", terminal=True)
    assert "2 messages that it retains" in refusal.errors
    blizzard("topic", "set", name, "--retention", "none", "--dedup-window", "1m")
    assert table(blizzard("topic", "list", "--prefix", name))[0]["RETENTION"] == "-"
    assert blizzard("topic", "list", "--names", "--prefix", name) == f"{name}\n"
    blizzard("topic", "delete", name)
    assert "no topic named" in attempt("publish", name).code
    assert drain(queue) == [b"a", b"b"]


def test_a_replay_goes_through_the_filter_and_joins_what_is_published(blizzard, topic, queue):
    for region in ("de", "us"):
        blizzard("publish", topic.name, "--header", f"region={region}", input=region.encode())
    where = '{"region": ["de", "[/bold]"]}'
    blizzard("topic", "subscribe", topic.name, queue.name, "--where", where, "--since", "1h")
    blizzard("publish", topic.name, "--header", "region=de", "--key", "k", input=b"live")
    assert [(each.body, each.key) for each in queue.peek()] == [(b"de", None), (b"live", "k")]
    [row] = table(blizzard("topic", "subscriptions", topic.name))
    assert (row["STATE"], row["SCOPE"], row["WHERE"]) == ("live", "headers", where)


def test_a_filter_is_replaced_and_a_deleted_queue_shows(blizzard, attempt, topic, queue):
    pair = topic.name, queue.name
    blizzard("topic", "subscribe", *pair)
    options = "--where", '{"n": [1]}', "--scope", "body", "--fallback", "spare"
    blizzard("topic", "subscribe", *pair, *options)
    queue.delete()
    blizzard("publish", topic.name, input=b'{"n": 1}\n{"n": 2}\n')
    [row] = table(blizzard("topic", "subscriptions", topic.name))
    assert ("deleted" in row["STATE"], row["FALLBACK"], row["MISSED"]) == (True, "spare", "1")
    listed = json.loads(blizzard("topic", "subscriptions", topic.name, "--json"))
    assert listed == topic.subscriptions()
    blizzard("topic", "unsubscribe", *pair)
    assert "is not subscribed" in attempt("topic", "unsubscribe", *pair).code


def test_what_succeeds_to_no_effect_is_warned_of(attempt, topic, queue):
    topic.configure(retention=None)
    subscribe = "topic", "subscribe", topic.name, queue.name, "--since", "0"
    for command, words in [
        (("publish", topic.name), "nothing is kept"),
        (subscribe, "nothing to replay"),
        (subscribe, "subscribed already"),
    ]:
        result = attempt(*command, input=b"a")
        assert (result.code, words in result.errors) == (0, True)


@pytest.mark.parametrize(
    ("option", "text", "words"),
    [
        ("--where", "{region: [de]}", "with the quotes"),
        ("--where", "", "not a JSON object"),
        ("--where", "null", "not a JSON object"),
        ("--where", '{"region": "de"}', "list"),
        ("--scope", "subject", "headers"),
        ("--since", "yesterday", "like 7d"),
        ("--since", "3600", "like 7d"),
        ("--since", "20240501", "like 7d"),
    ],
)
def test_a_bad_subscription_is_refused(attempt, topic, queue, option, text, words):
    result = attempt("topic", "subscribe", topic.name, queue.name, option, text)
    assert result.code
    assert words in f"{result.code} {result.errors}"
    assert not topic.subscriptions()


def test_times():
    noons = "2024-05-01T12:00:00Z", "2024-05-01 14:00+02:00", "2024-05-01T12:00", str(MAY_DAY_NOON)
    assert set(map(parse_time, noons)) == {MAY_DAY_NOON}
    assert parse_time("0") == parse_time("99999d") == parse_time("1900-01-01") == 0
    assert time.time() - 7200 <= parse_time("2h") <= time.time() - 7200


def test_keys_name_their_topics(attempt, tmp_path):
    directory = "--dir", str(tmp_path)
    attempt("keys", "init", *directory)
    attempt("keys", "add", "shop", "--publish", "a", "--publish", "b", *directory)
    attempt("keys", "add", "tax", "--queue", "dues", "--subscribe", "a", *directory)
    assert [line.split() for line in attempt("keys", "list", *directory).output.splitlines()][
        2:
    ] == [
        ["shop", "client", "valid", "publish:a", "publish:b"],
        ["tax", "client", "valid", "dues", "subscribe:a"],
    ]


def test_what_a_topic_retains_can_be_abandoned(attempt, topic):
    topic.publish(b"still has its copies")
    result = attempt("abandon", f"topic:{topic.name}", "--yes")
    assert (result.code, result.errors) == (0, "abandoned 0 messages")
    assert "no topic named" in attempt("abandon", "topic:absent", "--yes").code


def test_recover_lists_topics_apart_and_says_what_to_do(tmp_path):
    with LocalCluster(tmp_path, nodes=1) as cluster, Client(cluster.address) as client:
        client.create_queue("plain", tolerate=0).enqueue(b"direct")
        client.create_topic("orders", tolerate=0, retention=600).publish_many([b"a", b"b"])
    result = run_forked("recover", "--dir", tmp_path / "new", tmp_path / "node-1")
    assert list(map(table, result.stdout.decode().split("\n\n"))) == [
        [{"QUEUE": "plain", "TOLERATE": "0", "MESSAGES": "1"}],
        [{"TOPIC": "orders", "TOLERATE": "0", "MESSAGES": "2"}],
    ]
    assert b"subscribe them again" in result.stderr
