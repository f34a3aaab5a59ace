"""The master's side of results, waits and dependencies."""

from random import Random

import pytest

from blizzard.actors.master import budget
from blizzard.actors.master.commits import inputs
from blizzard.actors.master.state.steps.resolving import Resolving
from blizzard.actors.master.timers import pruning
from blizzard.actors.runtime.storage.volume import Tuning
from blizzard.wire import commands, limits, messages
from blizzard.wire.errors import (
    InvalidArgument,
    MessageNotFound,
    MessageTooLarge,
    NotAllowed,
    NotDone,
)
from blizzard.wire.values import Settlement, Traits, Verdict
from blizzard.wire.versions import FIRST_VERSION, VERSION
from tests.model.desk import Desk
from tests.model.driver import Driver


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(pruning, "_SHEET_ROWS", 16)
    monkeypatch.setattr(budget, "_RUNS_A_TURN", 6)


def new_desk(archive_bytes=2**30, version=VERSION, seed=0, **settings):
    tuning = Tuning(
        segment_bytes=4096, page_rows=4, checkpoint_changes=50, archive_bytes=archive_bytes
    )
    return Desk(Driver(Random(seed), version, tuning), **settings)


def finish(desk, count):
    """Returns each id with its result."""
    ids = [desk.enqueue() for _ in range(count)]
    for id in ids:
        desk.ack(desk.take(), b"%d" % id[1])
    return {id: b"%d" % id[1] for id in ids}


def is_clean(desk):
    tables = vars(desk.state.dependencies)
    return not any(tables.values())


def to_shared_queue(desk, _id):
    desk.command(commands.CreateQueue("shared", {}))
    desk.command(commands.Configure("q", {"dead_queue": "shared"}))
    desk.settle(desk.take(), Verdict.REJECT)


def ack_in_shared_queue(desk, id):
    to_shared_queue(desk, id)
    desk.ack(desk.take("shared"), b"no success")


def ack_after_a_move(desk, _id):
    desk.command(commands.CreateQueue("other", {}))
    desk.command(commands.StartMove("q", "other"))
    desk.wait(1)
    desk.ack(desk.take("other"), b"moved")


def ack_with_no_history(desk, _id):
    desk.command(commands.Configure("q", {"history": 0}))
    desk.ack(desk.take(), b"r")


