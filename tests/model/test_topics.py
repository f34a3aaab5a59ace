"""The master's topics, step by step, and at random against a model of each queue's share."""

from random import Random

import pytest
from msgspec.structs import replace

from blizzard.actors.master.state import topics
from blizzard.actors.master.state.steps import fanout, subscribing
from blizzard.wire import commands, errors, limits, messages
from blizzard.wire.values import Schedule, Traits, Verdict
from tests.harness.simulator.plan import STEP_SIZES
from tests.harness.simulator.topic_flaws import topic_flaws
from tests.model.driver import Driver
from tests.model.topic_desk import TopicDesk, every, takes

QUEUES = "abcd"


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    for module, name, value in STEP_SIZES:
        monkeypatch.setattr(module, name, value)


def copies_wanted(desk):
    return {each.copies_wanted for each in desk.state.catalog.placement_groups.values()}


def warnings(desk):
    return " ".join(desk.ask(messages.GetStatus).value["warnings"])


def play(seed):
    """The model gives a replay its whole share at once, which the master must come to."""
    random = Random(seed)
    desk = TopicDesk(Driver(random), retention=10**6, tolerate=0)
    published, filters = [], {}
    due, got = ({name: [] for name in QUEUES} for _ in range(2))
    for name in QUEUES:
        desk.command(commands.CreateQueue(name, {"tolerate": random.randrange(2)}))
    for _ in range(120):
        name, choice = random.choice(QUEUES), random.random()
        if choice < 0.35:
            runs = [Traits(random.randint(1, 9), random.choice(["", "k"])) for _ in range(3)]
            published += (new := desk.publish(*runs))
            for queue, where in filters.items():
                due[queue] += [each for each in new if takes(where, each)]
        elif choice < 0.5 and name not in filters:
            step, since = random.randint(1, 3), random.choice([None, 0.0])
            desk.subscribe(name, step, since=since)
            filters[name] = every(step)
            due[name] += [each for each in published if since == 0 and each % step == 0]
        elif choice < 0.55 and name in filters:
            desk.finish_replay(name)
            desk.command(commands.Unsubscribe("t", name))
            del filters[name]
        elif choice < 0.7 and name in filters:
            step = desk.replay_step(name)
            for _ in range(random.randint(1, 2)):
                desk.command(step)
        elif choice < 0.85:
            got[name] += [each.position for each in desk.consume(name, random.randint(1, 30))]
        elif choice < 0.9:
            desk.driver.restart()
        else:
            desk.driver.step()
        assert not list(topic_flaws(desk.state))
    for name in filters:
        desk.finish_replay(name)
    desk.command(commands.DeleteTopic("t"))
    desk.wait(2)
    assert not list(topic_flaws(desk.state))
    assert {name: got[name] + desk.drain(name) for name in QUEUES} == due
    desk.driver.run_until(lambda: all(each.row.is_queue for each in desk.state.queues.values()))
    assert not (desk.state.catalog.batches or desk.state.root.topic_rows or desk.state.metadata)


@pytest.mark.parametrize("seed", range(6))
def test_every_queue_gets_exactly_its_share(seed):
    play(seed)


PLANTED = {
    "filters are ignored": (fanout, "stretches", lambda _: [(0, 1024)]),
    "a former receiver is forgotten": (subscribing, "_remember", lambda *_: None),
    "a strict subscriber is ignored": (subscribing, "_review_tolerance", lambda *_: None),
    "a replay starts late": (topics.Topic, "position_at", lambda topic, _: topic.row.next_position),
}


@pytest.mark.parametrize("fault", PLANTED)
def test_the_comparison_notices(fault, monkeypatch):
    monkeypatch.setattr(*PLANTED[fault])
    with pytest.raises(AssertionError):
        for seed in range(6):
            play(seed)


def test_a_stale_routing_decides_nothing_and_its_batch_stays_good():
    desk = TopicDesk()
    stale, session = desk.routed([Traits(4)]), desk.driver.open()
    stale = replace(stale, batch=desk.driver.entry(session, "topic:t", (Traits(4),)).batch)
    desk.subscribe(step=2)
    fresh = replace(stale, routing=desk.routed([Traits(4)]).routing)
    replies = [
        desk.driver.ask(session, messages.Commit, session, 1, 1, 0, (entry,))
        for entry in (stale, replace(stale, routing=None), fresh, stale)
    ]
    assert [type(each).__name__ for each in replies] == ["RouteAgain"] * 2 + ["Decided"] * 2
    assert desk.drain() == [0, 2]


def test_a_mask_cannot_reach_beyond_its_own_messages():
    desk = TopicDesk()
    desk.subscribe(step=2)
    entry = replace(desk.routed([Traits(4)]), count=2, traits=())
    with pytest.raises(errors.InvalidArgument, match="beyond its batch"):
        desk.driver.commit(desk.session, entries=(entry,))


