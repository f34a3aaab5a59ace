"""What the master keeps of messages that are gone, and for how long."""

from random import Random

import pytest

from blizzard.wire import commands
from blizzard.wire.errors import MessageNotFound
from blizzard.wire.values import Verdict
from tests.model.desk import Desk


def test_messages_sent_singly_and_finished_in_any_order_share_one_row():
    desk = Desk()
    ids = [desk.enqueue() for _ in range(100)]
    held = [desk.take() for _ in ids]
    Random(1).shuffle(held)
    for each in held:
        desk.settle(each)
    desk.driver.restart()
    assert len(list(desk.state.named["q"].history.rows.items(0))) == 1
    assert {desk.track(each) for each in ids} == {"done"}


def test_history_is_pruned_but_never_the_way_to_a_message_that_lives():
    desk = Desk(history=2, dedup_window=1)
    done, dead = desk.enqueue(dedup_id="done"), desk.enqueue(dedup_id="dead")
    desk.settle(desk.take())
    desk.settle(desk.take(), Verdict.REJECT)
    desk.wait(5)
    assert desk.track(dead) == desk.track(None, "q", "dead") == "dead"
    for gone in ([done], [None, "q", "done"]):
        with pytest.raises(MessageNotFound):
            desk.track(*gone)
    desk.settle(desk.take("q.dead"))
    desk.wait(10)
    assert desk.state.pool.count == 0


def test_the_place_that_a_message_moved_to_is_no_id():
    desk = Desk()
    queue, position = desk.enqueue()
    desk.settle(desk.take(), Verdict.REJECT)
    desk.driver.commit(desk.session, command=commands.Redrive("q"))
    for state in ("ready", "done"):
        assert desk.track((queue, position)) == state
        for never_issued in ((queue + 1, 0), (queue, position + 1)):
            with pytest.raises(MessageNotFound):
                desk.track(never_issued)
        if state == "ready":
            desk.settle(desk.take())


def test_a_deleted_queue_leaves_nothing_behind_even_across_a_restart():
    desk = Desk()
    for number in range(20):
        desk.enqueue(dedup_id=str(number), ttl=100.0)
    desk.settle(desk.take(), Verdict.REJECT)
    desk.take()
    desk.driver.commit(desk.session, command=commands.DeleteQueue("q"))
    desk.driver.restart()
    desk.wait(3)
    assert (
        desk.state.pool.count,
        desk.state.root.queue_rows,
        desk.state.root.placement_groups,
    ) == (0, {}, {})


def test_a_delayed_message_that_comes_due_is_never_beside_its_successor():
    for settings, traits in [({"window": 1}, {}), ({}, {"key": "k"})]:
        desk = Desk(**settings)
        first = desk.enqueue(delay=1.0, **traits)
        desk.enqueue(**traits)
        assert not desk.driver.lease(desk.session, "q", 9, 0.0).spans
        desk.wait(1)
        spans = desk.driver.lease(desk.session, "q", 9, 0.0).spans
        assert [(span.first_id, span.count) for span in spans] == [(first, 1)]
