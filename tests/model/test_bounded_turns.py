"""With far more stored than a turn's budget covers, no turn does more than its bound."""

from random import Random

import pytest

from blizzard.actors.master import budget
from blizzard.actors.master.leasing import turns
from blizzard.actors.runtime.storage.volume import Tuning
from blizzard.wire import commands, messages
from blizzard.wire.values import Schedule, Settlement, Traits, Verdict
from tests.harness.simulator.breach import Breach
from tests.harness.simulator.plan import STEP_SIZES
from tests.harness.simulator.work import WorkMeter
from tests.model.desk import Desk
from tests.model.driver import Driver
from tests.model.topic_desk import TopicDesk

MANY = 3000
TENANTS = 1500
TUNING = Tuning(segment_bytes=2**18, page_rows=32, checkpoint_pages=16)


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
        before = desk.driver.turns
        desk.settle(held)
    desk.take()
    assert desk.driver.turns - before == 2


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


def of_tenants(count):
    return [Traits(count, tenant=f"t{number}") for number in range(TENANTS)]


def take_all(desk, key_runs=False):
    """Each message as its lease and position."""
    held = []
    while (granted := desk.driver.lease(desk.session, "q", 24, 0.0, key_runs)).spans:
        held += [(granted.lease, at.position + n) for at in granted.spans for n in range(at.count)]
    return held


def test_many_tenants_take_turns():
    desk = desk_with(of_tenants(2))
    desk.driver.restart()
    assert [metered(desk).take()[1] for _ in range(5)] == [0, 2, 4, 6, 8]
    assert len(desk.stats()["tenants"]) == 10


@pytest.mark.parametrize(
    ("setting", "limit"), [("tenant_concurrency", 1), ("tenant_rate", (1, 5.0))]
)
def test_many_tenants_at_their_limit(setting, limit):
    desk = desk_with(of_tenants(2), **{setting: limit})
    assert len(take_all(desk)) == TENANTS
    desk.driver.restart()
    desk.enqueue(priority=-1)
    assert metered(desk).take()[1] == 2 * TENANTS
    assert desk.stats()["held_back_by"] == setting
    if setting == "tenant_rate":
        desk.wait(6)
    else:
        desk.command(commands.Configure("q", {setting: 2}))
    assert desk.take()[1] % 2 == 1


def test_many_tenants_beyond_the_window():
    desk = metered(desk_with(of_tenants(1), window=1))
    assert [position for _, position in take_all(desk)] == [0]
    assert desk.stats()["held_back_by"] == "window"
    desk.enqueue(priority=1)
    desk.command(commands.Configure("q", {"window": None}))
    assert desk.take()[1] == TENANTS


def test_a_lane_that_is_parked_again_and_again_leaves_nothing_behind(monkeypatch):
    monkeypatch.setattr(turns, "_STALE_ENTRIES_MAX", 5)
    desk = desk_with([Traits(2, tenant="t")], window=1)
    for _ in range(50):
        desk.settle(*take_all(desk), Verdict.RELEASE)
    assert len(desk.driver.master._pickers.of(desk.state.named["q"]).turns._heaps["window"]) < 10


