"""What the nodes read and send when messages come due in no order."""

import time
from pathlib import Path
from random import Random

from bench.churn.cluster import fresh_cluster
from bench.system import BenchError
from blizzard import Item
from tests.harness.group import NODES

SIZE = 1024
_BATCH = 500


def costs(directory: Path, messages: int, rate: int, count: int) -> dict[str, float]:
    """Bytes for each byte delivered, to a worker that takes up to `count` messages a call."""
    random = Random(0)
    with fresh_cluster(directory) as (processes, client):
        queue = client.create_queue("bench")
        # The first comes due at about the time that the last has been enqueued.
        first_due = time.monotonic() + 0.2 + messages / 25_000
        for first in range(0, messages, _BATCH):
            wait = max(0.0, first_due - time.monotonic())
            queue.enqueue_many(
                Item(_body(number), delay=wait + random.uniform(0, messages / rate))
                for number in range(first, min(first + _BATCH, messages))
            )
        pids = [processes.pid(name) for name in NODES]
        read, sent = _bytes_read(pids), _loopback_bytes()
        missing = set(range(messages))
        while missing:
            taken = queue.dequeue_many(count, wait=30)
            numbers = {int(message.body) for message in taken}
            if not taken or not numbers <= missing:
                raise BenchError(f"a message came twice, or {len(missing):,} never did")
            missing -= numbers
            queue.ack_many(taken)
        return {
            "read by the nodes": (_bytes_read(pids) - read) / (messages * SIZE),
            "on the wire": (_loopback_bytes() - sent) / (messages * SIZE),
        }


def _body(number: int) -> bytes:
    return b"%0*d" % (SIZE, number)


def _bytes_read(pids: list[int]) -> int:
    """From files, whether or not the kernel had them cached."""
    return sum(int(Path(f"/proc/{pid}/io").read_text().split()[1]) for pid in pids)


def _loopback_bytes() -> int:
    return int(Path("/proc/net/dev").read_text().partition(" lo:")[2].split()[0])
