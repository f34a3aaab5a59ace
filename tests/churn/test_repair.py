"""Nodes are lost, replaced and added while the cluster runs."""

import itertools
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from blizzard import Client, NotEnoughNodes
from tests.churn.rig import bodies, fill, refusal, stored_bytes
from tests.harness.processes import drain, wait_until


def test_status_follows_a_repair_from_the_loss_to_safety(start_rig):
    rig, sent = start_rig(2), bodies(100)
    queue = rig.client.create_queue("orders")
    fill(queue, sent)

    # With no node to copy to, the repair stands still for as long as the test looks at it.
    status = rig.lose("node-1")
    size = status["repair"]["bytes_left"]
    assert (status["safe"], status["under_replicated"], status["unavailable"]) == (False, 100, 0)
    # A queue counts bodies, and repair copies whole batches with their framing.
    assert 100_000 == status["queues"][0]["bytes"] < size < 102_000
    assert status["repair"]["bytes_copied"] == 0
    text = rig.run("status").stdout.decode()
    for words in ("NOT safe", "left to copy", "100 messages have fewer copies", "add nodes"):
        assert words in text

    rig.join("node-3")
    status = rig.wait_until_safe()
    assert status["repair"]["bytes_copied"] >= size
    assert status["warnings"] == []
    assert "the data is safe" in rig.run("status").stdout.decode()
    rig.processes.kill("node-2")
    rig.restart_master()
    assert drain(queue) == sent


def test_replacing_every_node_under_load_keeps_the_backlog_whole_and_in_order(start_rig):
    rig, stop = start_rig(3), threading.Event()
    confirmed, consumed = bodies(200), []
    queue = rig.client.create_queue("orders")
    fill(queue, confirmed)

    def work():
        """Adds two for each that it takes, and spares the oldest: they meet every loss."""
        with Client(rig.processes.address) as client:
            queue = client.queue("orders")
            oldest = queue.dequeue_many(150)
            for number in itertools.count():
                pair = [b"%d a" % number, b"%d b" % number]
                queue.enqueue_many(pair)
                confirmed.extend(pair)
                with queue.dequeue() as message:
                    consumed.append(message.body)
                if stop.wait(0.01):
                    return len(oldest)

    def wait_for_work():
        before = len(consumed)
        wait_until(lambda: worker.done() or len(consumed) > before)

    with ThreadPoolExecutor() as pool:
        worker = pool.submit(work)
        try:
            for number in (1, 2, 3):
                wait_for_work()
                rig.processes.kill(f"node-{number}")
                rig.join(f"node-{number + 3}")
                rig.wait_for_state("dead", f"node-{number}")
                shutil.rmtree(rig.directory / f"node-{number}")
                rig.wait_until_safe()
            wait_for_work()
        finally:
            stop.set()
    assert worker.result() == 150
    rig.wait_for(lambda status: not status["queues"][0]["leased"])
    rig.restart_master()
    left = drain(queue)
    assert left[:150] + consumed + left[150:] == confirmed


def test_a_new_tolerate_applies_to_the_backlog_and_abandon_gives_up_the_lost(start_rig):
    rig, sent, fragile_sent = start_rig(3), bodies(60), bodies(60, size=10)
    queue = rig.client.create_queue("orders", tolerate=2)
    fill(queue, sent)
    size = rig.client.status()["queues"][0]["bytes"]
    rig.wait_for(lambda status: stored_bytes(status) >= 3 * size)
    assert rig.run("queue", "set", "orders", "--tolerate", 0).returncode == 0
    rig.wait_for(lambda status: stored_bytes(status) < 1.5 * size)
    queue.configure(tolerate=2)
    rig.wait_until_safe()
    assert "0 to 15" in refusal(rig.run("queue", "set", "orders", "--tolerate", 99))

    fragile = rig.client.create_queue("fragile", tolerate=0)
    ids = []
    # A client each, since one reuses a few placements, which could all miss the survivor.
    for body in fragile_sent:
        with Client(rig.processes.address) as client:
            ids.append(client.queue("fragile").enqueue(body))
    rig.restart_master()
    status = rig.lose("node-1", "node-2")
    assert 0 < status["unavailable"] < len(ids)
    assert "blizzard abandon fragile" in status["warnings"][0]
    assert drain(queue) == sent

    with Client(rig.processes.address, timeout=1) as client, pytest.raises(NotEnoughNodes):
        while client.queue("fragile").dequeue():
            pass
    rig.wait_for(lambda status: not any(each["leased"] for each in status["queues"]))

    assert "--yes" in refusal(rig.run("abandon", "fragile"))
    abandoned = rig.run("abandon", "fragile", "--yes").stdout.decode().split()
    assert len(abandoned) == status["unavailable"]
    kept = [body for id, body in zip(ids, fragile_sent, strict=True) if id not in abandoned]
    assert drain(fragile) == kept
    assert rig.client.status()["safe"]


@pytest.mark.parametrize("body_size", [1000, 4000], ids=["by the master", "by the nodes"])
def test_copies_spread_to_a_new_zone_so_that_a_whole_zone_can_be_lost(start_rig, body_size):
    rig, sent = start_rig(2, node_flags=["--zone", "east"]), bodies(200, body_size)
    queue = rig.client.create_queue("orders")
    fill(queue, sent[:100])
    rig.join("node-3", flags=["--zone", "west"])
    size = rig.client.status()["queues"][0]["bytes"]
    status = rig.wait_for(lambda status: status["repair"]["bytes_copied"] >= size)
    assert sorted(node["zone"] for node in status["nodes"]) == ["east", "east", "west"]
    assert "west" in rig.run("status").stdout.decode()
    with Client(rig.processes.address) as client:
        fill(client.queue("orders"), sent[100:])
    assert rig.lose("node-1", "node-2")["unavailable"] == 0
    rig.restart_master()
    assert drain(queue) == sent
