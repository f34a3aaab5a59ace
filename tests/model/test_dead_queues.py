"""A chosen dead queue, when either end is deleted, and moves out of it."""

import pytest

from blizzard.wire import commands, messages
from blizzard.wire.errors import InvalidArgument, MessageNotFound
from blizzard.wire.values import Traits, Verdict
from tests.model.desk import Desk


def with_dead_queue(source=(), target=()):
    desk = Desk(**dict(source))
    desk.command(commands.CreateQueue("failed", dict(target)))
    desk.command(commands.Configure("q", {"dead_queue": "failed"}))
    return desk


def bury(desk, queue="q"):
    entry = desk.driver.entry(desk.session, queue, (Traits(1),))
    id = desk.driver.commit(desk.session, entries=(entry,)).ids[0][:2]
    desk.settle(desk.take(queue), Verdict.REJECT)
    return id


def copies_wanted(desk):
    return [
        placement_group.copies_wanted
        for placement_group in desk.state.catalog.placement_groups.values()
    ]


def test_letters_outlive_their_source_and_are_kept_as_their_queues_want():
    desk = with_dead_queue({"tolerate": 0}, {"tolerate": 1})
    id = bury(desk)
    assert (desk.track(id), copies_wanted(desk)) == ("dead", [2])
    desk.command(commands.Configure("q", {"tolerate": 2}))
    assert copies_wanted(desk) == [3]
    desk.command(commands.DeleteQueue("q"))
    desk.wait(15)
    desk.driver.restart()
    assert id[0] not in desk.state.queues and copies_wanted(desk) == [2]
    desk.command(commands.Configure("failed", {"tolerate": 0}))
    assert copies_wanted(desk) == [1]
    desk.settle(desk.take("failed"))
    assert not desk.state.catalog.placement_groups


def test_status_names_the_queue_that_has_a_deleted_sources_lost_letters():
    desk = with_dead_queue()
    bury(desk)
    desk.command(commands.DeleteQueue("q"))
    desk.wait(1)
    desk.driver.nodes = ()
    desk.wait(6)
    warnings = desk.driver.ask(desk.session, messages.GetStatus).value["warnings"]
    assert "`blizzard abandon failed`" in warnings[0]


def test_the_twin_stands_in_while_the_chosen_queue_is_missing():
    desk = with_dead_queue({"history": 2})
    bury(desk)
    desk.command(commands.DeleteQueue("failed"))
    desk.wait(5)
    assert not desk.state.named["q"].history.rows and not desk.state.catalog.batches
    bury(desk)
    desk.command(commands.CreateQueue("failed", {}))
    bury(desk)
    assert (desk.stats()["dead"], desk.stats("failed")["ready"]) == (2, 1)


def test_a_cycle_cannot_be_closed_by_making_a_queue_again():
    desk = with_dead_queue()
    desk.command(commands.DeleteQueue("failed"))
    for target, reason in [("q", "come back"), ("absent", "must exist"), ("q.dead", "must exist")]:
        with pytest.raises(InvalidArgument, match=reason):
            desk.command(commands.CreateQueue("failed", {"dead_queue": target}))


def test_redrive_takes_back_only_the_queues_own_letters():
    desk = with_dead_queue()
    desk.command(commands.CreateQueue("other", {"dead_queue": "failed"}))
    ours, theirs = bury(desk), bury(desk, "other")
    desk.command(commands.Redrive("q"))
    assert (desk.track(ours), desk.track(theirs)) == ("ready", "dead")


def test_redrive_steps_through_the_chosen_queue_and_then_the_twin(monkeypatch):
    monkeypatch.setattr("blizzard.actors.master.commits.admin.RUNS_A_SWEEP_STEP", 2)
    desk = Desk()
    ids = [bury(desk) for _ in range(3)]
    desk.command(commands.CreateQueue("failed", {}))
    desk.command(commands.Configure("q", {"dead_queue": "failed"}))
    ids += [bury(desk) for _ in range(3)]
    bounds = ()
    while bounds is not None:
        bounds = desk.command(commands.Redrive("q", *bounds))["next"]
    assert [desk.track(id) for id in ids] == ["ready"] * 6


