"""A topic's archive, and replays from it."""

import json
import time
from datetime import UTC, datetime

import pytest

from blizzard.actors.client.api.handles import operations_of
from blizzard.wire import commands
from tests.gateway.running import Gateway
from tests.harness.processes import wait_until
from tests.sns.topics import INVALID, envelopes
from tests.sqs.queues import bodies, refused, text

FROM_THE_START = {"PointType": "Timestamp", "StartingPoint": "2020-01-01T00:00:00.000Z"}


@pytest.fixture
def archived(fifo_topic):
    fifo_topic.set("ArchivePolicy", {"MessageRetentionPeriod": "30"})
    return fifo_topic


def wait_for_replay(subscription):
    wait_until(lambda: subscription.attributes()["ReplayStatus"] == "Completed")


def test_an_archive_is_reported_and_must_end_before_its_topic(archived, shared_client):
    attributes = archived.attributes()
    assert json.loads(attributes["ArchivePolicy"]) == {"MessageRetentionPeriod": "30"}
    assert datetime.fromisoformat(attributes["BeginningArchiveTime"]) <= datetime.now(UTC)
    assert shared_client.topic(archived.name).stats()["retention"] == 30 * 86400
    with refused("InvalidState", "ArchivePolicy"):
        archived.delete_topic()
    with refused(INVALID, "from 1 to 365"):
        archived.set("ArchivePolicy", {"MessageRetentionPeriod": 366})
    archived.set("ArchivePolicy", {})
    assert not {"ArchivePolicy", "BeginningArchiveTime"} & set(archived.attributes())
    archived.delete_topic()


def test_a_filtered_replay_keeps_ids_and_times_and_joins_the_live_stream(archived, make):
    early, late = make(fifo=True), make(fifo=True)
    policy = {"FilterPolicy": {"keep": ["yes"]}, "raw": False}
    archived.add(early, **policy)
    for body, keep in zip("abc", ("yes", "no", "yes"), strict=True):
        archived.send(body, "g", MessageAttributes={"keep": text(keep)})
    subscription = archived.add(late, ReplayPolicy=FROM_THE_START, **policy)
    archived.send("d", "g", MessageAttributes={"keep": text("yes")})
    wait_until(lambda: late.counts()[0] == 3)
    wait_for_replay(subscription)
    originals, copies = envelopes(early.receive()), envelopes(late.receive())
    assert [each.get("Replayed") for each in copies] == [True, True, None]
    for field in ("Message", "MessageId", "Timestamp", "SequenceNumber"):
        assert [each[field] for each in copies] == [each[field] for each in originals]
    assert archived.add(late, ReplayPolicy=FROM_THE_START, **policy).arn == subscription.arn
    assert late.counts() == (0, 3, 0)


def test_an_ending_point_pauses_the_subscription_until_a_policy_without_one(archived, make):
    witness, queue = make(fifo=True), make(fifo=True)
    archived.add(witness, raw=False)
    for body in "abc":
        archived.send(body, "g")
        time.sleep(0.002)  # Times are in milliseconds, and each message needs its own.
    times = [each["Timestamp"] for each in envelopes(witness.receive())]
    subscription = archived.add(queue)
    subscription.set(
        "ReplayPolicy", FROM_THE_START | {"StartingPoint": times[1], "EndingPoint": times[1]}
    )
    wait_for_replay(subscription)
    archived.send("d", "g")
    assert queue.counts() == (1, 0, 0)
    with refused(INVALID, "paused"):
        subscription.set("ReplayPolicy", {})
    subscription.set("ReplayPolicy", FROM_THE_START | {"StartingPoint": times[2]})
    wait_for_replay(subscription)
    archived.send("e", "g")
    received = queue.receive()
    assert bodies(received) == list("bcde")
    assert ["MessageAttributes" in each for each in received] == [True, True, True, False]


def test_a_gateway_finishes_the_replay_that_another_left(
    archived, fifo, shared_cluster, shared_client
):
    archived.send('{"a": 1}', "g")
    left = commands.Subscribe(
        archived.name,
        fifo.name,
        where='{"a":[1]}',
        scope="body",
        metadata={"sns.ReplayPolicy": json.dumps(FROM_THE_START)},
        since=0.0,
    )
    operations = operations_of(shared_client)
    operations.result(operations.command(left))
    with Gateway(shared_cluster.address):
        assert bodies(fifo.receive(WaitTimeSeconds=20)) == ['{"a": 1}']


def test_a_bad_replay_is_refused(archived, make_topic, fifo):
    with refused(INVALID, "needs an archive"):
        make_topic(fifo=True).add(fifo, ReplayPolicy=FROM_THE_START)
    for change, reason in [
        ({"PointType": "Offset"}, "PointType"),
        ({"StartingPoint": "yesterday"}, "a time like"),
        ({"StartingPoint": 5}, "a time like"),
        ({"EndingPoint": "2019-01-01T00:00:00Z"}, "before its StartingPoint"),
    ]:
        with refused(INVALID, reason):
            archived.add(fifo, ReplayPolicy=FROM_THE_START | change)
