"""A group keeps the promises in the simulator, which notices when a rule is taken out."""

import pytest

from tests.harness.simulator.group import sabotage
from tests.harness.simulator.group.faults import GroupFaults
from tests.harness.simulator.run import simulate
from tests.sim.seeds import pass_until_met


def test_promises_hold_through_failover():
    expected = {
        *("ranked grants", "scheduled runs", "publishes", "replayed deliveries"),
        *("wiped leaders", "wiped standbys", "restored masters", "paused masters", "planned stops"),
        *("masters cut off", "leaders deposed", "etcd outages", "failed etcd calls"),
        *("snapshot parts", "groups formed from a single master", "power cuts", "full disks"),
        *("gathered batches", "landings resumed", "shared acks", "bodies in grants"),
        *("leaders marooned", "batches read in part"),
        *("small results", "large results", "dependants", "heard done", "heard dead"),
        "backups restored",
        *("released clients", "servers upgraded", "upgrades in service"),
    }
    counts = pass_until_met(expected, at_least=12, failover=True)
    assert counts["takeovers"] > 12


def test_a_failover_seed_replays_exactly():
    first, second = [], []
    simulate(1, first.append, failover=True)
    simulate(1, second.append, failover=True)
    assert first == second
    assert any("HOLDS GroupRecord" in line for line in first)


# The search spends its time only on the faults that can show that the rule is missing.
FAULTS = {
    "replies wait for standbys": lambda faults: [faults.crash_master],
    "wait until etcd has dropped": lambda faults: [faults.unseat_leader],
    "wait before listing": lambda faults: [faults.stop_master],
    "only the listed lead": lambda faults: [faults.cut_off_master, faults.stop_master],
    "hear the nodes": lambda faults: [faults._group_harm.restore_member],
}


@pytest.mark.parametrize("rule", FAULTS)
def test_some_seed_fails_without_the_rule(rule, monkeypatch):
    monkeypatch.setattr(*sabotage.RULES[rule])
    monkeypatch.setattr(GroupFaults, "kinds", lambda faults: dict.fromkeys(FAULTS[rule](faults), 1))
    found = (each.kind for seed in range(60) for each in simulate(seed, failover=True).violations)
    assert next(found) in ("listed but behind", "split brain")
