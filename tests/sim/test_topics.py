"""Publishes that race with subscriptions, crashes and lost nodes."""

import json

import pytest

from blizzard.actors.client.core.calls import Chain, Draft, Publish, Write
from blizzard.wire import commands, limits, messages
from blizzard.wire.errors import TopicNotFound
from blizzard.wire.values import Settlement
from tests.harness.simulator.group.stage import staged_group
from tests.harness.simulator.inspection import held
from tests.harness.simulator.stage import QUEUE, staged

EVEN = json.dumps({"even": [True]})
ROUTES = pytest.mark.parametrize("inline_bytes", [10_000, 0], ids=["inline", "stored"])


def body(number):
    return json.dumps({"n": number, "even": number % 2 == 0}).encode()


def bodies(*numbers):
    return list(map(body, numbers))


def with_topic(stage, **settings):
    """`t` feeds the stage's queue, which is now empty, and `other`."""
    stage.drain()
    stage.command(commands.CreateTopic("t", settings))
    for queue in (QUEUE, "other"):
        stage.command(commands.CreateQueue(queue, {}))
        stage.command(commands.Subscribe("t", queue))
    return stage


def publish(stage, *numbers, client=None, **fields):
    some = bodies(*numbers)
    call = Publish((Draft("topic:t", some, sum(map(len, some))),), **fields)
    return stage.begin(client or stage.admin, call)


def filter_on_even(stage):
    stage.command(commands.ConfigureSubscription("t", QUEUE, EVEN, "body"))


@ROUTES
def test_commits_in_flight_are_routed_again_in_their_order_and_stored_once(inline_bytes):
    with staged(inline_bytes=inline_bytes) as stage:
        publisher = with_topic(stage).client()
        stage.finish(publish(stage, 1, client=publisher))
        kind = messages.InlineCommit if inline_bytes else messages.Commit
        stage.lose(kind, session=publisher.process.actor._requests.session)
        calls = []
        for number in range(2, 10, 2):
            calls.append(publish(stage, number, number + 1, client=publisher))
            calls.append(stage.enqueue(publisher, b"direct %d" % number))
            stage.world.run_for(0.05)
        filter_on_even(stage)
        stage.lose(messages.RouteAgain, 1)
        for call in calls:
            stage.finish(call)
        stored = {batch for node in stage.cluster.nodes for batch in held(node)}
        assert stored == set(stage.batches())
        mixed = [each for n in range(2, 10, 2) for each in (body(n), b"direct %d" % n)]
        assert stage.drain() == [body(1), *mixed]
        assert stage.drain("other") == bodies(*range(1, 10))


@ROUTES
def test_a_publish_that_was_decided_is_not_routed_or_delivered_again(inline_bytes):
    with staged(inline_bytes=inline_bytes) as stage:
        publisher = with_topic(stage).client()
        stage.finish(publish(stage, 0, client=publisher))
        answers = stage.intercept(publisher, messages.Decided)
        first = publish(stage, 1, client=publisher)
        stage.until(lambda: answers.events)
        filter_on_even(stage)
        second = publish(stage, 3, 4, client=publisher)
        stage.world.run_for(0.5)
        answers.stop()
        assert len(stage.finish(first) + stage.finish(second)) == 3
        assert (stage.drain(), stage.drain("other")) == (bodies(0, 1, 4), bodies(0, 1, 3, 4))


def test_a_write_with_no_routing_and_a_topic_made_anew_are_both_put_right():
    with staged() as stage:
        stage.finish(publish(with_topic(stage), 1))
        stage.command(commands.DeleteTopic("t"))
        with pytest.raises(TopicNotFound):
            stage.finish(publish(stage, 2))
        with_topic(stage)
        filter_on_even(stage)
        stage.finish(publish(stage, 3, 4))
        stage.finish(stage.begin(stage.admin, Write((Draft("topic:t", bodies(5, 6), 50),))))
        assert stage.drain() == bodies(4, 6)


def test_a_stricter_subscriber_has_a_stored_batch_stored_again():
    with staged(inline_bytes=0) as stage:
        publisher = with_topic(stage).client()
        stage.finish(publish(stage, 0, client=publisher))
        receipts = stage.intercept(publisher, messages.Stored)
        call = publish(stage, 1, client=publisher)
        stage.until(lambda: receipts.events)
        stage.command(commands.Configure("other", {"tolerate": 2}))
        receipts.release()
        stage.finish(call)
        assert len(stage.holders(max(stage.batches()))) == 3
        stage.converge()
        assert stage.drain() == bodies(0, 1)


