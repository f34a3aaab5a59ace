"""The cluster keeps its promises in the simulator, which notices when a safeguard is taken out."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from blizzard.actors.master.actor import Master
from blizzard.actors.master.commits.decider import Commits
from blizzard.actors.master.replicas.repair import Repair
from blizzard.actors.node.actor import Node
from blizzard.actors.runtime.contract import Drained
from tests.harness.simulator import process
from tests.harness.simulator.__main__ import main
from tests.harness.simulator.faults import Faults
from tests.harness.simulator.run import simulate
from tests.sim.seeds import pass_until_met

SEARCHED_SEEDS = range(100)


def test_promises_hold_through_every_kind_of_fault():
    expected = {
        *("kills", "power cuts", "crashes in a turn", "crashes in recovery", "clients ended"),
        *("messages lost", "messages repeated", "messages delayed", "storms"),
        *("checkpoints", "OutcomeUnknown", "Unreachable", "LeaseLost"),
        *("partitions", "one-way partitions", "pauses", "clock jumps", "changes of tolerate"),
        *("nodes joined", "nodes retired", "nodes lost", "wiped nodes", "restored nodes"),
        *("wiped masters", "restored masters", "refusals to start", "full disks", "QueueFull"),
        *("failed syncs", "flipped bits", "truncated logs", "copies destroyed"),
        *("extensions", "cancels", "revokes", "redrives", "seen leased", "seen expired"),
        *("purges", "pause orders", "move orders"),
        *("gathered batches", "batches shared by clients", "inline successors", "shared acks"),
        *("shared acks partly lost", "sessions that use both routes", "landings resumed"),
        *("inline commits after a refusal", "bodies in grants", "grants before landing"),
        *("gathered batches left to fetch", "fetches of many", "hints to read ahead"),
        *("slow nodes", "batches read in part"),
        *("released clients", "servers upgraded", "upgrades in service"),
        *("ranked grants", "turns while indexing", "delayed releases", "scheduled runs"),
        *("grants up to the concurrency", "grants up to the tenant_concurrency"),
        *("grants up to the rate", "grants up to the tenant_rate"),
        *("publishes", "acks that publish", "replayed deliveries", "filtered steps of replays"),
        *("filters changed", "unsubscribed", "subscribed queues deleted", "topics deleted"),
        *("small results", "large results", "dependants", "seen waiting", "seen with progress"),
        *("heard done", "heard dead", "heard expired", "heard cancelled", "waits in vain"),
        *("reads", "peeks", "later pages", "redrives by id", "backups restored"),
    }
    counts = pass_until_met(expected, at_least=25)
    assert counts["calls"] > 25 * 200


def test_a_seed_replays_exactly_whatever_the_hash_seed():
    trace = []
    simulate(1, trace.append)
    assert len(trace) > 1000
    for hash_seed in ("1", "2"):
        replay = subprocess.run(
            [sys.executable, "-m", "tests.harness.simulator", "--trace", "1"],
            cwd=Path(__file__).parents[2],
            env={**os.environ, "PYTHONHASHSEED": hash_seed},
            capture_output=True,
            text=True,
            check=True,
        )
        assert replay.stdout.splitlines()[: len(trace)] == trace


def assert_some_seed_finds(*kinds):
    found = (each.kind for seed in SEARCHED_SEEDS for each in simulate(seed).violations)
    with pytest.MonkeyPatch.context() as patch:
        # Only crashes show a missing sync, so the search spends no time on other faults.
        patch.setattr(Faults, "kinds", lambda faults: {faults.crash_master: 1})
        assert any(kind in kinds for kind in found)


def test_fails_if_replies_do_not_wait_for_the_sync(monkeypatch):
    def turn_without_barrier(actor, events, now, perform):
        for event in (*events, Drained()):
            for effect in actor.handle(event, now):
                perform(effect)
        actor.sync()

    monkeypatch.setattr(process, "run_turn", turn_without_barrier)
    assert_some_seed_finds("lost", "returned", "wrong id", "too few copies")


def test_fails_if_the_master_does_not_sync(monkeypatch):
    monkeypatch.setattr(Master, "sync", lambda master: master.journal.flush())
    monkeypatch.setattr(Faults, "kinds", lambda faults: {faults.crash_master: 1})
    found = (each for seed in SEARCHED_SEEDS for each in simulate(seed).violations)
    # Most often a node has seen what the master lost, and the master then refuses to run.
    assert any(each.kind in ("lost", "returned") or "CannotStart" in each.text for each in found)


def test_fails_if_nodes_do_not_sync(monkeypatch):
    monkeypatch.setattr(Node, "sync", lambda node: None)
    assert_some_seed_finds("too few copies")


def test_fails_without_the_duplicate_check(monkeypatch):
    is_next = Commits.is_next

    def is_next_or_past(commits, session, commit):
        return commit.sequence in session.outcomes or is_next(commits, session, commit)

    monkeypatch.setattr(Commits, "earlier_outcome", lambda *_: None)
    monkeypatch.setattr(Commits, "is_next", is_next_or_past)
    assert_some_seed_finds("duplicate")


def test_fails_if_commits_are_taken_out_of_turn(monkeypatch):
    monkeypatch.setattr(Commits, "is_next", lambda _, __, commit: not commit.needs)
    assert_some_seed_finds("reordered")


def test_fails_if_lost_copies_are_not_made_again(monkeypatch):
    monkeypatch.setattr(Repair, "_sweep", lambda *_: None)
    monkeypatch.setattr(Faults, "kinds", lambda faults: {faults._harm.wipe_node: 1})
    found = (each for seed in SEARCHED_SEEDS for each in simulate(seed).violations)
    assert "does not converge" in next(found).text


def test_failure_prints_its_seed_and_how_to_replay_it(monkeypatch, capsys):
    monkeypatch.setattr(Node, "sync", lambda node: None)
    monkeypatch.setattr(sys, "argv", ["simulate", "--first", "7", "--seeds", "1", "--jobs", "1"])
    assert main() == 1
    assert "seed 7 FAILED; replay it with: bin/simulate --trace 7" in capsys.readouterr().out
