"""The races of the route through the master, each played on purpose, then without its rule."""

from dataclasses import replace

import pytest

from blizzard.actors.client.core.calls import Write
from blizzard.actors.master import budget
from blizzard.wire.commands import Abandon
from blizzard.wire.messages import Commit, InlineCommit, Keep, Kept, Lease
from blizzard.wire.versions import FIRST_VERSION, SMALL_MESSAGES, VERSION
from tests.harness.history.calls import NEVER, Outcome
from tests.harness.simulator.breach import Breach
from tests.harness.simulator.group.stage import staged_group
from tests.harness.simulator.landing_sabotage import RULES
from tests.harness.simulator.script import Script
from tests.harness.simulator.stage import QUEUE, TUNING, staged

SMALL = 50


def large(name):
    return name.ljust(2 * SMALL, b".")


def small_stage(**changes):
    return staged(inline_bytes=SMALL, **changes)


def landing(stage):
    return list(stage.cluster.master.actor.state.catalog.landing)


def version(stage):
    return stage.cluster.master.actor.state.root.version


def log_without_copies(stage, script, client, body, **options):
    """Until further notice no node gets the batch."""
    stage.lose(Keep)
    before = len(landing(stage))
    write = script.write(client, body, **options)
    stage.until(lambda: len(landing(stage)) > before)
    return write


def let_only_one_node_keep(stage):
    others = [node.name for node in stage.cluster.nodes[1:]]
    stage.cluster.network.drops = lambda _, to, message: type(message) is Keep and to in others


def test_id_that_left_before_a_lost_sync_is_never_used_again():
    with small_stage() as stage:
        script, master = Script(stage), stage.cluster.master
        doomed = script.client()
        script.finish(script.write(stage.admin, b"kept"))
        stage.world.run_for(0.2)
        commits = stage.intercept(master, InlineCommit)
        script.write(doomed, b"sent early")
        stage.until(lambda: commits.events)
        master.disk.syncs_to_fail = 1
        commits.release()
        stage.until(lambda: stage.exits)
        doomed.kill()
        master.cut_power()
        stage.world.run_for(0.1)
        assert stage.cluster.durable_copies(b"sent early") == 2
        master.start()
        stage.world.run_for(1)
        script.finish(script.write(stage.admin, b"other bytes"))
        assert script.judge() == [b"kept", b"other bytes"]


def test_successor_reuses_nothing_that_left_before_it_was_shipped():
    with staged_group(plan={"inline_bytes": SMALL, "block_ids": 2}) as stage:
        script, (leader, standby) = Script(stage), stage.roles()
        clients = [script.client() for _ in range(8)]
        stage.network.cut([leader.name], [standby.name])
        for number, client in enumerate(clients):
            script.write(client, b"unshipped %d" % number)
            stage.world.run_for(0.02)
            client.kill()
        assert stage.cluster.durable_copies(b"unshipped 1") == 2
        leader.swap(leader.empty_directory())
        leader.start()
        stage.network.mend()
        stage.world.run_for(8)
        later = [b"later %d" % number for number in range(8)]
        for body in later:
            script.write(stage.admin, body)
            stage.world.run_for(0.1)
        assert script.judge() == later


def test_body_is_kept_through_inventory_abandon_and_a_restart_until_it_lands():
    with small_stage(tolerate=2, tuning=replace(TUNING, checkpoint_seconds=0.2)) as stage:
        script = Script(stage)
        let_only_one_node_keep(stage)
        write = script.write(stage.admin, b"landing")
        stage.world.run_for(3)
        (batch,) = landing(stage)
        assert stage.holders(batch) == stage.cluster.nodes[:1]
        abandon = stage.begin(stage.client(), Write(command=Abandon(QUEUE)))
        stage.finish(abandon)
        stage.world.run_for(1)
        stage.cluster.master.cut_power()
        stage.cluster.master.start()
        stage.world.run_for(1)
        stage.lose_nothing()
        script.finish(write)
        assert script.judge() == [b"landing"]


