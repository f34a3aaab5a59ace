"""A cluster to measure, and waiting for it."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from bench.system import BenchError
from blizzard import Client
from blizzard.supervisor import Supervisor
from tests.harness.group import NODES

MB = 1_000_000
_POLL_SECONDS = 0.02
_PATIENCE_SECONDS = 600

Status = dict[str, Any]


@contextmanager
def fresh_processes(parent: Path, nodes: int) -> Iterator[Supervisor]:
    with (
        tempfile.TemporaryDirectory(prefix="blizzard-bench-", dir=parent) as directory,
        closing(Supervisor(Path(directory), "tcp://127.0.0.1:0")) as processes,
    ):
        processes.start_cluster(nodes)
        yield processes


@contextmanager
def fresh_cluster(parent: Path) -> Iterator[tuple[Supervisor, Client]]:
    with fresh_processes(parent, len(NODES)) as processes, Client(processes.address) as client:
        yield processes, client


def watch(client: Client, until: Callable[[Status], bool]) -> Iterator[Status]:
    """The status, again and again; the last one meets the condition."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        yield (status := client.status())
        if until(status):
            return
        if time.monotonic() > deadline:
            raise BenchError(f"gave up waiting after {_PATIENCE_SECONDS} s, at {status}")
        time.sleep(_POLL_SECONDS)


def has_dead_node(status: Status) -> bool:
    return any(node["state"] == "dead" for node in status["nodes"])


def is_repaired(status: Status) -> bool:
    return has_dead_node(status) and bool(status["safe"])