def test_a_stream_is_cut_to_the_rows_that_its_filters_can_cost(monkeypatch):
    monkeypatch.setattr(limits, "PUBLISH_ROWS_TARGET", 24)
    with staged(inline_bytes=0) as stage:
        filter_on_even(with_topic(stage))
        assert len(stage.finish(publish(stage, *range(400), chain=Chain()))) == 400
        assert 8 <= len(stage.batches()) <= 10
        assert stage.drain() == bodies(*range(0, 400, 2))


@ROUTES
def test_a_power_cut_at_any_moment_leaves_an_ack_and_its_publish_whole(inline_bytes):
    with staged(inline_bytes=inline_bytes) as stage:
        with_topic(stage).command(commands.CreateQueue("source", {}))
        for number in range(12):
            stage.send(b"source", queue="source")
            [taken] = stage.finish(stage.take(stage.admin, queue="source"))
            ack = Settlement(taken.lease, taken.span.position, 1)
            call = publish(stage, number, settlements=(ack,))
            stage.world.run_for(0.001 * number)
            for machine in stage.cluster.machines:
                machine.cut_power()
            stage.cluster.start()
            stage.finish(call)
        stage.converge()
        assert stage.drain() == stage.drain("other") == bodies(*range(12))
        assert stage.drain("source") == []


def test_a_shared_batch_is_repaired_and_moved_until_its_last_queue_is_done():
    with staged(nodes=4) as stage:
        stage.finish(publish(with_topic(stage), 0, 1))
        stage.command(commands.DeleteTopic("t"))
        assert stage.drain() == bodies(0, 1)
        [batch] = stage.batches()
        lost, retired = stage.holders(batch)
        lost.swap(lost.empty_directory())
        stage.until(lambda: len(stage.holders(batch)) == 2)
        stage.command(commands.Retire(retired.id))
        stage.until(lambda: len(set(stage.holders(batch)) - {retired}) == 2)
        assert stage.drain("other") == bodies(0, 1)
        stage.until(lambda: not stage.holders(batch))


def test_retained_messages_with_no_living_copy_can_be_abandoned():
    with staged(nodes=4) as stage:
        stage.finish(publish(with_topic(stage, retention=600), 0))
        stage.drain(), stage.drain("other")
        for node in stage.holders(*stage.batches()):
            node.kill()
        stage.until(lambda: "abandon topic:t" in " ".join(stage.status()["warnings"]))
        assert len(stage.command(commands.Abandon("topic:t"))["messages"]) == 1
        assert stage.status()["safe"]


@ROUTES
def test_after_recover_a_queue_that_subscribes_again_gets_what_was_found(inline_bytes):
    with staged(inline_bytes=inline_bytes) as stage:
        with_topic(stage)
        for number in range(0, 6, 2):
            stage.finish(publish(stage, number, number + 1))
        stage.consume(6), stage.consume(2, queue="other")
        stage.world.run_for(0.2)
        assert stage.recover(stage.cluster.nodes) == [("topic:t", 1, 4)]
        stage.cluster.start()
        stage.finish(publish(stage, 6))
        stage.command(commands.CreateQueue("other", {}))
        stage.command(commands.Subscribe("t", "other"))
        stage.world.run_for(1)
        stage.converge()
        assert stage.drain("other") == bodies(2, 3, 4, 5, 6)


def test_a_replay_and_a_publisher_carry_on_through_takeovers():
    with staged_group() as stage:
        with_topic(stage, retention=600).command(commands.CreateQueue("late", {}))
        for number in range(30):
            stage.finish(publish(stage, number))
        stage.command(commands.Subscribe("t", "late", since=0.0))
        for number in range(30, 33):
            leader, call = stage.roles()[0], publish(stage, number)
            stage.world.run_for(0.003 * (number - 30))
            leader.swap(leader.empty_directory())
            stage.finish(call)
            leader.start()
            stage.until_in_sync()
        stage.converge()
        assert stage.drain("late") == stage.drain() == bodies(*range(33))