@pytest.mark.parametrize("bound", [{"landing_bytes": 200}, {"landing_batches": 3}])
def test_beyond_the_bound_writes_go_by_the_nodes(bound):
    with small_stage(**bound) as stage:
        script, bodies = Script(stage), [b"number %d" % number for number in range(8)]
        clients = [script.client() for _ in bodies]
        stage.lose(Keep)
        writes = []
        for client, body in zip(clients, bodies, strict=True):
            writes.append(script.write(client, body))
            stage.world.run_for(0.1)
        assert writes[0].end == NEVER
        assert writes[-1].outcome is Outcome.DONE
        assert script.judge() == bodies


def test_retry_is_not_answered_before_the_copies_exist():
    with small_stage() as stage:
        script = Script(stage)
        write = log_without_copies(stage, script, stage.admin, b"retried")
        stage.world.run_for(2)
        stage.cluster.master.kill()
        stage.cluster.master.start()
        stage.world.run_for(3)
        assert write.end == NEVER
        stage.lose_nothing()
        script.finish(write)
        assert write.outcome is Outcome.DONE
        assert script.judge() == [b"retried"]


@pytest.mark.parametrize("body", [b"repeat", large(b"repeat")])
def test_repeat_of_a_dedup_id_waits_for_the_copies_of_the_first(body):
    with small_stage() as stage:
        script = Script(stage)
        other = script.client()
        first = log_without_copies(stage, script, stage.admin, b"original", dedup_id="d")
        # The repeat's own batch lands.
        stage.cluster.network.drops = lambda _, __, message: (
            type(message) is Keep and any(b"original" in block for _, block in message.batches)
        )
        repeat = script.write(other, body, dedup_id="d")
        stage.world.run_for(1)
        assert stage.cluster.durable_copies(body) == 2
        assert repeat.end == NEVER
        stage.lose_nothing()
        script.finish(first, repeat)
        assert first.ids == repeat.ids != []
        assert script.judge() == [b"original"]


@pytest.mark.parametrize("lands", [False, True])
def test_lost_master_leaves_a_source_or_its_successor(lands):
    with small_stage() as stage:
        script = Script(stage)
        script.finish(script.write(stage.admin, b"source"))
        (held,) = script.take(stage.admin)
        write = log_without_copies(stage, script, stage.admin, b"successor", acking=held)
        stage.world.run_for(3)
        if lands:
            stage.lose_nothing()
            script.finish(write)
            stage.converge()
        stage.recover(stage.cluster.nodes)
        stage.cluster.start()
        assert stage.drain() == [b"successor" if lands else b"source"]


def test_batch_that_is_emptied_while_landing_takes_no_other_message_with_it():
    with small_stage() as stage:
        script = Script(stage)
        worker, other = script.client(), script.client()
        early = log_without_copies(stage, script, stage.admin, b"done at once")
        script.ack(worker, script.take(worker))
        late = script.write(other, b"just after")
        stage.world.run_for(0.5)
        stage.lose_nothing()
        script.finish(early, late)
        assert script.judge() == [b"just after"]
        stage.converge()
        assert not stage.batches()


def test_message_on_no_node_comes_with_its_body_even_from_no_cache():
    with small_stage(recent_bytes=0) as stage:
        script = Script(stage)
        worker = script.client()
        log_without_copies(stage, script, stage.admin, b"carried")
        (held,) = script.take(worker)
        assert held.receipt.message.body == b"carried"
        assert not stage.cluster.durable_copies(b"carried")


def test_released_client_is_granted_a_message_once_it_has_landed():
    with small_stage() as stage:
        script = Script(stage)
        worker = script.client(released=True)
        log_without_copies(stage, script, stage.admin, b"fetched")
        stage.world.after(2, stage.lose_nothing)
        (held,) = script.take(worker)
        assert held.receipt.message.body == b"fetched"
        script.ack(worker, [held])
        assert script.judge() == []


def test_master_rests_while_more_dequeues_than_its_budget_wait_for_a_landing(monkeypatch):
    with small_stage() as stage, monkeypatch.context() as patch:
        patch.setattr(budget, "_RUNS_A_TURN", 2)
        script = Script(stage)
        workers = [script.client(released=True) for _ in range(3)]
        log_without_copies(stage, script, stage.admin, b"fetched")
        stage.world.busy_turns_max = 100
        takes = [stage.take(each) for each in workers]
        stage.world.run_for(0.5)
        stage.lose_nothing()
        assert sorted(len(stage.finish(each)) for each in takes) == [0, 0, 1]