def test_many_keys_that_came_back_behind_a_held_message():
    desk = desk_with([Traits(2, f"k{number}", tenant="t") for number in range(MANY // 3)])
    held = take_all(desk, key_runs=True)
    for start in range(1, len(held), 20):
        lasts = [Settlement(*each, 1, Verdict.RELEASE) for each in held[start : start + 20 : 2]]
        desk.driver.commit(desk.session, settlements=tuple(lasts))
    desk.enqueue(tenant="t")
    assert metered(desk).take()[1] == len(held)
    desk.settle(held[6])
    assert desk.take()[1] == 7


def test_a_long_backlog_is_indexed_when_its_queue_becomes_ranked():
    desk = metered(desk_with(keyed()))
    desk.enqueue(priority=1)
    assert not desk.state.named["q"].row.is_indexing
    assert [desk.take()[1] for _ in range(3)] == [MANY, 0, 1]


def test_many_schedules_that_are_due_at_once():
    desk = desk_with([])
    for number in range(MANY // 3):
        desk.command(commands.SetSchedule(Schedule(f"s{number}", "q", b"", every=1.0)))
    # The second time, each is skipped, since its last run is unfinished.
    metered(desk).wait(2.5)
    assert desk.stats()["ready"] == MANY // 3
    page = desk.driver.ask(desk.session, messages.ListSchedules).value
    assert page["next"] and page["schedules"][0]["next_due"] > desk.driver.wall


@pytest.mark.parametrize("step", [1, 2], ids=["unfiltered", "every other"])
def test_a_long_replay_with_as_much_parked_behind_it_and_then_the_topics_end(step):
    desk = TopicDesk(Driver(Random(0), tuning=TUNING), retention=600)
    for start in range(0, MANY, 50):
        if start == MANY // 2:
            desk.subscribe(step=step, since=0.0)
        desk.publish(*keyed()[start : start + 50])
    metered(desk).finish_replay()
    assert desk.stats()["ready"] == MANY // step
    desk.command(commands.DeleteTopic("t"))
    desk.driver.run_until(
        lambda: sum(of.row.unfinished for of in desk.state.queues.values()) == MANY // step
    )


@pytest.mark.parametrize("shape", ["chain", "fan-out"])
@pytest.mark.parametrize("verdict", [Verdict.ACK, Verdict.REJECT])
def test_many_dependants_go_on_or_die(shape, verdict):
    desk = desk_with([Traits(1)])
    if shape == "chain":
        for position in range(MANY // 3):
            desk.enqueue(after=((1, position),))
    else:
        for _ in range(MANY // 150):
            desk.enqueue_runs([Traits(1, after=((1, 0),))] * 50)
    metered(desk).settle(desk.take(), verdict)
    if verdict == Verdict.ACK:
        assert desk.stats()["ready"] == (1 if shape == "chain" else MANY // 3)
    else:
        assert desk.stats()["dead"] == 1 + MANY // 3


def test_a_fan_in_lets_go_of_many_inputs():
    desk = desk_with(keyed())
    total = desk.enqueue(after=tuple((1, position) for position in range(MANY)))
    metered(desk).command(commands.Cancel(total))
    assert not desk.state.dependencies.is_used


def test_a_large_result_comes_for_many_dependants_that_have_died():
    desk = desk_with([Traits(1)])
    for _ in range(MANY // 150):
        desk.enqueue_runs([Traits(1, after=((1, 0),))] * 50)
    desk.settle(desk.take(), Verdict.REJECT)
    desk.command(commands.RedriveSome("q", ((1, 0),)))
    batch = metered(desk).ack_large(desk.take())
    assert desk.results((1, 0)) == {(1, 0): (batch, 0)} and desk.stats()["dead"] == MANY // 3


def test_a_fan_in_moves_to_another_queue():
    desk = desk_with(keyed())
    desk.command(commands.CreateQueue("failed", {}))
    desk.command(commands.Configure("q", {"dead_queue": "failed"}))
    desk.enqueue(after=tuple((1, position) for position in range(MANY)))
    metered(desk).command(commands.Cancel((1, 0)))
    assert desk.stats("failed")["ready"] == 1 and not desk.state.dependencies.has_chores


@pytest.mark.parametrize("ending", ["ack", "time"])
def test_many_waiters_for_one_message(ending):
    desk = desk_with([Traits(1)])
    requests = [desk.await_([(1, 0)], 3.0) for _ in range(MANY)]
    if ending == "ack":
        metered(desk).ack(desk.take(), b"r")
    else:
        metered(desk).wait(3.5)
    expected = {(1, 0): b"r"} if ending == "ack" else {}
    assert [desk.fates(request) for request in requests] == [expected] * MANY


def test_one_wait_for_many_runs():
    desk = metered(desk_with(keyed()))
    request = desk.await_([(1, position) for position in range(MANY)], 5.0)
    desk.command(commands.Cancel((1, MANY - 1)))
    assert desk.fates(request) == {(1, MANY - 1): "cancelled"}
