"""Backups that race with workers, repair, crashes and failovers."""

import pytest

from blizzard.actors.client.core.calls import Ask, Take, Write
from blizzard.actors.master.replicas.holds import Holds
from blizzard.backup import files
from blizzard.backup.actor import ATTEMPTS_MAX
from blizzard.wire import commands, messages
from blizzard.wire.errors import InvalidArgument, MessageNotFound, NotEnoughNodes, Unreachable
from blizzard.wire.ids import parse_message_id
from blizzard.wire.limits import BACKUP_SILENCE_SECONDS_MAX, BACKUPS_MAX
from blizzard.wire.values import Settlement
from tests.harness.simulator.backups import SimBackup
from tests.harness.simulator.cluster import Directory
from tests.harness.simulator.group.stage import staged_group
from tests.harness.simulator.inspection import held
from tests.harness.simulator.network import Weather
from tests.harness.simulator.stage import QUEUE, staged


@pytest.fixture
def stage():
    with staged() as stage:
        stage.fill(20)
        yield stage


def begin(stage, **options):
    """A backup that has its cut, and gets no further until `finish`."""
    stage.lose(messages.ReadBackup)
    backup = SimBackup(stage.cluster, **options)
    stage.until(lambda: backup.actor.attempt)
    return backup


def finish(stage, backup):
    stage.lose_nothing()
    stage.until(lambda: backup.actor.is_over, within=120)
    if backup.actor.error:
        raise backup.actor.error
    return backup


def restore(stage, backup):
    """The cluster's machines get the restored directories. Its clients stay."""
    cluster = stage.cluster
    volumes = backup.restore(len(cluster.nodes))
    for machine, volume in zip(cluster.machines, volumes, strict=True):
        machine.swap(Directory(volume.disk, volume.store))
    cluster.start()
    stage.admin = stage.client()
    stage.converge()


def restored_bodies(backup):
    """For a group, whose machines a lone master cannot take over."""
    with staged(seed=9) as other:
        restore(other, backup)
        return other.drain()


def copies(stage):
    return {batch for node in stage.cluster.nodes if node.process for batch in held(node)}


def test_messages_that_are_finished_after_the_cut_are_kept_for_it_and_no_longer(stage):
    backup, in_cut = begin(stage), list(stage.sent)
    assert stage.drain() == in_cut
    stage.fill(3)
    stage.world.run_for(30)  # Through an inventory, and longer than a silent hold lasts.
    finish(stage, backup)
    stage.world.run_for(0.3)
    assert copies(stage) == set(stage.batches())
    restore(stage, backup)
    assert stage.drain() == in_cut


def test_without_the_hold_that_backup_fails(stage, monkeypatch):
    monkeypatch.setattr(Holds, "put_off", lambda _, deletes: deletes)
    backup = begin(stage, timeout=2)
    stage.drain()
    stage.world.run_for(0.3)
    with pytest.raises(NotEnoughNodes, match="no node gave a good copy"):
        finish(stage, backup)


def test_the_hold_of_a_backup_that_died_lapses(stage):
    begin(stage).process.kill()
    stage.drain()
    stage.world.run_for(BACKUP_SILENCE_SECONDS_MAX - 1)
    assert len(copies(stage)) == len(stage.sent)
    stage.until(lambda: not copies(stage), within=2)


def test_backups_that_overlap_keep_only_their_own_cuts(stage):
    first = begin(stage)
    stage.consume(10)
    second = begin(stage)
    rest = stage.drain()
    first.actor.give_up(KeyboardInterrupt(), first.process.now)
    stage.until(lambda: len(copies(stage)) == len(rest), within=2)
    restore(stage, finish(stage, second))
    assert stage.drain() == rest


def test_too_many_backups_are_refused(stage):
    for _ in range(BACKUPS_MAX):
        begin(stage)
    extra = SimBackup(stage.cluster)
    stage.until(lambda: extra.actor.is_over)
    assert "which is the limit" in str(extra.actor.error)


def test_a_batch_that_only_the_master_has_is_restored():
    with staged(inline_bytes=10_000) as stage:
        stage.fill(3, pause=0.5)
        stage.lose(messages.Keep)
        stage.enqueue(stage.admin, b"small one")
        stage.world.run_for(0.1)
        backup = SimBackup(stage.cluster)
        stage.until(lambda: backup.actor.is_over)
        assert not stage.cluster.durable_copies(b"small one")
        assert restored_bodies(backup) == [*stage.sent, b"small one"]


def test_a_node_that_dies_or_has_a_damaged_copy_is_passed_over():
    with staged(tolerate=2) as stage:
        stage.fill(20)
        backup = begin(stage)
        dead, damaged, _ = stage.cluster.nodes
        dead.kill()
        for _, copy in damaged.batch_store.index.items(0):
            damaged.disk.flip_bit(f"{copy.segment:010d}.log", copy.offset + copy.length - 1)
        assert restored_bodies(finish(stage, backup)) == stage.sent


