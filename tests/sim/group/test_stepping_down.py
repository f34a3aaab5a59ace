"""A leader that etcd keeps in office, but that nobody else reaches, makes way."""

import pytest

from blizzard.actors.master.failover.leader import Deposed
from tests.harness.simulator.group.stage import staged_group


def maroon(stage, leader, also=()):
    others = [stage.admin, *stage.cluster.nodes, *also]
    stage.separate(leader.name, [each.name for each in others])


@pytest.mark.parametrize("masters", [2, 3])
@pytest.mark.parametrize("keeps_standbys", [True, False])
def test_a_standby_takes_over_within_8_s(masters, keeps_standbys):
    with staged_group(masters) as stage:
        leader, *standbys = stage.roles()
        stage.fill(3)
        maroon(stage, leader, () if keeps_standbys else standbys)
        started = stage.world.now
        stage.fill(1)
        assert stage.world.now - started < 8
        stage.until(lambda: stage.exits)
        assert [(machine, type(error)) for machine, error in stage.exits] == [(leader, Deposed)]
        stage.require_nothing_lost()


@pytest.mark.parametrize("standbys_killed", [0, 1, 2])
def test_with_no_node_or_client_running_the_leader_stays(standbys_killed):
    with staged_group(3) as stage:
        leader, *standbys = stage.roles()
        epoch = stage.etcd.group_record.epoch
        for each in (stage.admin, *stage.cluster.nodes, *standbys[:standbys_killed]):
            each.kill()
        stage.world.run_for(40)
        for node in stage.cluster.nodes:
            node.start()
        stage.admin, started = stage.client(), stage.world.now
        stage.fill(1)
        assert stage.world.now - started < 2
        assert (stage.cluster.leader, stage.etcd.group_record.epoch) == (leader, epoch)
        assert not stage.exits
        stage.require_nothing_lost()


def test_masters_that_reach_only_etcd_do_not_take_turns_for_ever():
    with staged_group(3) as stage:
        stage.cluster.on_exit = lambda machine, _error: machine.start()
        epoch = stage.etcd.group_record.epoch
        for member in stage.cluster.members:
            maroon(stage, member, stage.cluster.members)
        stage.world.run_for(60)
        assert stage.etcd.group_record.epoch <= epoch + 2
        stage.require_nothing_lost()


def test_a_leader_that_clients_still_reach_stays():
    with staged_group() as stage:
        leader, _ = stage.roles()
        stage.separate(leader.name, [node.name for node in stage.cluster.nodes])
        stage.world.run_for(15)
        assert stage.cluster.leader is leader
