"""`blizzard retire`."""

import json
import os
import signal
import subprocess

from support import BLIZZARD, ENVIRONMENT, PATIENCE_SECONDS, drain, run_blizzard, wait_until

from blizzard import Client, LocalCluster
from tests.churn.rig import bodies, fill, refusal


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
    assert "retired" in refusal(rig.run("node", "--dir", rig.directory / "node-1"))


def test_neither_up_nor_a_reopened_cluster_brings_a_retired_node_back(tmp_path):
    command = [*BLIZZARD, "up", "--dir", tmp_path, "--nodes", "2", "--listen", "127.0.0.1:0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=ENVIRONMENT, **pipes) as up:

        def child(name):
            search = ["pgrep", "-P", str(up.pid), "-f", str(tmp_path / name)]
            return subprocess.run(search, capture_output=True).stdout

        try:
            address = up.stdout.readline().strip()
            retired = json.loads((tmp_path / "node-1/identity.json").read_text())["id"]
            assert run_blizzard("retire", retired, "--master", address).returncode == 0
            wait_until(lambda: not child("node-1"))
            # Once `up` has replaced this one, it has also looked at the one that ended before.
            killed = child("node-2")
            os.kill(int(killed), signal.SIGKILL)
            wait_until(lambda: child("node-2") not in (b"", killed))
        finally:
            up.terminate()
        _, log = up.communicate(timeout=PATIENCE_SECONDS)
    events = map(json.loads, log.splitlines())
    assert [event["process"] for event in events if event["event"] == "restarting"] == ["node-2"]

    with LocalCluster(tmp_path, nodes=2) as cluster, Client(cluster.address) as client:
        assert cluster._processes.names == ["master", "node-2", "node-3"]
        assert retired not in [node["id"] for node in client.status()["nodes"]]