def test_a_letters_retention_counts_from_its_move():
    desk = with_dead_queue(target={"retention": 60})
    id = desk.enqueue()
    desk.skip(100)
    desk.settle(desk.take(), Verdict.REJECT)
    desk.skip(59)
    assert desk.track(id) == "dead"
    desk.wait(1)
    assert desk.track(id) == "expired"


def start_slow_move(desk):
    entry = desk.driver.entry(desk.session, "failed", (Traits(21),))
    desk.driver.commit(desk.session, entries=(entry,))
    desk.take("failed")
    desk.command(commands.StartMove("failed", "q", 2))


def test_a_move_keeps_its_rate_across_a_restart_and_leaves_held_and_later_messages():
    desk = with_dead_queue()
    start_slow_move(desk)
    desk.wait(2)
    assert desk.stats()["ready"] == 4
    desk.skip(100)
    assert desk.stats()["ready"] <= 6
    desk.wait(2)
    assert desk.stats()["ready"] <= 10
    late = desk.driver.entry(desk.session, "failed", (Traits(1),))
    desk.driver.commit(desk.session, entries=(late,))
    desk.wait(8)
    failed = desk.stats("failed")
    assert (failed["moves"][0]["state"], failed["moves"][0]["moved"]) == ("completed", 20)
    assert (failed["leased"], failed["ready"]) == (1, 1)
    spans = desk.driver.lease(desk.session, "q", 100, 0.0).spans
    assert [span.offset + n for span in spans for n in range(span.count)] == list(range(1, 21))


def test_a_move_fails_when_its_target_is_deleted():
    desk = with_dead_queue()
    start_slow_move(desk)
    desk.command(commands.DeleteQueue("q"))
    desk.wait(1)
    failed = desk.stats("failed")
    assert (failed["moves"][0]["state"], failed["ready"]) == ("failed", 20)


def test_a_letter_is_tracked_after_its_source_is_deleted_until_its_own_history_ends():
    desk = with_dead_queue(target={"history": 5})
    letter, left = bury(desk), desk.enqueue()
    desk.command(commands.DeleteQueue("q"))
    assert desk.track(letter) == "dead"
    desk.wait(2)
    desk.driver.restart()
    assert desk.track(letter) == "dead"
    with pytest.raises(MessageNotFound):
        desk.track(left)
    desk.settle(desk.take("failed"))
    desk.wait(2)
    assert desk.track(letter) == "done"
    desk.wait(6)
    assert not desk.state.root.dropped and not desk.state.forwarding


def test_a_message_is_tracked_through_a_deleted_twin():
    desk = Desk()
    desk.command(commands.CreateQueue("other", {}))
    id = bury(desk)
    desk.command(commands.StartMove("q.dead", "other"))
    desk.wait(1)
    desk.command(commands.DeleteQueue("q"))
    desk.wait(3)
    assert desk.track(id) == "ready" and desk.command(commands.Cancel(id))


def test_dead_counts_only_the_queues_own_letters_in_a_shared_dead_queue():
    desk = with_dead_queue()
    desk.command(commands.CreateQueue("other", {"dead_queue": "failed"}))

    def counts():
        return [desk.stats(queue)["dead"] for queue in ("q", "other", "failed")]

    for queue in ("q", "q", "q", "other"):
        bury(desk, queue)
    desk.driver.restart()
    assert counts() == [3, 1, 0]
    desk.settle(desk.take("failed"))
    desk.settle(desk.take("failed"), Verdict.REJECT)
    assert counts() == [1, 1, 1]
    desk.command(commands.Redrive("q"))
    assert counts() == [0, 1, 1]
