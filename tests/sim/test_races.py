"""Races between stores, commits, reports and deletes, each played on purpose."""

from itertools import permutations
from unittest.mock import patch

import pytest

from blizzard.actors.client.core.calls import Write
from blizzard.actors.master.commits.decider import Commits
from blizzard.actors.master.leasing.dequeue import Dequeue
from blizzard.actors.master.replicas.inventory import Inventory
from blizzard.actors.master.replicas.membership import Membership
from blizzard.actors.master.state.tables import Session, State
from blizzard.actors.node.batch_store import BatchStore
from blizzard.actors.runtime.storage.log import Log
from blizzard.actors.runtime.storage.space import Space
from blizzard.actors.runtime.storage.volume import Storage
from blizzard.wire.commands import Configure, Purge, Retire
from blizzard.wire.errors import BlizzardError, CannotStart, NotDone, OutcomeUnknown
from blizzard.wire.messages import (
    Commit,
    Copied,
    Decided,
    Delete,
    Granted,
    Heartbeat,
    Holdings,
    Store,
)
from blizzard.wire.values import NUMBER_MAX, Settlement
from tests.harness.simulator.ending import Stuck
from tests.harness.simulator.inspection import held
from tests.harness.simulator.stage import QUEUE, staged


def store_without_commit(stage, client):
    """The call, its batch, and the commits that are held back."""
    commits = stage.intercept(stage.cluster.master, Commit)
    call = stage.enqueue(client, b"second")
    stage.until(lambda: commits.events)
    return call, commits.events[0].message.entries[0].batch, commits


def set_tolerate(stage, tolerate):
    stage.command(Configure(QUEUE, {"tolerate": tolerate}))


def test_batch_reported_before_its_commit_is_kept(stage):
    call, batch, commits = store_without_commit(stage, stage.admin)
    stage.world.run_for(6)
    assert len(stage.holders(batch)) == 2
    commits.release()
    stage.finish(call)
    assert stage.drain() == [b"first", b"second"]


def test_void_batch_is_collected_and_its_late_commit_refused(stage):
    call, batch, commits = store_without_commit(stage, stage.client(timeout=1.0))
    stage.until(lambda: not stage.holders(batch))
    assert isinstance(call.exception(), OutcomeUnknown)
    commits.release()
    stage.world.run_for(0.1)
    assert stage.queue_status()["ready"] == 1


def test_master_restored_from_a_backup_stops_and_deletes_nothing(stage):
    master = stage.cluster.master
    backup = master.back_up()
    stage.admin = stage.client()
    stage.fill(5)
    stage.admin.kill()
    before = [held(node) for node in stage.cluster.nodes]
    own = master.swap(backup)
    master.start()
    stage.world.run_for(5)
    assert [type(error) for _, error in stage.exits] == [CannotStart]
    assert [held(node) for node in stage.cluster.nodes] == before
    master.swap(own)
    master.start()
    stage.admin = stage.client()
    assert stage.drain() == stage.sent


def test_old_report_does_not_revive_a_deleted_copy(stage):
    (batch,) = stage.batches()
    reports = stage.intercept(stage.cluster.master, Holdings)
    stage.until(lambda: len({each.message.node for each in reports.events}) == 3)
    set_tolerate(stage, 0)
    stage.until(lambda: len(stage.holders(batch)) == 1)
    holders = stage.holders(batch)
    reports.release()
    stage.world.run_for(3)
    assert stage.holders(batch) == holders
    assert stage.drain() == [b"first"]


def test_old_report_does_not_strike_a_newer_copy(stage):
    reports = stage.intercept(stage.cluster.master, Holdings)
    stage.until(lambda: len({each.message.node for each in reports.events}) == 3)
    stage.fill(1)
    reports.release()
    stage.world.run_for(0.02)
    assert stage.status()["safe"]


def test_late_delete_spares_a_copy_made_since():
    with staged(nodes=2) as stage:
        deletes = [stage.intercept(node, Delete) for node in stage.cluster.nodes]
        set_tolerate(stage, 0)
        stage.until(lambda: any(each.events for each in deletes))
        set_tolerate(stage, 1)
        stage.converge()
        for each in deletes:
            each.release()
        stage.world.run_for(0.02)
        assert len(stage.holders(stage.batches()[0])) == 2


def test_batch_finished_before_the_nodes_rejoin_is_deleted_as_they_do(stage):
    (batch,), master = stage.batches(), stage.cluster.master
    master.kill()
    master.start()
    stage.lose(Heartbeat)
    stage.command(Purge(QUEUE))
    stage.world.run_for(0.2)
    assert (stage.batches(), len(stage.holders(batch))) == ([], 2)
    stage.lose_nothing()
    stage.until(lambda: not stage.holders(batch), within=0.6)


