"""Bits flip in real files, and a master is rebuilt with `blizzard recover`."""

import shutil
import sqlite3
from contextlib import closing

from tests.churn.rig import bodies, fill, refusal
from tests.harness.processes import call_blizzard, drain, run_blizzard, wait_until


def flip_a_bit(path, needle):
    """In every place where the file has those bytes."""
    data = path.read_bytes()
    assert needle in data
    with path.open("r+b") as file:
        file.write(data.replace(needle, bytes([needle[0] ^ 4]) + needle[1:]))


def damage_checkpoint(directory):
    path = directory / "checkpoint.sqlite"
    with closing(sqlite3.connect(path)) as database:
        (root,) = database.execute("SELECT value FROM pages WHERE key = 'root'").fetchone()
    flip_a_bit(path, root[:8])


def test_a_node_mends_a_flipped_bit_in_its_log_and_one_in_its_checkpoint(start_rig):
    rig, sent = start_rig(2), bodies(50)
    queue = rig.client.create_queue("orders")
    fill(queue, sent)
    directory, log = rig.directory / "node-1", rig.directory / "node-1.log"

    rig.stop("node-1")
    flip_a_bit(directory / "0000000000.log", sent[17])
    rig.join("node-1")
    # Nobody reads the queue, so the node has to find the damage by itself.
    wait_until(lambda: any(sent[17] in path.read_bytes() for path in directory.glob("*.log")))
    assert "damaged" in log.read_text()

    rig.stop("node-1")
    damage_checkpoint(directory)
    rig.join("node-1")
    assert "index damaged; rebuilding" in log.read_text()
    rig.wait_until_safe()
    rig.processes.kill("node-2")
    rig.restart_master()
    assert drain(queue) == sent


def test_a_damaged_master_refuses_to_start_and_recover_rebuilds_it(start_rig, tmp_path):
    rig, sent = start_rig(2), bodies(50)
    fill(rig.client.create_queue("orders"), sent)
    master, nodes = rig.directory / "master", [rig.directory / f"node-{n}" for n in (1, 2)]
    assert "locked" in refusal(call_blizzard("recover", "--dir", tmp_path / "new", *nodes))
    # A start takes a checkpoint, which then holds the queue.
    rig.stop("master")
    rig.processes.start("master")
    rig.wait_for_state("up", "node-1", "node-2")
    rig.client.close()
    rig.stop(*rig.processes.names)

    damage_checkpoint(master)
    error = refusal(run_blizzard("master", "--dir", master, "--listen", "127.0.0.1:0"))
    assert "damaged" in error and "blizzard recover" in error

    assert "not empty" in refusal(call_blizzard("recover", "--dir", master, *nodes))
    for wrong, words in ((master, "belongs to a master"), (tmp_path / "typo", "not a node's")):
        assert words in refusal(call_blizzard("recover", "--dir", tmp_path / "new", wrong))
    shutil.rmtree(master)
    result = call_blizzard("recover", "--dir", master, *nodes)
    assert result.stdout.split()[-3:] == [b"orders", b"1", b"50"], result

    rig = start_rig(2)
    queue = rig.client.queue("orders")
    queue.enqueue(b"after")
    assert rig.client.status()["warnings"] == []
    assert drain(queue) == [*sent, b"after"]
