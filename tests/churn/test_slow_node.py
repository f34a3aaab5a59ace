"""A real node that is stopped nearly all the time."""

from contextlib import closing
from functools import partial

from blizzard import Client
from blizzard.supervisor import Supervisor
from tests.harness.processes import wait_until
from tests.harness.slowing import Slowing


def test_a_slow_node_is_warned_of_and_avoided_until_it_recovers(tmp_path):
    with closing(Supervisor(tmp_path, "tcp://127.0.0.1:0", ["--dead-after", "1.2s"])) as processes:
        processes.start_cluster(3)
        with Client(processes.address) as client:
            queue = client.create_queue("q")

            def is_warned():
                return any("is slow" in each for each in client.status()["warnings"])

            def is_on_the_node(body):
                queue.enqueue(body)
                logs = (tmp_path / "node-1").glob("*.log")
                return any(body in path.read_bytes() for path in logs)

            with closing(Slowing(partial(processes.signal, "node-1"))):
                wait_until(is_warned)
                for times in (1, 2000):
                    bodies = [b"while it is slow, %d." % number * times for number in range(12)]
                    # Not eight. It may still stand in for a node that stalls for a moment.
                    assert sum(map(is_on_the_node, bodies)) <= 1
            wait_until(lambda: not is_warned())
            wait_until(lambda: is_on_the_node(b"after it has recovered"))
