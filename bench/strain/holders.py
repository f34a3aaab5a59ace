"""Workers that hold very many keyed messages are killed, under a leader and two standbys."""

import shutil
import signal
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from bench import watching
from bench.crowd import FORK, in_background
from bench.system import BenchError
from blizzard import Client, Item
from tests.harness.etcd import EtcdServer
from tests.harness.group import Group

_CLIENTS_A_PROCESS = 50
_TAKEN_AT_ONCE = 500


def killed(parent: Path, messages: int, clients: int) -> dict[str, float]:
    if shutil.which("etcd") is None:
        raise BenchError("the parts that kill holders need etcd on PATH")
    with ExitStack() as stack:
        made = tempfile.TemporaryDirectory(prefix="blizzard-bench-", dir=parent)
        directory = Path(stack.enter_context(made)).absolute()
        etcd = EtcdServer(directory)
        stack.callback(etcd.kill)
        etcd.start()
        group = Group(directory, ["--etcd", etcd.url])
        stack.enter_context(closing(group)).start_all()
        return _measure(group, messages, clients)


def _measure(group: Group, messages: int, clients: int) -> dict[str, float]:
    hosts, is_held = -(-clients // _CLIENTS_A_PROCESS), FORK.Semaphore(0)
    failovers = 0

    def hold(host: int) -> None:
        queues = []
        for number in range(host, clients, hosts):
            queues.append(Client(group.address, watching.PATIENCE_SECONDS).queue("held"))
            wanted = len(range(number, messages, clients))
            while wanted:
                wanted -= len(queues[-1].dequeue_many(min(wanted, _TAKEN_AT_ONCE), wait=1))
        is_held.release()
        signal.pause()

    def are_back() -> bool:
        nonlocal failovers
        # A leader that loses the lead exits, and a supervisor would start it again.
        for name in group.masters:
            if group.children[name].process.poll() is not None:
                failovers += 1
                group.start(name)
        return bool(held.stats()["ready"] == messages)

    with Client(group.address, watching.PATIENCE_SECONDS) as client:
        held, probed = client.create_queue("held"), client.create_queue("probed")
        held.enqueue_many(Item(b"work", key=f"key-{number}") for number in range(messages))
        with in_background(hosts, hold):
            for _ in range(hosts):
                if not is_held.acquire(timeout=watching.PATIENCE_SECONDS):
                    raise BenchError("the workers could not take all the messages")
            watching.announce("measuring", "the messages' return")
            group.settle()
            if (leased := held.stats()["leased"]) != messages:
                raise BenchError(f"the workers hold {leased} of {messages} messages")
            started = time.monotonic()
        longest = watching.longest_call_ms(probed, are_back)
        return {
            "all are back after, s": time.monotonic() - started,
            "failovers": failovers,
            "longest call on another queue, ms": longest,
        }
