"""Results and dependencies, when messages are lost and servers fail."""

import pytest

from blizzard.actors.client.core.calls import Abandoned, Draft, ResultDraft, Wait, Write
from blizzard.actors.master.timers import pruning
from blizzard.wire.batch import Options
from blizzard.wire.commands import Abandon, Configure
from blizzard.wire.errors import MessageNotFound, NotEnoughNodes
from blizzard.wire.ids import parse_message_id
from blizzard.wire.messages import Await, Decided, Ended
from blizzard.wire.values import Settlement
from tests.harness.simulator.group.stage import staged_group
from tests.harness.simulator.stage import QUEUE

LARGE = b"large" * 300


def begin_ack(stage, result):
    [taken] = stage.finish(stage.take(stage.admin))
    drafts = (ResultDraft(f"result:{QUEUE}", [result], len(result)),) if result is LARGE else ()
    ack = Settlement(taken.lease, taken.span.position, 1, results=((0, 0) if drafts else result,))
    return stage.begin(stage.admin, Write(drafts, (ack,)))


def begin_wait(stage, id=None, seconds=25.0, client=None):
    return stage.begin(
        client or stage.client(), Wait(((*(id or stage.first_place), 1),), seconds, True)
    )


def result_of(stage, wait):
    [fate] = stage.finish(wait)
    return fate.results[0]


@pytest.mark.parametrize("lost", [Await, Ended, Decided])
@pytest.mark.parametrize("result", [b"small", LARGE], ids=["small", "large"])
def test_a_lost_message_only_delays_the_result(stage, lost, result):
    stage.lose(lost, 2)
    wait = begin_wait(stage)
    stage.world.run_for(0.1)
    stage.finish(begin_ack(stage, result))
    assert result_of(stage, wait) == result


def test_a_long_wait_is_woken_at_once_and_one_that_is_given_up_lapses(stage):
    client = stage.client()
    wait, given_up = begin_wait(stage, client=client), begin_wait(stage, client=client)
    stage.world.run_for(1)
    client.process.post(Abandoned(given_up))
    stage.world.run_for(20)
    assert len(stage.cluster.master.actor._endings._waiters) == 1
    stage.finish(begin_ack(stage, b"small"))
    assert stage.finish(wait, within=0.05)[0].results == (b"small",)


@pytest.mark.parametrize("step", range(8))
def test_a_power_cut_during_the_ack_tells_no_waiter_what_is_then_lost(stage, step):
    last = stage.send(b"last", after=(stage.first_place,))
    wait = begin_wait(stage)
    stage.world.run_for(0.1)
    ack = begin_ack(stage, b"small")
    stage.world.run_for(0.001 * step)
    stage.cluster.master.cut_power()
    stage.cluster.master.start()
    stage.finish(ack)
    assert result_of(stage, wait) == result_of(stage, begin_wait(stage)) == b"small"
    assert stage.state_of(last) == "ready"


def test_a_wait_a_result_and_a_dependant_outlast_a_failover():
    with staged_group() as stage:
        second = parse_message_id(stage.send(b"second"))
        stage.send(b"last", after=(stage.first_place, second))
        stage.finish(begin_ack(stage, LARGE))
        wait = begin_wait(stage, second)
        stage.world.run_for(0.1)
        leader = stage.roles()[0]
        leader.swap(leader.empty_directory())
        stage.finish(begin_ack(stage, b"small"))
        assert result_of(stage, wait) == b"small"
        assert result_of(stage, begin_wait(stage)) == LARGE
        assert stage.drain() == [b"last"]


def test_a_large_result_is_repaired_and_leaves_the_nodes_with_its_history(stage):
    stage.finish(begin_ack(stage, LARGE))
    [batch] = stage.batches()
    for _ in range(2):
        node = stage.holders(batch)[0]
        node.swap(node.empty_directory())
        node.start()
        stage.until(lambda: len(stage.holders(batch)) == 2)
    assert result_of(stage, begin_wait(stage)) == LARGE
    stage.command(Configure(QUEUE, {"history": 1}))
    stage.until(lambda: not stage.holders(batch))


def test_a_large_result_with_no_copy_left_can_be_abandoned(stage):
    stage.finish(begin_ack(stage, LARGE))
    for node in stage.holders(*stage.batches()):
        node.kill()
    with pytest.raises(NotEnoughNodes):
        stage.finish(begin_wait(stage, seconds=0.0, client=stage.client(timeout=5)))
    assert stage.command(Abandon(QUEUE, *stage.command(Abandon(QUEUE))["next"]))["next"] is None
    assert stage.batches() == []
    assert stage.finish(begin_wait(stage))[0].state == "forgotten"


def test_recover_delivers_no_result_and_holds_back_no_dependant(stage):
    second = parse_message_id(stage.send(b"second"))
    stage.send(b"last", after=(second,))
    stage.finish(begin_ack(stage, LARGE))
    stage.world.run_for(0.2)
    assert stage.recover(stage.cluster.nodes) == [(QUEUE, 1, 2)]
    stage.cluster.start()
    assert stage.drain() == [b"second", b"last"]


def test_writes_keep_their_order_while_one_waits_for_the_archive(stage, monkeypatch):
    monkeypatch.setattr(pruning, "_SHEET_ROWS", 2)
    stage.finish(begin_ack(stage, b"small"))
    stage.until(lambda: stage.cluster.master.actor.state.archive.size)
    first, unsent = stage.first_place, (stage.first_place[0], 999)
    afters = {b"a": (), b"b": (first,), b"refused": (first, unsent), b"c": (first,), b"d": ()}
    calls = [
        stage.begin(stage.admin, Write((Draft(QUEUE, [body], 1, [Options(after=after)]),)))
        for body, after in afters.items()
    ]
    stage.finish(calls[-1], within=0.2)
    assert type(calls[2].exception()) is MessageNotFound
    assert stage.drain() == [b"a", b"b", b"c", b"d"]