def test_copy_whose_report_was_lost_is_collected_though_nothing_else_happens(stage):
    (batch,), network = stage.batches(), stage.cluster.network
    stage.world.run_for(4)
    stage.lose(Copied)
    network.cut([stage.holders(batch)[0].name], ["master"])
    stage.until(lambda: len(stage.holders(batch)) == 3)
    network.mend()
    stage.until(lambda: len(stage.holders(batch)) == 2, within=10)


def test_failed_store_neither_blocks_later_commits_nor_comes_late(stage):
    client = stage.client(timeout=1.0)
    stage.finish(stage.enqueue(client, b"second"))
    stores = [stage.intercept(node, Store) for node in stage.cluster.nodes]
    failing = stage.enqueue(client, b"failing")
    stage.world.run_for(0.9)
    following = stage.enqueue(client, b"third")
    with pytest.raises(NotDone):
        stage.finish(failing)
    for each in stores:
        each.release()
    stage.finish(following)
    stage.converge()
    assert stage.drain() == [b"first", b"second", b"third"]


def test_retry_across_a_restart_gives_one_message_and_the_same_id(stage):
    master = stage.cluster.master
    stage.lose(Decided)
    call = stage.enqueue(stage.admin, b"second")
    stage.until(lambda: len(stage.batches()) == 2)
    master.cut_power()
    stage.lose_nothing()
    master.start()
    assert stage.finish(call, within=5) == [f"{stage.first_place[0]}-1"]
    assert stage.drain() == [b"first", b"second"]


def test_retried_ack_is_not_taken_for_a_lost_lease(stage):
    (taken,) = stage.finish(stage.take(stage.admin))
    stage.lose(Decided, 1)
    stage.finish(stage.begin(stage.admin, Write(settlements=(Settlement(taken.lease, 0, 1),))), 5)


def test_commit_whose_session_expired_ends_unknown_and_is_not_resent():
    with staged(session_seconds=1.5) as stage:
        client = stage.client()
        stage.lose(Decided)
        call = stage.enqueue(client, b"second")
        stage.until(lambda: len(stage.batches()) == 2)
        client.process.pause(3)
        stage.world.run_for(2.5)
        stage.lose_nothing()
        with pytest.raises(OutcomeUnknown):
            stage.finish(call)
        assert stage.drain() == [b"first", b"second"]


def test_lost_grant_is_given_again(stage):
    stage.lose(Granted, 1)
    taken = stage.finish(stage.take(stage.admin), within=2)
    assert [each.span.attempts for each in taken] == [1]


def test_grant_that_never_arrives_returns_at_no_cost(stage):
    stage.lose(Granted)
    call = stage.take(stage.client(timeout=0.5))
    stage.world.run_for(3)
    assert isinstance(call.exception(), BlizzardError)
    stage.lose_nothing()
    assert [each.span.attempts for each in stage.finish(stage.take(stage.admin))] == [1]


def test_commit_left_unsynced_by_a_kill_is_synced_before_it_is_answered(stage):
    master = stage.cluster.master
    stage.world.run_for(3)
    call, _, commits = store_without_commit(stage, stage.admin)
    commits.release()
    master.disk.syncs_to_fail = 1
    stage.until(lambda: stage.exits)
    master.start()
    # A checkpoint would save the commit by another route.
    with patch.object(Storage, "_checkpoint_due", return_value=False):
        stage.finish(call)
    master.kill()
    master.disk.cut_power(stage.world.random, luck=0)
    master.start()
    assert master.process
    assert stage.drain() == [b"first", b"second"]


def test_node_restored_before_it_is_missed_gets_its_copies_again():
    with staged(nodes=2, dead_after=30.0, audit_seconds=300.0) as stage:
        node = stage.cluster.nodes[0]
        backup = node.back_up()
        stage.fill(10)
        node.swap(backup)
        node.start()
        stage.until(lambda: held(node) == stage.batches(), within=2)


@pytest.mark.parametrize("retired", [True, False])
def test_commit_that_names_a_node_that_left_is_stored_again(stage, retired):
    operator, stage.admin = stage.admin, stage.client()
    stage.command(Configure(QUEUE, {}))
    call, batch, commits = store_without_commit(stage, operator)
    node = stage.holders(batch)[0]
    stage.lose(Commit, session=commits.events[0].message.session)
    commits.stop()
    if retired:
        stage.command(Retire(node.id))
    else:
        stage.cluster.remove(node)
    stage.world.run_for(3)
    stage.lose_nothing()
    assert stage.finish(call) != [f"{batch}-0"]
    assert stage.status()["safe"]
    assert stage.drain() == [b"first", b"second"]