# Each with what a waiter hears, and how a dependant's error ends.
ENDINGS = {
    "ack": (lambda desk, _: desk.ack(desk.take(), b"r"), b"r", None),
    "move": (ack_after_a_move, b"moved", None),
    "no history": (ack_with_no_history, "forgotten", None),
    "reject": (lambda desk, _: desk.settle(desk.take(), Verdict.REJECT), "dead", "is dead"),
    "shared": (to_shared_queue, "dead", "is dead"),
    "acked letter": (ack_in_shared_queue, "dead", "is dead"),
    "ttl": (lambda desk, _: desk.wait(3), "expired", "expired"),
    "retention": (
        lambda desk, _: desk.command(commands.Configure("q", {"retention": 0.1})),
        "expired",
        "expired",
    ),
    "cancel": (lambda desk, id: desk.command(commands.Cancel(id)), "cancelled", "was cancelled"),
    "purge": (lambda desk, _: desk.command(commands.Purge("q")), "cancelled", "was cancelled"),
    "delete": (
        lambda desk, _: desk.command(commands.DeleteQueue("q")),
        "forgotten",
        "was cancelled",
    ),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_a_wait_ends_however_its_message_does(name):
    end, heard, _ = ENDINGS[name]
    desk = new_desk()
    id = desk.enqueue(ttl=3.0)
    request = desk.await_([id], 60.0)
    assert request not in desk.driver.replies
    end(desk, id)
    desk.wait(1)
    assert desk.fates(request) == desk.results(id) == {id: heard}
    assert not desk.driver.master._endings.watched


@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize("name", ENDINGS)
def test_a_dependant_goes_on_or_dies_however_its_input_ends(name, is_late):
    end, heard, words = ENDINGS[name]
    desk = new_desk()
    desk.command(commands.CreateQueue("next", {}))
    id = desk.enqueue(ttl=3.0)
    if not is_late:
        desk.enqueue_runs([Traits(1, after=(id,))], "next")
        desk.driver.restart()
        assert desk.stats("next")["delayed"] == 1
    end(desk, id)
    desk.wait(1)
    if is_late and heard == "forgotten":
        with pytest.raises(MessageNotFound):
            desk.enqueue_runs([Traits(1, after=(id,))], "next")
    else:
        if is_late:
            desk.enqueue_runs([Traits(1, after=(id,))], "next")
        report = desk.driver.ask(desk.session, messages.Track, (3, 0)).value
        expected = ("dead", f"it waited for 1-0, which {words}") if words else ("ready", None)
        assert (report["state"], report["error"]) == expected
        desk.command(commands.Cancel((3, 0)))
    assert is_clean(desk)


def test_a_dependants_own_delay_ttl_and_key_still_count():
    desk = new_desk()
    first = desk.enqueue()
    delayed = desk.enqueue(key="k", delay=5.0, after=(first,))
    behind, brief = desk.enqueue(key="k"), desk.enqueue(ttl=1.0, after=(delayed,))
    desk.settle(desk.take())
    desk.wait(4.5)
    assert not desk.driver.lease(desk.session, "q", 1, 0.0).spans
    desk.wait(1)
    assert desk.take()[1] == delayed[1]
    assert [desk.track(id) for id in (behind, brief)] == ["ready", "expired"]


@pytest.mark.parametrize(("key", "window"), [("k", None), ("", 1)])
def test_a_redriven_dependant_does_not_block_an_input_that_died_after_it(key, window):
    desk = new_desk(window=window)
    first, second = desk.enqueue(key=key), desk.enqueue(key=key)
    total = desk.enqueue(key=key, after=(first, second))
    last = desk.enqueue(key=key, after=(total,))
    for _ in range(2):
        desk.settle(desk.take(), Verdict.REJECT)
    desk.command(commands.Redrive("q"))
    desk.driver.restart()
    for id in (first, second, total, last):
        desk.settle(desk.take())
        assert desk.track(id) == "done"
    assert is_clean(desk)
    assert desk.stats()["delayed"] == desk.stats()["bytes"] == 0


def test_a_fan_in_is_bounded_and_uses_up_its_turn(monkeypatch):
    monkeypatch.setattr(inputs, "COMMIT_AFTER_IDS_MAX", 50)
    desk = new_desk()
    desk.enqueue_runs([Traits(51)])
    ids = tuple((1, position) for position in range(51))
    with pytest.raises(MessageTooLarge, match="at most 50 ids"):
        desk.enqueue(after=ids)
    shares, look_up = [], inputs.Inputs.look_up

    def note_share(*arguments):
        shares.append(desk.driver.master._budget.commits)
        return look_up(*arguments)

    monkeypatch.setattr(inputs.Inputs, "look_up", note_share)
    desk.enqueue(after=ids[:50])
    assert len(shares) == 1
    assert shares[0] <= 0, "no other heavy commit can follow in that turn"


def test_a_repeated_dedup_id_waits_for_nothing():
    desk = new_desk()
    first, other = desk.enqueue(dedup_id="d"), desk.enqueue()
    assert desk.enqueue(dedup_id="d", after=(other,)) == first
    assert is_clean(desk)


def test_an_ack_can_enqueue_a_dependant_of_itself_with_no_history():
    desk = new_desk(history=0)
    id, held = desk.enqueue(), desk.take()
    entry = desk.driver.entry(desk.session, "q", (Traits(1, after=(id,)),))
    ack = Settlement(*held, 1, results=(b"r",))
    desk.driver.commit(desk.session, entries=(entry,), settlements=(ack,))
    assert (desk.track((1, 1)), desk.results(id)) == ("ready", {id: b"r"})


def test_results_in_the_archive_are_read_and_kept_for_a_dependant():
    desk = new_desk(history=20)
    results = finish(desk, 100)
    desk.wait(2)
    assert desk.state.archive.size
    assert desk.results(*results) == results
    some = dict(list(results.items())[::3])
    total = desk.enqueue(after=tuple(some))
    desk.driver.run_until(lambda: not desk.state.archive.size)
    desk.driver.restart()
    assert desk.results(*results) == dict.fromkeys(results, "forgotten") | some
    desk.settle(desk.take())
    assert desk.track(total) == "done"
    assert is_clean(desk)


def test_the_cap_on_history_cuts_results_and_memory_keeps_up_with_their_bytes():
    desk = new_desk(archive_bytes=200_000)
    for _ in range(30):
        desk.enqueue_runs([Traits(100)])
        granted = desk.driver.lease(desk.session, "q", 100, 0.0)
        ack = Settlement(granted.lease, granted.spans[0].position, 100, results=(b"r" * 500,) * 100)
        desk.driver.commit(desk.session, settlements=(ack,))
        assert len(list(desk.state.named["q"].history.rows.items(0))) <= 2
    assert desk.results((1, 0), (1, 2999)) == {(1, 0): "forgotten", (1, 2999): b"r" * 500}


@pytest.mark.parametrize("ending", ["history", "deletion"])
def test_a_large_result_is_stored_for_its_history_and_its_dependants(ending):
    desk = new_desk(history=5)
    desk.command(commands.CreateQueue("next", {}))
    needed, other = desk.enqueue(), desk.enqueue()
    desk.enqueue_runs([Traits(1, after=(needed,))], "next")
    kept, dropped = desk.ack_large(desk.take()), desk.ack_large(desk.take())
    desk.wait(4)
    assert desk.results(needed, other) == {needed: (kept, 0), other: (dropped, 0)}
    if ending == "deletion":
        desk.command(commands.DeleteQueue("q"))
    desk.wait(3)
    desk.driver.restart()
    catalog = desk.state.catalog
    assert desk.results(needed, other) == {needed: (kept, 0), other: "forgotten"}
    assert catalog.batches.get(dropped) is None
    assert copies_of(desk, kept) == 2
    desk.settle(desk.take("next"))
    assert not catalog.batches


def copies_of(desk, batch):
    catalog = desk.state.catalog
    return catalog.placement_groups[catalog.batches[batch].placement_group].copies_wanted


@pytest.mark.parametrize("is_source_deleted", [False, True])
def test_large_results_are_kept_as_well_as_the_queue_that_their_dependant_moves_to(
    is_source_deleted,
):
    desk = new_desk(tolerate=0)
    desk.command(commands.CreateQueue("failed", {"tolerate": 2}))
    desk.command(commands.Configure("q", {"dead_queue": "failed"}))
    desk.enqueue(after=tuple(desk.enqueue() for _ in range(20)))
    batches = [desk.ack_large(desk.take()) for _ in range(20)]
    assert {copies_of(desk, batch) for batch in batches} == {1}
    desk.settle(desk.take(), Verdict.REJECT)
    if is_source_deleted:
        desk.command(commands.DeleteQueue("q"))
    desk.driver.restart()
    desk.wait(15)
    assert {copies_of(desk, batch) for batch in batches} == {3}
    assert not desk.state.dependencies.has_chores


@pytest.mark.parametrize("letters", ["next.dead", "failed"])
def test_the_late_result_of_a_redriven_input_is_kept_for_the_dependants_that_it_failed(letters):
    desk = new_desk(tolerate=0)
    desk.command(commands.CreateQueue("failed", {"tolerate": 2}))
    desk.command(
        commands.CreateQueue("next", {"dead_queue": "failed"} if letters == "failed" else {})
    )
    needed = desk.enqueue()
    for _ in range(20):
        desk.enqueue(after=(needed,))
    desk.enqueue_runs([Traits(1, after=(needed,))], "next")
    desk.settle(desk.take(), Verdict.REJECT)
    desk.command(commands.RedriveSome("q", (needed,)))
    batch = desk.ack_large(desk.take())
    wanted = desk.state.named[letters].row.settings.copies
    assert copies_of(desk, batch) == wanted > 1
    desk.command(commands.DeleteQueue("q"))
    desk.wait(15)
    desk.driver.restart()
    assert needed[0] not in desk.state.queues and copies_of(desk, batch) == wanted
    desk.command(commands.Redrive("next"))
    assert desk.results(needed) == {needed: (batch, 0)}
    desk.settle(desk.take("next"))
    assert not desk.state.catalog.batches and is_clean(desk)


def test_a_deleted_queue_answers_for_a_result_until_its_moved_dependant_does(monkeypatch):
    desk = new_desk(tolerate=0)
    desk.command(commands.CreateQueue("failed", {}))
    desk.command(commands.CreateQueue("next", {"dead_queue": "failed"}))
    needed = desk.enqueue()
    desk.enqueue_runs([Traits(1, after=(needed,))], "next")
    batch, held = desk.ack_large(desk.take()), desk.take("next")
    number = desk.state.named["next"].row.id
    with monkeypatch.context() as behind:
        behind.setattr(Resolving, "resolve", lambda *_: None)
        behind.setattr(type(desk.driver.master), "tick_interval", lambda _: 0.05)
        desk.settle(held, Verdict.REJECT)
        desk.command(commands.DeleteQueue("next"))
        desk.wait(15)
        assert copies_of(desk, batch) == 2
    desk.wait(15)
    assert number not in desk.state.queues and copies_of(desk, batch) == 2


def test_results_that_make_no_sense_are_refused():
    desk = new_desk()
    desk.command(commands.CreateQueue("other", {}))
    id, held = desk.enqueue(), desk.take()
    for name, result in [("result:other", (0, 0)), ("result:q", (0, 1)), ("result:q", b"r")]:
        with pytest.raises(InvalidArgument):
            desk.ack_large(held, name, result)
    with pytest.raises(InvalidArgument):
        desk.ack(held, (0, 0))
    assert desk.track(id) == "leased"


def test_the_first_version_refuses_what_its_standbys_could_not_read():
    desk = new_desk(version=FIRST_VERSION)
    id, held = desk.enqueue(), desk.take()
    nack = Settlement(*held, 1, Verdict.NACK, text="x" * 1001)
    for call in (
        lambda: desk.ack(held, b"r"),
        lambda: desk.enqueue(after=(id,)),
        lambda: desk.driver.commit(desk.session, settlements=(nack,)),
        lambda: desk.command(commands.RedriveSome("q", (id,))),
    ):
        with pytest.raises(NotDone, match="upgrade"):
            call()


def test_a_wait_that_is_not_repeated_lapses_and_frees_its_share(monkeypatch):
    monkeypatch.setattr(limits, "CLIENT_AWAITED_IDS_MAX", 1)
    desk = new_desk()
    id = desk.enqueue()
    request = desk.await_([id], 1000.0)
    with pytest.raises(NotAllowed, match="wait for fewer"):
        desk.driver.ask(desk.session, messages.Await, ((*id, 1),), 0.0)
    desk.wait(7.5)
    assert desk.fates(request) == desk.results(id) == {}


def test_peek_finds_held_messages_and_a_queues_letters_in_both_dead_queues():
    desk = new_desk()
    ids = [desk.enqueue() for _ in range(4)]
    desk.settle(desk.take(), Verdict.REJECT)
    to_shared_queue(desk, None)
    desk.enqueue_runs([Traits(1)], "shared")
    desk.take()

    def peek(after, only):
        granted = desk.driver.ask(desk.session, messages.Peek, "q", 10, after, only)
        return [span.first_id for span in granted.spans]

    assert [peek(after, "dead") for after in (None, ids[1], ids[0])] == [[ids[1]], [ids[0]], []]
    assert peek(None, "leased") == [ids[2]]
    assert desk.command(commands.RedriveSome("q", (*ids, (3, 1)))) == 2


@pytest.mark.parametrize("seed", range(15))
def test_random_graphs_end_as_a_simple_model_says(seed):
    random, desk = Random(seed), new_desk(seed=seed)
    states, inputs = {}, {}

    def settle_model():
        for id in sorted(states):
            failed = any(states[each] in ("dead", "cancelled") for each in inputs[id])
            if states[id] == "waiting" and failed:
                states[id] = "dead"

    def can_go(id):
        return states[id] == "waiting" and all(states[each] == "done" for each in inputs[id])

    for _ in range(150):
        action = random.choices(["add", "take", "cancel", "redrive", "restart"], [9, 9, 1, 3, 1])[0]
        id = random.choice(list(states)[-12:]) if states else None
        if action == "add" or id is None:
            after = tuple(random.sample(list(states)[-8:], min(len(states), random.randint(0, 2))))
            id = desk.enqueue(after=after, priority=seed % 2 * random.randint(0, 1))
            states[id], inputs[id] = "waiting", after
        elif action == "take" and any(map(can_go, states)):
            granted = desk.driver.lease(desk.session, "q", 1, 0.0)
            id, held = granted.spans[0].first_id, (granted.lease, granted.spans[0].position)
            assert can_go(id)
            states[id] = random.choice(["done", "done", "done", "dead"])
            desk.ack(held, b"r") if states[id] == "done" else desk.settle(held, Verdict.REJECT)
        elif action == "cancel" and desk.command(commands.Cancel(id)):
            states[id] = "cancelled"
        elif action == "redrive" and desk.command(commands.RedriveSome("q", (id,))):
            states[id] = "waiting"
        elif action == "restart":
            desk.skip(1)
        settle_model()
        assert desk.stats()["ready"] == sum(map(can_go, states))
    ended = {id: b"r" if each == "done" else each for id, each in states.items()}
    assert desk.results(*states) == {id: each for id, each in ended.items() if each != "waiting"}
    for id in states:
        desk.command(commands.Cancel(id))
    assert is_clean(desk)
    assert desk.stats()["delayed"] == 0
