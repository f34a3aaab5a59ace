"""At most one master confirms, and only one that holds all that was confirmed may lead."""

from functools import partial

import msgspec
import pytest

from blizzard.actors.master.failover.group_record import LEASE_SECONDS
from blizzard.actors.master.failover.leader import Deposed
from blizzard.wire.errors import BlizzardError
from blizzard.wire.messages import Delete, Welcome
from tests.harness.simulator.ending import Stuck
from tests.harness.simulator.group import sabotage
from tests.harness.simulator.group.etcd import ETCD
from tests.harness.simulator.group.stage import staged_group
from tests.harness.simulator.inspection import held


def test_leader_waits_for_a_silent_standby_until_etcd_has_dropped_it():
    with staged_group() as stage:
        leader, standby = stage.roles()
        stage.separate(leader.name, [standby.name, ETCD])
        call = stage.create("alone")
        stage.until_succeeded(leader)
        assert not call.done()
        stage.finish(call)
        assert "alone" in standby.state.named
        stage.require_nothing_lost()


def test_leader_waits_for_a_standby_that_a_failed_swap_may_yet_list():
    with staged_group() as stage:
        leader, standby = stage.roles()
        standby.kill()
        stage.fill(1)
        stage.world.run_for(0.5)
        swaps = []

        def lose_swap(old, new):
            swaps.append(partial(stage.etcd.swap, old, new, stage.etcd.grant()))
            stage.network.cut([leader.name], [ETCD])
            stage.separate(leader.name, [standby.name])
            del leader.registry.swap
            raise OSError("timed out")

        leader.registry.swap = lose_swap
        standby.start()
        stage.until(lambda: swaps)
        call = stage.create("alone")
        stage.world.run_for(0.9 * LEASE_SECONDS)
        assert not call.done()
        swaps[0]()
        stage.finish(call)
        assert stage.cluster.leader is standby
        stage.require_nothing_lost()


def test_leader_waits_for_a_standby_before_etcd_lists_it():
    with staged_group() as stage:
        leader, standby = stage.roles()
        standby.kill()
        stage.fill(1)
        # The leader is not told that its swap worked, and the standby gets nothing after it.
        check_listed = stage.etcd.on_write

        def on_write():
            check_listed()
            stage.separate(leader.name, [standby.name, ETCD])

        stage.etcd.on_write = on_write
        standby.start()
        stage.until(lambda: stage.cluster.is_listed(standby))
        stage.finish(stage.create("after"))
        assert stage.cluster.leader is standby
        assert "after" in standby.state.named


@pytest.mark.parametrize("way", ["both ways", "outwards", "inwards"])
def test_both_sides_of_a_partition_do_not_write(way):
    with staged_group() as stage:
        leader, standby = stage.roles()
        near, far = stage.client(), stage.client()
        stage.finish(stage.take(near))
        old_side = [leader.name, near.name, *(node.name for node in stage.cluster.nodes[:2])]
        new_side = [standby.name, ETCD, far.name, stage.admin.name, stage.cluster.nodes[2].name]
        if way != "inwards":
            stage.network.cut(old_side, new_side)
        if way != "outwards":
            stage.network.cut(new_side, old_side)
        stage.network.cut([leader.name], [ETCD])
        cut_off = stage.enqueue(near, b"old side")
        created = stage.create("new-side")
        stage.until_succeeded(leader)
        stage.finish(created)
        stage.world.run_for(3)
        assert not cut_off.done()
        stage.network.mend()
        stage.finish(cut_off)
        stage.until(lambda: stage.exits)
        assert [(machine, type(error)) for machine, error in stage.exits] == [(leader, Deposed)]
        assert "new-side" in standby.state.named
        stage.sent = [b"old side"]
        stage.require_nothing_lost()


def test_nodes_reject_the_older_master():
    with staged_group() as stage:
        leader, standby = stage.roles()
        [batch] = stage.batches()
        node = stage.holders(batch)[0]
        welcomes = stage.intercept(node, Welcome)
        stage.until(lambda: welcomes.events)
        welcomes.stop()
        old = welcomes.events[0]
        leader.process.pause(60)
        stage.until_succeeded(leader)
        stage.until(lambda: node.batch_store.seen.incarnation == standby.state.stamp.incarnation)
        stamp = msgspec.structs.replace(old.message.stamp, index=10**6)
        for message in (
            msgspec.structs.replace(old.message, stamp=stamp),
            Delete(node=node.id, stamp=stamp, batches=(batch,)),
        ):
            node.process.post(msgspec.structs.replace(old, message=message))
        stage.world.run_for(0.01)
        assert batch in held(node)
        assert standby.state.has_history(node.batch_store.seen)