def test_nothing_is_kept_without_a_taker_or_after_the_retention():
    desk = TopicDesk()
    desk.subscribe(step=5)
    desk.publish()
    assert desk.drain() == [0] and desk.publish(Traits(4)) == [1, 2, 3, 4]
    assert not desk.state.catalog.batches
    desk.command(commands.ConfigureTopic("t", {"retention": 3}))
    desk.publish(Traits(3))
    assert desk.drain() == [5]
    assert desk.topic_stats()["oldest_at"] == pytest.approx(desk.driver.wall, abs=0.01)
    desk.wait(4)
    assert desk.topic_stats()["oldest_at"] is None and not desk.state.catalog.batches


def test_a_stalled_replay_is_reported_and_outlasts_the_retention():
    desk = TopicDesk(retention=5)
    for _ in range(3):
        desk.publish(Traits(40))
    desk.subscribe(step=2, since=0.0)
    desk.command(desk.replay_step())
    desk.publish(Traits(4))
    desk.skip(100)
    desk.wait(2)
    assert "replay of 't' into 'q' waits" in warnings(desk)
    assert desk.topic_stats()["retained"] == 84
    desk.subscribe("late", since=0.0)
    desk.finish_replay()
    assert (desk.drain(), desk.drain("late")) == (list(range(0, 124, 2)), [])
    desk.wait(2)
    assert not warnings(desk) and not desk.state.catalog.batches


def test_what_waits_behind_a_replay_counts_against_max_bytes_and_goes_with_it():
    desk = TopicDesk(retention=60)
    desk.publish()
    desk.command(commands.Configure("q", {"max_bytes": 25}))
    desk.subscribe(step=2, since=0.0)
    desk.publish(Traits(4))
    with pytest.raises(errors.QueueFull, match="'q' holds 20 bytes"):
        desk.publish(Traits(2))
    desk.command(commands.DeleteTopic("t"))
    desk.wait(2)
    assert not desk.state.catalog.batches and len(desk.state.queues) == 2


def test_publishing_alone_cannot_keep_a_replay_from_ending():
    desk = TopicDesk(retention=60)
    desk.publish()
    desk.subscribe(step=2, since=0.0)
    for _ in range(20):
        desk.publish(Traits(20))
    while desk.subscription()["state"] == "replaying":
        desk.command(desk.replay_step())
        assert desk.publish(Traits(100))[-1] < 2000
    assert desk.drain() == list(range(0, desk.topic_stats()["published"], 2))


def test_a_step_made_for_an_earlier_filter_does_nothing():
    desk = TopicDesk(retention=60)
    desk.publish(Traits(12))
    desk.subscribe(step=2, since=0.0)
    step = desk.replay_step()
    desk.command(commands.ConfigureSubscription("t", "q", every(3)))
    desk.command(step)
    desk.finish_replay()
    assert desk.drain() == [0, 3, 6, 9]


def test_a_replay_with_an_end_pauses_until_one_without_and_marks_what_it_delivers():
    desk, times = TopicDesk(retention=600), []
    desk.subscribe(mark="raw")
    for _ in range(4):
        desk.wait(1)
        desk.publish()
        times.append(desk.driver.wall)
    live = desk.consume()
    desk.command(commands.ConfigureSubscription("t", "q", mark="wrapped"))
    desk.command(commands.StartReplay("t", "q", times[1], times[2]))
    with pytest.raises(errors.QueueConflict):
        desk.command(commands.StartReplay("t", "q", 0.0))
    desk.wait(1)
    desk.publish()
    assert desk.subscription()["state"] == "paused"
    again = [replace(each, is_replay=True, mark="wrapped") for each in live[1:3]]
    assert desk.consume(verdict=Verdict.REJECT) == again == desk.consume("q.dead")
    assert {(each.is_replay, each.mark) for each in live} == {(False, "raw")}
    desk.command(commands.StartReplay("t", "q", times[3]))
    desk.publish()
    desk.wait(1)
    assert (desk.subscription()["state"], desk.drain()) == ("live", [3, 4, 5])


def test_a_replay_counts_delays_and_ttls_from_the_publish():
    desk = TopicDesk(retention=600)
    desk.publish(Traits(1, ttl=2), Traits(1, delay=2), Traits(1, delay=8), Traits(1, priority=1))
    desk.wait(4)
    desk.subscribe(since=0.0)
    desk.finish_replay()
    assert desk.drain() == [3, 1]
    desk.wait(5)
    assert desk.drain() == [2]