def test_with_too_few_nodes_a_write_is_not_done_and_its_late_copy_is_refused():
    with small_stage() as stage:
        script, master = Script(stage), stage.cluster.master
        client = script.client(timeout=1.0)
        for node in stage.cluster.nodes[1:]:
            node.kill()
        stage.world.run_for(3)
        commits = stage.intercept(master, InlineCommit)
        write = script.write(client, b"refused")
        stage.until(lambda: commits.events)
        commits.release()
        script.finish(write)
        assert write.outcome is Outcome.NOT_DONE
        assert not stage.batches()
        master.kill()
        stage.cluster.start()
        stage.world.run_for(1)
        master.process.post(commits.events[0])
        assert script.judge() == []


def test_write_just_after_a_restart_waits_for_the_nodes():
    with small_stage() as stage:
        script = Script(stage)
        for machine in stage.cluster.machines:
            machine.cut_power()
        stage.cluster.master.start()
        write = script.write(stage.admin, b"patient")
        stage.world.run_for(1.5)
        assert not stage.batches()
        stage.cluster.start()
        script.finish(write)
        assert write.outcome is Outcome.DONE
        assert script.judge() == [b"patient"]


def test_batch_whose_node_dies_is_placed_again_from_the_masters_copy():
    with small_stage() as stage:
        script = Script(stage)
        stage.lose(Kept)
        write = script.write(stage.admin, b"placed twice")
        stage.until(lambda: stage.cluster.durable_copies(b"placed twice") == 2)
        stage.admin.kill()
        stage.world.run_for(0.02)
        (batch,) = landing(stage)
        stage.cluster.remove(stage.holders(batch)[0])
        assert write.end == NEVER
        assert script.judge() == [b"placed twice"]


def test_small_write_does_not_overtake_a_large_one():
    with small_stage() as stage:
        script = Script(stage)
        stage.lose(Commit, 1)
        bodies = [b"one", large(b"two"), b"three", large(b"four"), b"five"]
        writes = []
        for body in bodies:
            writes.append(script.write(stage.admin, body))
            stage.world.run_for(0.05)
        script.finish(*writes)
        assert script.judge() == bodies
        assert all(write.outcome is Outcome.DONE for write in writes)


def test_recovery_keeps_each_clients_order_across_both_routes():
    with small_stage() as stage:
        script = Script(stage)
        clients = [script.client(skew=skew) for skew in (-60, 60)]
        for number in range(6):
            commits = stage.intercept(stage.cluster.master, Commit)
            bodies = [b"%d of %s" % (number, client.name.encode()) for client in clients]
            bodies = [large(body) for body in bodies] if number % 2 else bodies
            writes = list(map(script.write, clients, bodies))
            stage.until(lambda held=commits: len(held.events) == 2)
            commits.release()
            script.finish(*writes)
        for client in clients:
            client.kill()
        stage.recover(stage.cluster.nodes)
        # Recovery gives new ids, and promises no order between clients.
        for write in stage.history.writes:
            write.ids, write.outcome = [], Outcome.UNKNOWN
        assert len(script.judge()) == 12
        assert stage.world.counts["batches shared by clients"] == 3


def test_small_messages_go_by_the_nodes_until_the_last_node_is_upgraded():
    released = "node-1", "node-2", "node-3"
    with small_stage(released_servers=released) as stage:
        script = Script(stage)
        for node in stage.cluster.nodes:
            script.finish(script.write(stage.admin, b"before " + node.name.encode()))
            node.upgrade()
            node.start()
            stage.world.run_for(1.5)
        assert not stage.world.counts["gathered batches"]
        script.finish(script.write(stage.admin, b"after"))
        assert stage.world.counts["gathered batches"] == 1
        assert len(script.judge()) == 4


def test_cluster_keeps_its_version_until_its_standby_is_upgraded():
    released = "master-2", "node-1", "node-2", "node-3"
    with staged_group(plan={"inline_bytes": SMALL, "released_servers": released}) as stage:
        script, (new, old) = Script(stage), stage.cluster.members
        if old.leads:
            old.stop()
            old.start()
            stage.until(lambda: new.leads)
            stage.until_in_sync()
        for node in stage.cluster.nodes:
            node.upgrade()
            node.start()
        stage.world.run_for(2)
        script.finish(script.write(stage.admin, b"before"))
        assert version(stage) == FIRST_VERSION
        assert any(old.address in each for each in stage.status()["warnings"])
        old.upgrade()
        old.start()
        stage.until(lambda: version(stage) == VERSION)
        stage.world.run_for(2)
        script.finish(script.write(stage.admin, b"after"))
        assert stage.world.counts["gathered batches"] == 1
        assert script.judge() == [b"before", b"after"]


