"""Who goes next: the highest priority, then tenants in turn, then the oldest."""

import pytest

from blizzard.actors.master.leasing import ranked_picker
from blizzard.wire import commands
from blizzard.wire.values import Settlement, Traits, Verdict
from tests.model.desk import Desk


def lease(desk, count, queue="q", key_runs=False):
    granted = desk.driver.lease(desk.session, queue, count, 0.0, key_runs)
    return [(granted.lease, span.position + n) for span in granted.spans for n in range(span.count)]


def positions(desk, count, queue="q", key_runs=False):
    return [position for _, position in lease(desk, count, queue, key_runs)]


@pytest.mark.parametrize("restarts", [False, True])
def test_priority_then_turns_then_age(restarts):
    desk = Desk()
    desk.enqueue_runs([Traits(2), Traits(1, priority=-1), Traits(3, tenant="a")])
    desk.enqueue_runs([Traits(1, tenant="b"), Traits(2, priority=5, tenant="b")])
    if restarts:
        desk.driver.restart()
    order = positions(desk, 100)
    assert order[:2] == [7, 8] and order[-2:] == [5, 2]
    assert sorted(order[2:5]) == [0, 3, 6] and sorted(order[5:7]) == [1, 4]


def test_nothing_overtakes_its_key_or_passes_the_window():
    desk = Desk(window=3)
    desk.enqueue_runs([Traits(1, "k"), Traits(1, "k", priority=9), Traits(1, priority=1)])
    desk.enqueue(priority=100)
    first, second = lease(desk, 100)
    assert (first[1], second[1]) == (2, 0)
    assert desk.stats()["held_back_by"] == "window"
    desk.settle(first)
    assert positions(desk, 100) == [3]
    assert desk.stats()["held_back_by"] == "key"
    desk.settle(second)
    assert positions(desk, 100) == [1]


def test_a_message_that_has_gone_is_not_given_as_the_reason():
    desk = Desk(window=2)
    desk.enqueue_runs([Traits(2, "k", tenant="a")])
    beyond = desk.enqueue(tenant="a")
    desk.enqueue(key="k")
    assert positions(desk, 9) == [0]
    desk.command(commands.Cancel(beyond))
    assert desk.stats()["held_back_by"] == "key"


def test_a_long_backlog_is_indexed_behind_an_urgent_message(monkeypatch):
    monkeypatch.setattr(ranked_picker, "_QUICKLY_INDEXED_MAX", 0)
    monkeypatch.setattr("blizzard.actors.master.budget._RUNS_A_TURN", 4)
    desk = Desk()
    desk.enqueue_runs([Traits(1, f"k{number}") for number in range(40)])
    desk.enqueue_runs([Traits(1, "k39", priority=2), Traits(1, priority=1), Traits(1, priority=-1)])
    order = [desk.take() for _ in range(42)]
    assert [position for _, position in order] == [41, *range(40), 42]
    desk.settle(order[40])
    assert desk.take()[1] == 40


def test_a_dead_letter_keeps_its_rank_and_an_empty_queue_keeps_no_index():
    desk = Desk(history=0)
    desk.enqueue_runs([Traits(1), Traits(1, priority=3, tenant="a")])
    for held in reversed(lease(desk, 2)):
        desk.settle(held, Verdict.REJECT)
    desk.command(commands.Redrive("q"))
    assert desk.stats()["tenants"] == [{"name": "a", "unfinished": 1, "leased": 0}]
    held = lease(desk, 2)
    assert [position for _, position in held] == [3, 2]
    for each in held:
        desk.settle(each)
    desk.wait(3)
    assert desk.state.pool.count == 0


@pytest.mark.parametrize("tenant", ["", "a"])
@pytest.mark.parametrize("setting", ["concurrency", "tenant_concurrency"])
def test_concurrency_holds_across_a_restart_and_changes_while_serving(setting, tenant):
    desk = Desk(**{setting: 2})
    desk.enqueue_runs([Traits(9, tenant=tenant)])
    held = lease(desk, 9)
    desk.driver.restart()
    assert (len(held), lease(desk, 9), desk.stats()["held_back_by"]) == (2, [], setting)
    desk.settle(held[0])
    assert positions(desk, 9) == [2]
    desk.command(commands.Configure("q", {setting: 4}))
    assert positions(desk, 9) == [3, 4]


@pytest.mark.parametrize("tenant", ["", "a"])
@pytest.mark.parametrize("setting", ["rate", "tenant_rate"])
def test_a_rate_slides_and_a_restart_gives_no_new_burst(setting, tenant):
    desk = Desk(**{setting: (3, 10)})
    desk.enqueue_runs([Traits(9, tenant=tenant)])
    assert positions(desk, 2) == [0, 1]
    desk.skip(6)
    assert (positions(desk, 9), desk.stats()["held_back_by"]) == ([2], setting)
    parked = desk.driver.park(desk.session, 1, "q", 60.0)
    desk.wait(4)
    assert parked not in desk.driver.replies
    desk.wait(0.5)
    assert desk.driver.replies[parked].spans[0].position == 3
    assert positions(desk, 9) == [4]


def test_a_tenant_at_its_limit_holds_up_nobody():
    desk = Desk(tenant_concurrency=1)
    desk.enqueue_runs([Traits(5, priority=9, tenant="a"), Traits(5, tenant="b")])
    assert positions(desk, 9) == [0, 5]


def test_jitter_spreads_messages_that_failed_together_and_replay_agrees():
    desk = Desk(backoff=(100, 100), jitter=0.5)
    desk.enqueue_runs([Traits(64)])
    number = lease(desk, 64)[0][0]
    desk.driver.commit(desk.session, settlements=(Settlement(number, 0, 64, Verdict.NACK),))

    def delays():
        now_ms = desk.state.root.time_ms
        return [run.due_ms - now_ms for _, run in desk.state.named["q"].runs.items(0)]

    before = delays()
    assert len(set(before)) > 10 and 50_000 <= min(before) < max(before) <= 100_000
    desk.driver.restart()
    assert delays() == before


def test_a_release_with_a_delay_costs_no_attempt():
    desk = Desk(max_attempts=1)
    id = desk.enqueue()
    desk.driver.commit(
        desk.session, settlements=(Settlement(*desk.take(), 1, Verdict.RELEASE, 2.0),)
    )
    assert desk.track(id) == "delayed"
    desk.wait(2)
    assert desk.driver.lease(desk.session, "q", 1, 0.0).spans[0].attempts == 1