def test_copies_follow_the_strictest_queue_for_as_long_as_it_has_any():
    desk = TopicDesk(tolerate=0, retention=600)
    desk.publish()
    assert copies_wanted(desk) == {1}
    desk.subscribe(since=0.0)
    desk.finish_replay()
    desk.command(commands.Unsubscribe("t", "q"))
    desk.command(commands.Configure("q", {"tolerate": 2}))
    desk.wait(2)
    assert copies_wanted(desk) == {3} and desk.topic_stats()["tolerate"] == 0
    desk.consume(verdict=Verdict.REJECT)
    desk.command(commands.DeleteTopic("t"))
    desk.wait(2)
    assert copies_wanted(desk) == {3} and not desk.state.root.topic_rows
    assert desk.command(commands.Redrive("q"))["messages"] and desk.drain() == [0]


def test_purging_or_deleting_one_queue_spares_the_others():
    desk = TopicDesk()
    for name in ("q", "gone", "kept"):
        desk.subscribe(name)
    desk.publish(Traits(3))
    desk.command(commands.Purge("q"))
    desk.command(commands.DeleteQueue("gone"))
    desk.wait(2)
    assert "'gone' is deleted but still subscribed to 't'" in warnings(desk)
    assert desk.drain("kept") == [0, 1, 2] and not desk.state.catalog.batches


def test_a_topics_dedup_ids_leave_with_their_window():
    desk = TopicDesk(dedup_window=2)
    assert desk.publish(*[Traits(1, dedup_id=id) for id in "aba"]) == [0, 1, 0]
    desk.wait(4)
    assert not desk.state.topics.get("t").history.dedup_ids.in_order
    assert not desk.state.archive.size and desk.publish(Traits(1, dedup_id="a")) == [2]


def test_metadata_changes_only_as_expected():
    desk = TopicDesk()
    assert desk.subscribe(metadata={"id": "1"}) and not desk.subscribe(metadata={"id": "2"})
    desk.command(commands.ConfigureTopic("t", {}, {"tags": "a"}, {"tags": None}))
    desk.command(commands.ConfigureSubscription("t", "q", metadata={"raw": "yes"}))
    for late in (
        commands.ConfigureTopic("t", {}, {"tags": "b"}, {"tags": None}),
        commands.ConfigureSubscription("t", "q", every(2), expected={"raw": None}),
    ):
        with pytest.raises(errors.QueueConflict):
            desk.command(late)
    assert not desk.command(commands.Unsubscribe("t", "q", {"id": "2"}))
    desk.driver.restart()
    assert desk.topic_stats()["metadata"] == {"tags": "a"}
    assert desk.subscription()["metadata"] == {"id": "1", "raw": "yes"}


def test_pages_list_each_subscription_once():
    desk, wanted = TopicDesk(), []
    for topic in "abcdefghij":
        desk.command(commands.CreateTopic(topic, {}))
        for queue in map(str, range(9 if topic in "bj" else 0)):
            desk.command(commands.CreateQueue(queue, {}))
            desk.command(commands.Subscribe(topic, queue))
            wanted.append((topic, queue))
    for topic, expected in (("", wanted), ("j", wanted[9:])):
        found, after = [], ("", "")
        while after:
            page = desk.ask(messages.ListSubscriptions, topic, tuple(after)).value
            found += [(each["topic"], each["queue"]) for each in page["subscriptions"]]
            after = page["next"]
        assert found == expected


def test_subscriptions_and_filters_are_bounded(monkeypatch):
    monkeypatch.setattr(limits, "SUBSCRIPTIONS_MAX", 3)
    monkeypatch.setattr(limits, "FILTER_BYTES_MAX", 30)
    desk = TopicDesk()
    desk.subscribe("a", 2), desk.subscribe("b", 2)
    with pytest.raises(errors.InvalidArgument, match="the limit is 30"):
        desk.subscribe("c", 2)
    with pytest.raises(errors.InvalidArgument, match="not JSON"):
        desk.command(commands.Subscribe("t", "c", "{"))
    desk.subscribe("c")
    with pytest.raises(errors.InvalidArgument, match="3 subscriptions"):
        desk.subscribe("d")


def test_a_step_that_cannot_be_cut_is_bounded(monkeypatch):
    monkeypatch.setattr(limits, "THEN_ROWS_MAX", 50)
    desk = TopicDesk()
    desk.subscribe(step=2)
    with pytest.raises(errors.MessageTooLarge, match="60 separate runs"):
        entries = desk.routed([Traits(60)]), desk.routed([Traits(60)])
        desk.driver.commit(desk.session, entries=entries)


def test_a_topic_is_no_queue():
    desk = TopicDesk(retention=60)
    for command in (
        commands.Purge("topic:t"),
        commands.DeleteQueue("topic:t"),
        commands.StartMove("q", "topic:t"),
        commands.SetSchedule(Schedule("s", "topic:t", b"", every=1.0)),
    ):
        with pytest.raises(errors.QueueNotFound):
            desk.command(command)
    with pytest.raises(errors.QueueNotFound):
        desk.take("topic:t")


def test_an_older_cluster_has_no_topics():
    with pytest.raises(errors.NotDone, match="cannot use topics yet"):
        TopicDesk(Driver(Random(0), version=1))