def test_store_that_lands_after_its_delete_is_collected(stage):
    stores = [stage.intercept(node, Store) for node in stage.cluster.nodes]
    call = stage.enqueue(stage.admin, b"second")
    stage.until(lambda: any(each.events for each in stores))
    for each in stores:
        each.release()
    stage.finish(call)
    batch = stage.batches()[1]
    stage.drain()
    stage.until(lambda: not stage.holders(batch))
    for each in stores:
        each.release()
    stage.until(lambda: stage.holders(batch), within=0.1)
    stage.converge()
    assert stage.drain() == []


def test_acks_on_a_full_disk_draw_on_the_reserve():
    # Preallocated files would lend their space first.
    with patch.object(Log, "_preallocate"), staged() as stage:
        stage.cluster.master.disk.squeeze(0)
        assert stage.drain() == [b"first"]


def with_argument(method, position, value):
    """The method, with one of its arguments overruled."""
    return lambda *given: method(*given[:position], value, *given[position + 1 :])


def well_kept_without(owner, check):
    """`Commits._is_well_kept` less one of its checks, which its other users still get."""
    real = Commits._is_well_kept

    def is_well_kept(*arguments):
        with patch.object(owner, check, lambda *_: True):
            return real(*arguments)

    return is_well_kept


def collect_every_unlisted(inventory, node, batches, _now):
    inventory._copying.delete_soon([(batch, (node,)) for batch in batches])
    return 0


def on_stage(test, *arguments):
    def play():
        with staged() as stage:
            test(stage, *arguments)

    return play


RULES = {
    "reserved batches are kept": (
        (Inventory, "_judge_orphans", collect_every_unlisted),
        on_stage(test_batch_reported_before_its_commit_is_kept),
    ),
    "void ids cannot be committed": (
        (Commits, "_is_well_kept", well_kept_without(Session, "may_commit")),
        on_stage(test_void_batch_is_collected_and_its_late_commit_refused),
    ),
    "a master must hold what nodes saw": (
        (State, "has_history", lambda *_: True),
        on_stage(test_master_restored_from_a_backup_stops_and_deletes_nothing),
    ),
    "a report speaks only for earlier copies": (
        (Inventory, "_strike_missing", with_argument(Inventory._strike_missing, 4, NUMBER_MAX)),
        on_stage(test_old_report_does_not_strike_a_newer_copy),
    ),
    "a delete spares later generations": (
        (BatchStore, "drop", with_argument(BatchStore.drop, 2, NUMBER_MAX)),
        test_late_delete_spares_a_copy_made_since,
    ),
    "duplicates are answered from the log": (
        (Commits, "earlier_outcome", lambda *_: None),
        on_stage(test_retry_across_a_restart_gives_one_message_and_the_same_id),
    ),
    "unseen leases are taken back": (
        (Dequeue, "reconcile", lambda *_: None),
        on_stage(test_grant_that_never_arrives_returns_at_no_cost),
    ),
    "the last group is written again": (
        (Log, "_resume", lambda log, number, _, end, real=Log._resume: real(log, number, end, end)),
        on_stage(test_commit_left_unsynced_by_a_kill_is_synced_before_it_is_answered),
    ),
    "missing copies are struck": (
        (Inventory, "_strike_missing", lambda *_: None),
        test_node_restored_before_it_is_missed_gets_its_copies_again,
    ),
    "commits name only staying nodes": (
        (Commits, "_is_well_kept", well_kept_without(Membership, "is_staying")),
        on_stage(test_commit_that_names_a_node_that_left_is_stored_again, False),
    ),
    "orphans are collected": (
        (Inventory, "_judge_orphans", lambda *_: 0),
        on_stage(test_store_that_lands_after_its_delete_is_collected),
    ),
    "deletes wait for nodes to rejoin": (
        (Membership, "is_awaited", lambda *_: False),
        on_stage(test_batch_finished_before_the_nodes_rejoin_is_deleted_as_they_do),
    ),
    "a full disk gives up its reserve": (
        (Space, "release", lambda space: setattr(space, "_held", False)),
        test_acks_on_a_full_disk_draw_on_the_reserve,
    ),
}


@pytest.mark.parametrize("rule", RULES)
def test_race_is_lost_without_its_rule(rule, monkeypatch):
    removal, play = RULES[rule]
    monkeypatch.setattr(*removal)
    with pytest.raises((AssertionError, BlizzardError, Stuck)):
        play()


@pytest.mark.parametrize(
    ("removed", "kept"),
    list(permutations(["void ids cannot be committed", "commits name only staying nodes"])),
)
def test_rules_for_a_commit_are_taken_out_one_at_a_time(removed, kept, monkeypatch):
    (removal, _), (_, play) = RULES[removed], RULES[kept]
    monkeypatch.setattr(*removal)
    play()