def test_a_retiring_node_stays_while_it_has_the_only_copies_of_the_cut():
    with staged(tolerate=0) as stage:
        stage.fill(20)
        backup = begin(stage)
        leaving = max(stage.cluster.nodes, key=lambda node: len(held(node)))
        stage.drain()
        stage.command(commands.Retire(leaving.id))
        stage.world.run_for(3)
        assert any("backup" in each for each in stage.status()["warnings"])
        finish(stage, backup)
        stage.until(lambda: leaving not in stage.cluster.nodes)
        assert restored_bodies(backup) == stage.sent


def test_it_begins_again_after_a_failover():
    with staged_group() as stage:
        stage.fill(10)
        backup = begin(stage)
        stage.consume(4)
        stage.roles()[0].kill()
        assert finish(stage, backup).actor.attempts == 2
        assert restored_bodies(backup) == stage.sent[4:]


def test_it_gives_up_on_a_master_that_keeps_restarting(stage):
    backup = begin(stage)
    for attempt in range(1, ATTEMPTS_MAX + 1):
        stage.until(lambda attempt=attempt: backup.actor.attempts == attempt)
        stage.cluster.master.kill()
        stage.cluster.start()
    stage.until(lambda: backup.actor.is_over)
    assert f"cut off {ATTEMPTS_MAX} times" in str(backup.actor.error)
    with pytest.raises(InvalidArgument, match="is partial"):
        files.verify(backup.disk, "backup", print)


def test_it_gives_up_on_a_master_that_is_gone(stage):
    backup = begin(stage)
    stage.cluster.master.kill()
    with pytest.raises(Unreachable):
        finish(stage, backup)


def test_an_older_cluster_is_told_to_upgrade():
    with staged(released_servers=("master",)) as stage:
        backup = SimBackup(stage.cluster)
        stage.until(lambda: backup.actor.is_over, within=1)
        assert "upgrade Blizzard" in str(backup.actor.error)


def test_a_full_disk_ends_it_and_its_hold(stage):
    backup = begin(stage)
    backup.disk.squeeze(100)
    with pytest.raises(OSError, match="space"):
        finish(stage, backup)
    assert not stage.cluster.master.actor.backups.under_way
    assert files.BACKUP_MANIFEST not in backup.disk.names()


def test_lost_and_repeated_messages_change_nothing(stage):
    stage.cluster.network.weather = Weather(loss=0.2, repeat=0.2, straggle=0.1)
    assert restored_bodies(finish(stage, SimBackup(stage.cluster))) == stage.sent


def test_it_yields_only_while_clients_work(stage):
    stage.fill(20, size=50_000)

    def seconds(work):
        start, backup = stage.world.now, SimBackup(stage.cluster, busy_rate=200_000)
        while not backup.actor.is_over:
            work()
        assert backup.actor.manifest
        return stage.world.now - start

    assert seconds(lambda: stage.fill(1, pause=0.2)) > 4
    stage.world.run_for(1)
    assert seconds(lambda: stage.world.run_for(0.01)) < 0.5


def test_a_restore_ends_sessions_and_gives_no_id_or_receipt_of_the_originals(stage):
    def lease_for_a_term():
        return stage.finish(stage.begin(stage.admin, Take((QUEUE,), 1, 0.0, term=60.0)))[0]

    def go_on():
        stage.command(commands.CreateQueue("new", {}))
        return {stage.send(b"later"), stage.send(b"later", queue="new"), lease_for_a_term().lease}

    timed = lease_for_a_term()
    stage.finish(stage.take(stage.client(), 5))
    backup = finish(stage, SimBackup(stage.cluster))
    given = [go_on()]
    for _ in range(2):
        restore(stage, backup)
        assert stage.state_of(stage.first_id) == "leased"
        assert (stage.queue_status()["leased"], stage.queue_status()["enqueued"]) == (1, 21)
        for id in (each for each in given[0] if isinstance(each, str)):
            with pytest.raises(MessageNotFound, match="never sent"):
                stage.finish(stage.begin(stage.admin, Ask(track(id))))
        given.append(go_on())
    assert len(set.union(*given)) == 9
    stage.finish(stage.begin(stage.admin, Write(settlements=(Settlement(timed.lease, 0, 1),))))
    assert {each.span.attempts for each in stage.finish(stage.take(stage.admin, 10))} == {1}


def track(id):
    return lambda request: messages.Track(request, parse_message_id(id))


def test_the_originals_nodes_do_not_obey_a_restored_master(stage):
    backup = finish(stage, SimBackup(stage.cluster))
    stage.fill(3)
    before, [volume, *_] = copies(stage), backup.restore(3)
    stage.cluster.master.swap(Directory(volume.disk, volume.store))
    stage.cluster.start()
    stage.world.run_for(30)
    assert copies(stage) == before
