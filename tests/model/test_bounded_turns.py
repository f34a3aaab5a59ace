"""With far more stored than a turn's budget covers, no turn does more than its bound."""

from random import Random

import pytest

from blizzard.actors.master import budget
from blizzard.actors.runtime.storage.volume import Tuning
from blizzard.wire import commands, messages
from blizzard.wire.values import Settlement, Traits
from tests.harness.simulator.breach import Breach
from tests.harness.simulator.plan import STEP_SIZES
from tests.harness.simulator.work import WorkMeter
from tests.model.desk import Desk
from tests.model.driver import Driver

MANY = 3000
TUNING = Tuning(page_rows=32, checkpoint_pages=16)


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    for module, name, value in STEP_SIZES:
        monkeypatch.setattr(module, name, value)


def desk_with(traits, **settings):
    """A queue with a run for each of the traits."""
    desk = Desk(Driver(Random(0), tuning=TUNING), **settings)
    for start in range(0, len(traits), 50):
        desk.enqueue_runs(traits[start : start + 50])
    return desk


def keyed(**traits):
    return [Traits(1, key=f"k{number}", **traits) for number in range(MANY)]


def metered(desk):
    desk.driver.meter = WorkMeter()
    return desk


def hold_everything(desk, term=0.0):
    worker = desk.driver.open()
    while desk.driver.lease(worker, "q", 24, term).spans:
        pass
    assert desk.stats()["leased"] == MANY
    return worker


def kill_a_holder():
    desk = desk_with(keyed())
    desk.driver.kill(hold_everything(desk))
    metered(desk).wait(5)
    assert desk.stats()["ready"] == MANY


def test_a_dead_holder_gives_back_everything():
    kill_a_holder()


def test_the_meter_notices_a_turn_that_ends_every_lease(monkeypatch):
    renew = budget.Budget.renew

    def without_limit(self):
        renew(self)
        self.departures = 10**9

    monkeypatch.setattr(budget.Budget, "renew", without_limit)
    with pytest.raises(Breach, match="its bound is"):
        kill_a_holder()


def test_a_client_that_closes_gives_back_everything_and_is_then_forgotten():
    desk = desk_with(keyed())
    worker = hold_everything(desk)
    metered(desk).driver.close(worker)
    assert desk.stats()["ready"] == MANY
    assert worker not in desk.state.root.sessions


def test_leases_that_run_out_together():
    desk = desk_with(keyed())
    hold_everything(desk, term=4.0)
    metered(desk).wait(5)
    assert desk.stats()["ready"] == MANY


def test_a_wide_window_is_not_walked_for_each_lease():
    desk = metered(desk_with(keyed(), window=MANY - 100))
    for position in range(5):
        held = desk.take()
        assert held[1] == position
        turns = desk.driver.turns
        desk.settle(held)
    desk.take()
    assert desk.driver.turns - turns == 2


@pytest.mark.parametrize("key", ["", "k"])
def test_a_ready_message_behind_delayed_ones_after_a_restart(key):
    delayed = [Traits(1, key and f"{key}{number}", 1000.0 + number) for number in range(MANY)]
    desk = desk_with([*delayed, Traits(1)])
    desk.skip(7)
    metered(desk).stats()
    assert desk.stats()["oldest_ready_age"] == 7
    desk.driver.restart()
    assert desk.take()[1] == MANY


@pytest.mark.parametrize("chore", ["retention", "deletion", "move", "expiry"])
def test_chores_on_a_long_queue(chore):
    desk = metered(desk_with(keyed(ttl=2.0 * (chore == "expiry")), history=5))
    desk.command(commands.CreateQueue("other", {}))
    if chore == "retention":
        desk.command(commands.Configure("q", {"retention": 1.0}))
    elif chore == "deletion":
        desk.command(commands.DeleteQueue("q"))
    elif chore == "move":
        desk.command(commands.StartMove("q", "other"))
    queue = desk.state.queues[1]
    desk.driver.run_until(lambda: not queue.row.unfinished)
    assert desk.stats("other")["ready"] == MANY * (chore == "move")


def test_dedup_ids_and_history_that_all_grow_old_at_once():
    traits = [Traits(1, dedup_id=f"{Random(number).random()}") for number in range(MANY)]
    desk = desk_with(traits, history=2, dedup_window=2)
    while (granted := desk.driver.lease(desk.session, "q", 24, 0.0)).spans:
        acks = [Settlement(granted.lease, span.position, 1) for span in granted.spans]
        desk.driver.commit(desk.session, settlements=tuple(acks[::2]))
        desk.command(commands.Purge("q", 0, granted.spans[-1].position + 1))
    history = metered(desk).state.named["q"].history
    desk.driver.run_until(
        lambda: not (history.rows or history.dedup_ids.in_order or desk.state.archive.sheets)
    )


def test_many_idle_queues_with_alarms():
    desk = desk_with([])
    for number in range(MANY // 3):
        desk.command(commands.CreateQueue(f"q{number}", {"retention": 1000.0}))
        desk.enqueue_runs([Traits(1, delay=20.0)], f"q{number}")
    desk.wait(1)
    metered(desk).wait(21)
    assert not any(queue.row.delayed for queue in desk.state.queues.values())


@pytest.mark.parametrize("ending", ["time", "messages", "deletion"])
def test_many_parked_dequeues(ending):
    desk = desk_with([])
    worker = desk.driver.open()
    parked = [desk.driver.park(worker, slot, "q", 3.0) for slot in range(MANY)]
    metered(desk).wait(1)
    if ending == "messages":
        for _ in range(3):
            desk.enqueue_runs([Traits(MANY // 3)])
    elif ending == "deletion":
        desk.command(commands.DeleteQueue("q"))
    else:
        desk.wait(2.5)
    replies = [desk.driver.replies[request] for request in parked]
    if ending == "deletion":
        assert all(type(reply) is messages.Refused for reply in replies)
    else:
        assert sum(len(reply.spans) for reply in replies) == MANY * (ending == "messages")


def test_many_sessions_that_fall_silent(monkeypatch):
    monkeypatch.setattr("blizzard.actors.master.sessions.presence.SILENCE_SECONDS_MAX", 1)
    desk = desk_with([])
    for _ in range(MANY):
        desk.driver.kill(desk.driver.open())
    metered(desk).driver.run_until(lambda: len(desk.state.root.sessions) == 1)


def test_the_status_of_many_queues_with_messages():
    desk = Desk(Driver(Random(0), tuning=TUNING))
    driver = desk.driver
    for name in map(str, range(MANY // 3)):
        desk.command(commands.CreateQueue(name, {}))
        driver.commit(desk.session, entries=(driver.entry(desk.session, name, (Traits(1),)),))
    # Ticks, so that no checkpoint is overdue.
    desk.wait(1)
    metered(desk)
    assert len(driver.ask(desk.session, messages.GetStatus).value["queues"]) == MANY // 3 + 1
