"""A cluster of real processes that misses a node quickly, and the ways to look at it."""

import json
import random
import signal

from blizzard import Client
from blizzard.supervisor import Supervisor
from tests.harness.processes import call_blizzard, wait_until


class Rig:
    def __init__(self, directory, node_flags):
        self.directory = directory
        self.processes = Supervisor(directory, "127.0.0.1:0", ["--dead-after", "700ms"], node_flags)
        self.client = None

    def start(self, nodes):
        self.processes.start_cluster(nodes)
        self.client = Client(self.processes.address)

    def close(self):
        if self.client is not None:
            self.client.close()
        self.processes.kill(*self.processes.names)

    def run(self, *arguments):
        return call_blizzard(*arguments, "--master", self.processes.address)

    def id(self, name):
        return json.loads((self.directory / name / "identity.json").read_text())["id"]

    def node(self, name, status=None):
        """The node's entry in status, or an empty one."""
        nodes = (status or self.client.status())["nodes"]
        return next((node for node in nodes if node["id"] == self.id(name)), {})

    def join(self, *names, flags=()):
        self.processes.start(*names, node_flags=flags)
        self.wait_for_state("up", *names)

    def stop(self, *names):
        for name in names:
            self.processes.signal(name, signal.SIGTERM)
        wait_until(lambda: None not in map(self.processes.exit_status, names))

    def lose(self, *names):
        """Kill nodes, and return the first status that knows it."""
        self.processes.kill(*names)
        return self.wait_for_state("dead", *names)

    def restart_master(self):
        """It then has no bodies at hand, so what is read next proves that the nodes have it."""
        self.processes.kill("master")
        self.processes.start("master")
        running = [
            name for name in self.processes.names if self.processes.exit_status(name) is None
        ]
        self.wait_for_state("up", *running[1:])

    def wait_for_state(self, state, *names):
        return self.wait_for(
            lambda status: all(self.node(name, status).get("state") == state for name in names)
        )

    def wait_for(self, condition):
        """The first status that meets the condition."""
        return wait_until(lambda: condition(status := self.client.status()) and status)

    def wait_until_safe(self):
        return self.wait_for(lambda status: status["safe"] and not status["repair"]["bytes_left"])


def bodies(count, size=1000):
    """Distinct, and the same on every call."""
    generator = random.Random(size)
    return [generator.randbytes(size) for _ in range(count)]


def fill(queue, sent):
    """Many batches, so that every set of nodes gets some. Returns the ids."""
    per_batch = 5
    starts = range(0, len(sent), per_batch)
    return [id for start in starts for id in queue.enqueue_many(sent[start : start + per_batch])]


def stored_bytes(status):
    return sum(node["bytes"] for node in status["nodes"] if node["state"] != "dead")


def refusal(result):
    """The error of a command that must have failed in one line."""
    assert result.returncode == 1, result
    assert b"Traceback" not in result.stderr
    line = result.stderr.decode().splitlines()[-1]
    assert line.startswith("blizzard: ")
    return line
