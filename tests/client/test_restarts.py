"""What a client sees while the cluster's processes come and go."""

import signal
from concurrent.futures import ThreadPoolExecutor

import blizzard
from tests.harness.processes import drain, large, local_cluster, wait_until


def test_a_lease_and_its_ack_outlast_the_master(cluster, client):
    queue = client.create_queue("q")
    queue.enqueue_many([b"a", b"b"])
    held = queue.dequeue()
    cluster._processes.kill("master")
    cluster._processes.start("master")
    assert queue.dequeue().body == b"b"
    held.ack()
    assert client.status()["queues"][0]["leased"] == 1


def test_a_node_goes_suspect_then_dead_and_is_read_from_when_back(tmp_path):
    with (
        local_cluster(tmp_path, nodes=1, master_flags=["--dead-after", "1500ms"]) as cluster,
        blizzard.Client(cluster.address) as client,
    ):
        queue = client.create_queue("q", tolerate=0)
        sent = [b"small", large(b"large")]
        for body in sent:
            queue.enqueue(body)
        cluster._processes.signal("node-1", signal.SIGSTOP)
        for state in ("suspect", "dead"):
            wait_until(lambda state=state: client.status()["nodes"][0]["state"] == state)
        assert client.status()["unavailable"] == 2
        cluster._processes.kill("node-1")
        cluster._processes.start("node-1")
        assert drain(queue) == sent


def test_acknowledged_data_leaves_the_disks(cluster, client, tmp_path):
    queue = client.create_queue("q", tolerate=2)
    queue.enqueue_many([bytes(1024 * 1024)] * 40)
    first_segments = list(tmp_path.glob("cluster/node-*/0000000000.log"))
    assert len(first_segments) == 3
    assert len(drain(queue)) == 40
    wait_until(lambda: all(node["bytes"] == 0 for node in client.status()["nodes"]))
    wait_until(lambda: not any(path.exists() for path in first_segments))


def test_waits_results_and_dependencies_outlast_the_master_and_a_node(cluster, client):
    queue = client.create_queue("q")
    done, held = queue.enqueue_many([b"", b""])
    last = queue.enqueue(b"last", after=[done, held])
    queue.dequeue().ack(result=large(b"result"))
    message = queue.dequeue()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.result, held, 60)
        assert client.track(last).waiting_for == [held]
        cluster._processes.kill("node-1")
        cluster._processes.kill("master")
        cluster._processes.start("master")
        message.ack(result=b"small")
        assert waiting.result() == b"small"
    assert (queue.dequeue().id, client.result(done)) == (last, large(b"result"))
