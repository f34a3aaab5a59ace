"""Throughput by clients and by nodes, and the CPU that it costs."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bench import timed
from bench.churn.cluster import fresh_processes
from bench.results import Results
from bench.system import Connect
from bench.systems.blizzard_cluster import connector
from bench.systems.redis_streams import REDIS
from bench.usage import cpu_by_process, cpu_since
from blizzard.supervisor import MASTER

SINGLE_PROCESS = "one Redis process"
COPIES = {1: "1 copy", 3: "3 copies"}
NODES_CLIENTS = 4
NODES_BATCH = 100
PER_BATCH = "µs a batch"
PER_BYTE = "ns a byte"
NODE = "one node"
_LARGE_SIZE = 4096
_LARGE_BATCH = 100


def by_clients(results: Results, parent: Path, counts: Sequence[int]) -> None:
    seconds, repeats = results.settings["seconds"], int(results.settings["repeats"])
    with fresh_processes(parent, 3) as processes, _single_process(parent) as redis:
        systems = [
            (f"Blizzard, {COPIES[3]}", connector(processes.address)),
            (SINGLE_PROCESS, redis),
        ]
        for repeat in range(repeats):
            for count in counts:
                for name, connect in reversed(systems) if repeat % 2 else systems:
                    results.add(count, {name: timed.crowd_cycle(connect, seconds, count, 1).rate})


def by_nodes(rates: Results, shares: Results, parent: Path, counts: Sequence[int]) -> None:
    seconds, repeats = rates.settings["seconds"], int(rates.settings["repeats"])

    def run(connect: Connect) -> timed.Cycle:
        return timed.crowd_cycle(connect, seconds, NODES_CLIENTS, NODES_BATCH)

    with _single_process(parent) as redis:
        for count in counts:
            with fresh_processes(parent, count) as processes:
                for _ in range(repeats):
                    for copies in (each for each in COPIES if each <= count):
                        before = cpu_by_process(processes)
                        cycle = run(connector(processes.address, copies))
                        master, node = _master_and_node(cpu_since(processes, before))
                        rates.add(count, {f"Blizzard, {COPIES[copies]}": cycle.rate})
                        # The CPU includes each client's untimed first batch.
                        batches = cycle.messages / NODES_BATCH + NODES_CLIENTS
                        scale, kept = 1e6 / batches, COPIES[copies]
                        used = {f"{NODE}, {kept}": node * scale, f"master, {kept}": master * scale}
                        shares.add(count, used)
                # Redis has no cluster size, so one run beside each size gives it repeats enough.
                rates.add(count, {SINGLE_PROCESS: run(redis).rate})


def costs(results: Results, parent: Path) -> None:
    """Batches of two sizes give a line: a cost for each batch, and one for each byte."""
    seconds, repeats = results.settings["seconds"], int(results.settings["repeats"])
    with fresh_processes(parent, 3) as processes:

        def cpu_a_batch(size: int, batch: int) -> list[float]:
            before = cpu_by_process(processes)
            batches = (
                timed.cycle(connector(processes.address), seconds, size, batch).messages / batch
            )
            return [cpu / batches for cpu in _master_and_node(cpu_since(processes, before))]

        for _ in range(repeats):
            small, large = cpu_a_batch(timed.SIZE, 1), cpu_a_batch(_LARGE_SIZE, _LARGE_BATCH)
            usual = cpu_a_batch(timed.SIZE, timed.BATCH)
            for at, name in enumerate((MASTER, NODE)):
                slope = (large[at] - small[at]) / (_LARGE_SIZE * _LARGE_BATCH - timed.SIZE)
                values = {PER_BATCH: small[at] * 1e6, PER_BYTE: slope * 1e9}
                results.add(name, values | {_usual(): usual[at] * 1e6})


def projection(results: Results) -> str:
    lines = [
        "A projection, not a measurement. Given a core of its own, at the costs above, "
        "one master runs out at:\n"
    ]
    for column, batch in (PER_BATCH, 1), (_usual(), timed.BATCH):
        master, node = results.median(MASTER, column), results.median(NODE, column)
        lines.append(
            f"- {batch * 1e6 / master:,.0f} messages a second in batches of {batch}. With three "
            f"copies that keeps {3 * node / master:.1f} nodes' cores busy."
        )
    lines.append("\nIt ignores disks and the network, and that a busy master shares its syncs.")
    return "\n".join(lines)


def _usual() -> str:
    return f"µs a batch of {timed.BATCH} x {timed.SIZE} B"


def _master_and_node(cpu: dict[str, float]) -> tuple[float, float]:
    nodes = [seconds for name, seconds in cpu.items() if name != MASTER]
    return cpu[MASTER], sum(nodes) / len(nodes)


@contextmanager
def _single_process(parent: Path) -> Iterator[Connect]:
    with (
        tempfile.TemporaryDirectory(prefix="blizzard-bench-", dir=parent) as directory,
        REDIS.start(Path(directory)) as connect,
    ):
        yield connect