def test_copies_of_a_lease_request_from_before_and_after_the_upgrade_agree():
    with small_stage(released_servers=("node-1", "node-2", "node-3")) as stage:
        script = Script(stage)
        worker = script.client()
        leases = stage.intercept(stage.cluster.master, Lease)
        call = stage.take(worker)
        for node in stage.cluster.nodes:
            node.upgrade()
            node.start()
        stage.world.run_for(4)
        assert worker.supports(SMALL_MESSAGES)
        log_without_copies(stage, script, stage.admin, b"landing")
        for late in (leases.events[-1], leases.events[0]):
            stage.cluster.master.process.post(late)
            stage.world.run_for(0.1)
        leases.stop()
        stage.lose_nothing()
        assert len(stage.finish(call)) == 1


kept_until_it_lands = test_body_is_kept_through_inventory_abandon_and_a_restart_until_it_lands
unshipped = test_successor_reuses_nothing_that_left_before_it_was_shipped
emptied = test_batch_that_is_emptied_while_landing_takes_no_other_message_with_it

# For each rule: the violation that must be found without it, the scenario, and its arguments.
RACES = {
    "only confirmed ids leave": ("reused id", unshipped),
    "only confirmed stamps leave": ("stuck", unshipped),
    "a new incarnation voids the block": (
        "reused id",
        test_id_that_left_before_a_lost_sync_is_never_used_again,
    ),
    "only enough receipts free a body": ("freed early", kept_until_it_lands),
    "inventory skips what is landing": ("deleted early", kept_until_it_lands),
    "checkpoints carry what is landing": ("too few copies", kept_until_it_lands),
    "abandon skips what is landing": ("lost", kept_until_it_lands),
    "landing is bounded in bytes": (
        "unbounded",
        test_beyond_the_bound_writes_go_by_the_nodes,
        {"landing_bytes": 200},
    ),
    "landing is bounded in number": (
        "unbounded",
        test_beyond_the_bound_writes_go_by_the_nodes,
        {"landing_batches": 3},
    ),
    "a retry waits for the copies": (
        "too few copies",
        test_retry_is_not_answered_before_the_copies_exist,
    ),
    "a repeat waits for the first's copies": (
        "too few copies",
        test_repeat_of_a_dedup_id_waits_for_the_copies_of_the_first,
        b"repeat",
    ),
    "a source outlasts its successor's landing": (
        "deleted early",
        test_lost_master_leaves_a_source_or_its_successor,
        False,
    ),
    "a batch is sealed when it is logged": ("reused id", emptied),
    "a batch outlasts its own landing": ("deleted early", emptied),
    "what is landing goes only with its body": (
        "no body",
        test_released_client_is_granted_a_message_once_it_has_landed,
    ),
    "a refusal is final": (
        "invented",
        test_with_too_few_nodes_a_write_is_not_done_and_its_late_copy_is_refused,
    ),
    "a batch is placed again": (
        "stuck",
        test_batch_whose_node_dies_is_placed_again_from_the_masters_copy,
    ),
    "both routes share one sequence": ("reordered", test_small_write_does_not_overtake_a_large_one),
    "batches keep their origins": (
        "reordered",
        test_recovery_keeps_each_clients_order_across_both_routes,
    ),
    "the gate waits for nodes": (
        "too new",
        test_small_messages_go_by_the_nodes_until_the_last_node_is_upgraded,
    ),
    "the gate waits for standbys": (
        "too new",
        test_cluster_keeps_its_version_until_its_standby_is_upgraded,
    ),
}


@pytest.mark.parametrize("rule", RULES)
def test_race_is_lost_without_its_rule(rule, monkeypatch):
    kind, play, *arguments = RACES[rule]
    monkeypatch.setattr(*RULES[rule])
    with pytest.raises(Breach) as caught:
        play(*arguments)
    assert caught.value.kind == kind
