"""The seeds notice a master or client that breaks one of the promises of topics."""

import pytest
from msgspec import structs

from blizzard.actors.client.api import replay
from blizzard.actors.master.commits import topic_admin, validation
from blizzard.actors.master.state import records
from blizzard.actors.master.state.catalog import Catalog
from blizzard.actors.master.state.steps import fanout, subscribing
from blizzard.actors.master.state.steps.fanout import Fanout
from blizzard.actors.master.state.topics import Topic
from tests.harness.history.calls import NEVER
from tests.harness.simulator import ending, run
from tests.harness.simulator.network import Weather
from tests.harness.simulator.plan import Plan, TopicPlan, draw_plan
from tests.sim.test_planted_faults import SEARCHED_SEEDS, altering, nothing


def with_bounds(change, real=topic_admin._bounds):
    return topic_admin, "_bounds", lambda *arguments: (*change(*real(*arguments)[:2]), False)


def delivering(change):
    return altering(Fanout, "_deliver", lambda *all: (*all[:3], change(*all[2:])))


def leave_one_queue_out(fanout, topic, subscription, sized, real=Fanout._deliver):
    is_dropped = subscription.queue == "s1" and sized and sized[0][0].published.position % 9 == 8
    return not is_dropped and real(fanout, topic, subscription, sized)


def forget_missed(topic, subscription):
    return topic, structs.replace(subscription, missed=0)


def accept_stale_routing(state, topic, entry, added):
    routing = entry.routing and structs.replace(entry.routing, version=topic.topic_row.version)
    return state, topic, structs.replace(entry, routing=routing), added


def ignoring(kind, real=subscribing.act):
    return subscribing, "act", lambda state, action: isinstance(action, kind) or real(state, action)


PLANTED = {
    "one queue misses a publish": ("share lost", (Fanout, "_deliver", leave_one_queue_out)),
    "filters are ignored": ("unwanted", (fanout, "stretches", lambda _: [(0, 1024)])),
    "a replay ignores its filter": (
        "unwanted",
        altering(replay, "mask_of", lambda flags: ([True] * len(flags),)),
    ),
    "a publisher's old filters are accepted": (
        "share lost",
        altering(validation, "check_publish", accept_stale_routing),
    ),
    "a replay stops one short of the seam": (
        "share lost",
        with_bounds(lambda start, end: (start, max(start, end - 1))),
    ),
    "a replay runs past the seam": ("duplicate", with_bounds(lambda start, end: (start, end + 3))),
    "a replay begins too early": ("unwanted", with_bounds(lambda _, end: (0, end))),
    "a replay begins too late": (
        "share lost",
        with_bounds(lambda at, end: (min(at + 1, end), end)),
    ),
    "runs are delivered backwards": ("reordered", delivering(lambda _, sized: sized[::-1])),
    "dedup ids are ignored": ("not deduplicated", (Topic, "duplicate_of", nothing)),
    "unsubscribing does nothing": ("unwanted", ignoring(records.Unsubscribed)),
    "deleting a topic does nothing": ("not deleted", ignoring(records.TopicDeleted)),
    "fallbacks get nothing": (
        "share lost",
        (fanout, "target_of", lambda state, subscription: state.named.get(subscription.queue)),
    ),
    "missed messages are not counted": ("miscounted", altering(Topic, "put", forget_missed)),
    "a shared batch is never freed": (
        "stuck",
        altering(Catalog, "retain", lambda catalog, batch, count: (catalog, batch, count + 1)),
    ),
}


def violations(monkeypatch, seeds):
    def quiet_plan(random):
        drawn = draw_plan(random)
        topic = TopicPlan("t", 0, NEVER, "body", 5, False, is_doomed=random.random() < 0.4)
        return Plan(
            calm=True,
            seconds=2.0,
            nodes=1,
            clients=3,
            tolerances={"a": 0},
            zones=("",),
            actions=120,
            faults=0,
            weather=Weather(),
            tuning=drawn.tuning,
            sector_bytes=512,
            dead_after=5.0,
            session_seconds=300.0,
            scan_steps=2,
            block_ids=1024,
            inline_bytes=150,
            rich_settings={"a": {"max_attempts": None, "history": 600, "dedup_window": 600}},
            topics=(topic,),
            replay_step=4,
        )

    monkeypatch.setattr(run, "draw_plan", quiet_plan)
    monkeypatch.setattr(ending.Ending, "converge", nothing)
    return (each.kind for seed in seeds for each in run.simulate(seed).violations)


def test_with_no_fault_these_runs_pass(monkeypatch):
    assert not list(violations(monkeypatch, range(5)))


@pytest.mark.parametrize("fault", PLANTED)
def test_the_checker_catches(fault, monkeypatch):
    kind, patch = PLANTED[fault]
    monkeypatch.setattr(*patch)
    if kind != "stuck":
        # Or what the fault leaves on disk would end the run before the checker has its say.
        monkeypatch.setattr(ending, "wait_out", nothing)
    assert kind in violations(monkeypatch, SEARCHED_SEEDS)
