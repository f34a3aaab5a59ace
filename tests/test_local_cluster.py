import json
import os
import signal
import subprocess
import sys

import pytest

from blizzard import CannotStart, Client, InvalidArgument, LocalCluster, NotEnoughNodes
from tests.harness.processes import (
    ENVIRONMENT,
    children_of,
    drain,
    is_running,
    local_cluster,
    required,
    run_blizzard,
    running_up,
    wait_until,
)


def node_states(client):
    return sorted(node["state"] for node in client.status()["nodes"])


def test_reopening_brings_back_every_node_and_message(tmp_path):
    with LocalCluster(tmp_path, nodes=1) as cluster, Client(cluster.address) as client:
        assert node_states(client) == ["up"]
        cluster._processes.start("node-2")
        wait_until(lambda: node_states(client) == ["up", "up"])
        client.create_queue("orders", tolerate=1).enqueue_many([b"a", b"b"])
        pids = [cluster._processes.pid(name) for name in cluster._processes.names]
        cluster._processes.signal("node-2", signal.SIGSTOP)
    assert not any(map(is_running, pids))

    with LocalCluster(tmp_path, nodes=1) as cluster, Client(cluster.address) as client:
        assert cluster._processes.names == ["master", "node-1", "node-2"]
        assert node_states(client) == ["up", "up"]
        assert drain(client.queue("orders")) == [b"a", b"b"]


def test_one_node_refuses_at_once_what_needs_two(tmp_path):
    with LocalCluster(tmp_path, nodes=1) as cluster, Client(cluster.address, None) as client:
        queue = client.create_queue("orders")
        for body in (b"small", bytes(100_000)):
            with pytest.raises(NotEnoughNodes, match=r"one node.*tolerate=0"):
                queue.enqueue(body)
        queue.configure(tolerate=0)
        queue.enqueue(b"kept")
        assert drain(queue) == [b"kept"]


def test_a_directory_in_use_is_refused_and_its_cluster_left_alone(shared_cluster, shared_client):
    directory = shared_cluster._processes.directory
    with pytest.raises(CannotStart, match=r"master could not start: .*(in use|locked)"):
        LocalCluster(directory)
    assert (directory / "master/address").read_text().strip() == shared_cluster.address
    assert len(shared_client.status()["nodes"]) == 3


def test_a_child_that_cannot_start_leaves_no_other_running(tmp_path):
    with pytest.raises(CannotStart, match=r"node-1 could not start: .*nonsense"):
        local_cluster(tmp_path, nodes=1, node_flags=["--listen", "nonsense"])
    assert str(tmp_path) not in subprocess.check_output([required("ps"), "axww"], text=True)


def test_bad_arguments_are_named(tmp_path):
    with pytest.raises(InvalidArgument, match="nodes is 0"):
        LocalCluster(tmp_path, nodes=0)
    (tmp_path / "file").touch()
    with pytest.raises(CannotStart, match="File exists"):
        LocalCluster(tmp_path / "file")


def test_children_do_not_outlive_a_killed_parent(tmp_path):
    program = (
        "import blizzard, os, signal, sys\n"
        "processes = blizzard.LocalCluster(sys.argv[1], nodes=1)._processes\n"
        "print([processes.pid(name) for name in processes.names], flush=True)\n"
        "os.kill(os.getpid(), signal.SIGKILL)"
    )
    command = [sys.executable, "-c", program, tmp_path]
    pids = json.loads(subprocess.run(command, env=ENVIRONMENT, stdout=subprocess.PIPE).stdout)
    assert len(pids) == 2
    wait_until(lambda: not any(map(is_running, pids)))


def test_up_restarts_what_dies_and_stops_it_all_on_sigterm(tmp_path):
    with running_up(tmp_path, "--no-gateway") as up, Client(up.stdout.readline().strip()) as client:
        queue = client.create_queue("orders", tolerate=0)
        queue.enqueue(b"before")
        for pid in children_of(up.pid):
            os.kill(pid, signal.SIGKILL)
        queue.enqueue(b"after")
        assert drain(queue) == [b"before", b"after"]
        restarted = children_of(up.pid)
    assert len(restarted) == 2
    assert not any(map(is_running, restarted))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
def test_up_puts_its_nodes_on_the_masters_host_and_stops_on_a_hangup(tmp_path):
    with running_up(tmp_path, "--no-gateway", "--listen", "127.0.0.2:0") as up:
        with Client(up.stdout.readline().strip()) as client:
            assert client.status()["nodes"][0]["address"].startswith("tcp://127.0.0.2:")
            client.create_queue("orders", tolerate=0).enqueue(b"a")
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            up.send_signal(signal.SIGHUP)
            wait_until(lambda: up.poll() is not None)


def test_up_refuses_a_wildcard_in_its_own_terms(tmp_path):
    result = run_blizzard("up", "--dir", tmp_path, "--listen", "0.0.0.0:0", "--insecure")
    assert result.returncode == 1
    assert b"--listen" in result.stderr and b"--advertise" not in result.stderr


def test_without_a_directory_it_uses_a_temporary_one_and_removes_it(tmp_path):
    program = """
import os, sys, tempfile
from blizzard import Client, LocalCluster

with LocalCluster(nodes=1):
    print(len(os.listdir(tempfile.gettempdir())))
print(len(os.listdir(tempfile.gettempdir())), flush=True)

address = LocalCluster(nodes=1).address
if os.fork() == 0:
    sys.exit()
os.wait()
print(len(os.listdir(tempfile.gettempdir())))
print(Client(address).create_queue("q", tolerate=0).enqueue("still serving") is not None)
"""
    environment = {**ENVIRONMENT, "TMPDIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert output.split() == ["1", "0", "1", "True"]
    assert list(tmp_path.iterdir()) == []
