"""`blizzard retire`."""

import json
import os
import signal

from blizzard import Client, LocalCluster
from blizzard.actors.client.api.handles import operations_of
from blizzard.wire.commands import Retire
from tests.churn.rig import bodies, fill, refusal
from tests.harness.processes import (
    call_blizzard,
    children_of,
    drain,
    local_cluster,
    run_blizzard,
    running_up,
    wait_until,
)


def test_retire_refuses_until_there_is_a_successor_and_then_hands_everything_over(start_rig):
    rig, sent = start_rig(1), bodies(300, size=20_000)
    queue = rig.client.create_queue("orders", tolerate=0)
    fill(queue, sent)
    assert "no node 'nobody'" in refusal(rig.run("retire", "nobody"))
    assert "add a node" in refusal(rig.run("retire", rig.id("node-1")))
    assert rig.node("node-1")["state"] == "up"

    rig.join("node-2")
    result = rig.run("retire", rig.node("node-1")["address"])
    assert (result.returncode, rig.node("node-1")) == (0, {}), result
    assert rig.client.status()["safe"]
    wait_until(lambda: rig.processes.exit_status("node-1") is not None)
    assert rig.processes.exit_status("node-1") == 0
    assert drain(queue) == sent
    again = "--dir", rig.directory / "node-1", "--master", rig.processes.address
    assert "retired" in refusal(run_blizzard("node", *again))


def test_neither_up_nor_a_reopened_cluster_brings_a_retired_node_back(tmp_path):
    log = tmp_path / "up.log"
    with log.open("w") as errors, running_up(tmp_path, nodes=2, stderr=errors) as up:
        address = up.stdout.readline().strip()
        retired = json.loads((tmp_path / "node-1/identity.json").read_text())["id"]
        assert call_blizzard("retire", retired, "--master", address).returncode == 0
        wait_until(lambda: not children_of(up.pid, tmp_path / "node-1"))
        # Once `up` has replaced this one, it has also looked at the one that ended before.
        [killed] = children_of(up.pid, tmp_path / "node-2")
        os.kill(killed, signal.SIGKILL)
        wait_until(lambda: children_of(up.pid, tmp_path / "node-2") not in ([], [killed]))
    events = map(json.loads, log.read_text().splitlines())
    assert [event["process"] for event in events if event["event"] == "restarting"] == ["node-2"]

    with LocalCluster(tmp_path, nodes=2) as cluster, Client(cluster.address) as client:
        assert cluster._processes.names == ["master", "node-2", "node-3"]
        assert retired not in [node["id"] for node in client.status()["nodes"]]


def test_a_node_that_was_retired_while_down_is_replaced_on_reopening(tmp_path):
    with (
        local_cluster(tmp_path, nodes=2, master_flags=["--dead-after", "500ms"]) as cluster,
        Client(cluster.address) as client,
    ):
        retired = json.loads((tmp_path / "node-1/identity.json").read_text())["id"]
        cluster._processes.kill("node-1")
        operations = operations_of(client)
        operations.result(operations.command(Retire(retired)))
        wait_until(lambda: len(client.status()["nodes"]) == 1)

    with LocalCluster(tmp_path, nodes=2) as cluster:
        assert cluster._processes.names == ["master", "node-2", "node-3"]
