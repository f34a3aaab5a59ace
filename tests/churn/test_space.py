"""Nodes reach `--max-bytes`, and real disks fill up."""

import errno
import random
import signal
import subprocess
from contextlib import suppress

import pytest

from blizzard import CannotStart, QueueFull
from blizzard.wire.limits import MIB
from tests.churn.rig import bodies, fill
from tests.harness.processes import drain, required, wait_until

# A process holds back 64 MiB of its disk, and takes data only when there is more.
SMALL_DISK_BYTES = 80 * MIB


@pytest.fixture
def small_disk(tmp_path):
    """Name it before `start_rig`, so that the processes end before it is unmounted."""
    path = tmp_path / "small"
    path.mkdir()
    mount = [required("mount"), "-t", "tmpfs", "-o", f"size={SMALL_DISK_BYTES}", "tmpfs", path]
    result = subprocess.run(mount, capture_output=True, text=True)
    if result.returncode:
        pytest.skip(f"cannot mount a tmpfs: {result.stderr.strip()}")
    yield path
    subprocess.run(["umount", path], check=True)


def start_with_small_disk(start_rig, small_disk, name):
    directory = small_disk.parent / "cluster"
    directory.mkdir()
    (small_disk / name).mkdir()
    (directory / name).symlink_to(small_disk / name)
    return start_rig(1, directory=directory)


def use_up(disk):
    """As another program would: to the last byte."""
    with pytest.raises(OSError) as full, (disk / "ballast").open("ab", buffering=0) as ballast:
        while True:
            ballast.write(bytes(MIB))
    assert full.value.errno == errno.ENOSPC


def enqueue_until_full(queue, size):
    sent, generator = [], random.Random(0)
    with pytest.raises(QueueFull, match="drain some queues"):
        for _ in range(2000):
            body = generator.randbytes(size)
            queue.enqueue(body)
            sent.append(body)
    return sent


def wait_until_accepted(queue, body):
    def accepted():
        with suppress(QueueFull):
            return queue.enqueue(body)

    wait_until(accepted)


def warns(words):
    return lambda status: any(words in warning for warning in status["warnings"])


def test_a_backlog_outgrows_any_one_node_fills_them_all_and_drains(start_rig):
    limit = 4 * MIB
    rig = start_rig(4, node_flags=["--max-bytes", "4MiB"])
    queue = rig.client.create_queue("orders")
    sent = enqueue_until_full(queue, 50_000)
    assert sum(map(len, sent)) > limit
    rig.wait_for(warns("is full"))
    for name in rig.processes.names[1:]:
        du = subprocess.run(["du", "-sk", rig.directory / name], capture_output=True)
        assert int(du.stdout.split()[0]) * 1024 <= limit

    assert drain(queue) == sent
    for body in sent[:60]:
        wait_until_accepted(queue, body)
    assert drain(queue) == sent[:60]


def test_small_messages_that_fill_the_nodes_are_refused_and_none_is_left_in_doubt(start_rig):
    rig = start_rig(2, node_flags=["--max-bytes", "4MiB"])
    queue = rig.client.create_queue("orders")
    sent = enqueue_until_full(queue, 10_000)
    assert drain(queue) == sent


@pytest.mark.parametrize("size", [5000, 50_000])
@pytest.mark.parametrize("name, warning", [("node-1", "is full"), ("master", "master's disk")])
def test_a_full_disk_stops_enqueues_but_not_consumers(small_disk, start_rig, name, warning, size):
    rig, sent = start_with_small_disk(start_rig, small_disk, name), bodies(100)
    queue = rig.client.create_queue("orders", tolerate=0)
    fill(queue, sent)

    # Paused, or it would give up its reserve in time for the ballast to take that too.
    rig.processes.signal(name, signal.SIGSTOP)
    use_up(small_disk)
    rig.processes.signal(name, signal.SIGCONT)
    sent += enqueue_until_full(queue, size)
    rig.wait_for(warns(warning))
    first = queue.dequeue_many(30)
    queue.ack_many(first)
    rig.processes.kill(name)
    rig.processes.start(name)
    assert [message.body for message in first] + drain(queue) == sent

    (small_disk / "ballast").unlink()
    wait_until_accepted(queue, b"after")
    rig.wait_for(lambda status: not status["warnings"])
    assert drain(queue) == [b"after"]


def test_a_master_without_a_byte_to_start_in_is_not_taken_for_damaged(small_disk, start_rig):
    rig = start_with_small_disk(start_rig, small_disk, "master")
    queue = rig.client.create_queue("orders", tolerate=0)
    queue.enqueue(b"kept")
    rig.stop("master")
    (small_disk / "master/reserve").unlink()
    use_up(small_disk)
    with pytest.raises(CannotStart, match="mend the disk and start the master again"):
        rig.processes.start("master")
    (small_disk / "ballast").unlink()
    rig.processes.start("master")
    assert drain(queue) == [b"kept"]