def test_paused_leader_confirms_nothing_that_its_successor_lacks():
    with staged_group() as stage:
        leader, standby = stage.roles()
        loyal = stage.client()
        stage.finish(stage.enqueue(loyal, b"before"))
        # So it wakes to a client that knows no better, and to no news of the takeover.
        stage.separate(loyal.name, [standby.name])
        stage.separate(leader.name, [ETCD, *(node.name for node in stage.cluster.nodes)])
        leader.process.pause(3 * LEASE_SECONDS)
        taken = stage.take(loyal, 2)
        assert stage.consume(1) == [b"first"]
        stage.world.run_for(5 * LEASE_SECONDS)
        assert leader.leads and not taken.done()
        stage.network.mend()
        [delivery] = stage.finish(taken)
        assert delivery.batch.bodies[delivery.span.offset] == b"before"


def test_standby_that_is_behind_never_leads():
    with staged_group() as stage:
        leader, standby = stage.roles()
        stage.separate(standby.name, [leader.name])
        stage.fill(3)
        leader.kill()
        stage.network.mend()
        # The group record alone must stop it, with no word from the nodes.
        stage.separate(standby.name, [node.name for node in stage.cluster.nodes])
        assert stage.stays_leaderless(35)
        stage.require_nothing_lost()


@pytest.mark.parametrize("witness", ["nodes", "standby"])
def test_restored_master_does_not_lead_once_warned(witness):
    with staged_group() as stage:
        leader, standby = stage.roles()
        backup = leader.back_up()
        stage.fill(3, pause=0.2)
        leader.swap(backup)
        if witness == "nodes":
            standby.kill()
        else:
            # It cannot bid, and outlasts the other's wait for the nodes.
            stage.separate(leader.name, [node.name for node in stage.cluster.nodes])
            stage.separate(standby.name, [ETCD])
        leader.start()
        assert stage.stays_leaderless(35)
        stage.require_nothing_lost()


def test_restored_master_that_hears_nobody_waits_and_overwrites_no_standby():
    with staged_group() as stage:
        leader, standby = stage.roles()
        backup = leader.back_up()
        stage.fill(3)
        for machine in stage.cluster.machines:
            machine.cut_power()
        leader.swap(backup)
        leader.start()
        assert stage.stays_leaderless(60)
        standby.start()
        stage.world.run_for(5)
        stage.require_nothing_lost()


def test_copy_of_the_leaders_directory_is_refused_as_a_standby():
    with staged_group() as stage:
        leader, standby = stage.roles()
        standby.swap(leader.back_up())
        standby.start()
        stage.until(lambda: stage.exits, within=5)
        [(machine, error)] = stage.exits
        assert machine is standby and "is a copy of the directory of the leader" in str(error)


def test_lease_that_has_run_out_is_not_trusted_while_etcd_still_shows_it():
    with staged_group() as stage:
        leader, _ = stage.roles()
        stage.network.cut([leader.name], [ETCD])
        stage.until(lambda: not leader.member.leader.has_lease(leader.process.now))
        # What a renewal reads if etcd has refused it, and has yet to delete the key.
        view = stage.etcd.view()._replace(is_led=True)
        leader.registry.renew = leader.registry.read = lambda: view
        leader.registry.swap = lambda _old, _new: view
        trusts = partial(stage.world.run_until, patience=3.0)
        assert not trusts(lambda: leader.member.leader.has_lease(leader.process.now))


SCENARIOS = {
    "replies wait for standbys": test_paused_leader_confirms_nothing_that_its_successor_lacks,
    "wait until etcd has dropped": test_leader_waits_for_a_silent_standby_until_etcd_has_dropped_it,
    "wait before listing": test_leader_waits_for_a_standby_before_etcd_lists_it,
    "wait out a failed swap": test_leader_waits_for_a_standby_that_a_failed_swap_may_yet_list,
    "only the listed lead": test_standby_that_is_behind_never_leads,
    "trust no restored master": (
        test_restored_master_that_hears_nobody_waits_and_overwrites_no_standby
    ),
    "hear the nodes": partial(test_restored_master_does_not_lead_once_warned, "nodes"),
    "hear the other masters": partial(test_restored_master_does_not_lead_once_warned, "standby"),
    "nodes follow one history": test_nodes_reject_the_older_master,
}


@pytest.mark.parametrize("rule", SCENARIOS)
def test_failover_race_is_lost_without_its_rule(rule, monkeypatch):
    monkeypatch.setattr(*sabotage.RULES[rule])
    with pytest.raises((AssertionError, BlizzardError, Stuck)):
        SCENARIOS[rule]()


# One pair is absent: the master that hears nobody must in the end hear the standby that returns.
@pytest.mark.parametrize(
    ("removed", "kept"),
    [
        ("trust no restored master", "hear the nodes"),
        ("trust no restored master", "hear the other masters"),
        ("hear the nodes", "trust no restored master"),
        ("hear the nodes", "hear the other masters"),
        ("hear the other masters", "hear the nodes"),
    ],
)
def test_rules_for_a_restored_master_are_taken_out_one_at_a_time(removed, kept, monkeypatch):
    monkeypatch.setattr(*sabotage.RULES[removed])
    SCENARIOS[kept]()
