"""No two clusters give the same message id."""

from blizzard.wire.ids import message_uuid, parse_message_id
from tests.harness.simulator.group.stage import staged_group
from tests.harness.simulator.stage import staged


def test_new_clusters_give_different_ids_and_a_seed_gives_the_same():
    places = []
    for seed in (1, 2, 1):
        with staged(seed) as stage:
            places.append(stage.first_place)
    assert places[0] == places[2] != places[1]
    assert all(queue < 2**53 for queue, _ in places)
    assert parse_message_id(message_uuid(*places[0])) == places[0]


def test_the_numbering_outlasts_a_failover():
    with staged_group() as stage:
        leader, _ = stage.roles()
        leader.kill()
        stage.until_succeeded(leader)
        assert parse_message_id(stage.send(b"second")) == (stage.first_place[0], 1)
        assert stage.state_of(stage.first_id) == "ready"


def test_a_recovered_cluster_gives_other_ids():
    with staged() as stage:
        stage.recover(stage.cluster.nodes)
        stage.cluster.start()
        assert abs(parse_message_id(stage.send(b"new"))[0] - stage.first_place[0]) > 10**6
