"""`bin/bench failover`: what standbys and CURVE cost, and how long a takeover stops writes."""

import itertools
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import quantiles
from typing import Annotated

import typer

from bench import figures
from bench.options import BatchOption, DepthOption, DirectoryOption, RepeatsOption, SizeOption
from bench.results import Results
from bench.system import BenchError
from bench.systems.blizzard_cluster import connector
from bench.timed import ticks
from bench.workloads import CYCLE, DEPTH, batched_cycle, distinct_bodies
from blizzard import Client, Queue
from blizzard.actors.runtime.security.keyring import Keyring
from blizzard.wire.permits import Role
from tests.harness.etcd import EtcdServer
from tests.harness.group import Group

SINGLE, STANDBYS, CURVE = "single master", "leader and two standbys", "single master, CURVE"
WIPED, STOPPED = "killed and wiped", "planned stop"
P50, P99, WAIT = "one enqueue, p50 ms", "p99 ms", "longest enqueue, s"
_CALM_SECONDS = 0.5


def failover(
    messages: Annotated[int, typer.Option(min=1, help="Messages in each cycle.")] = 200_000,
    size: SizeOption = 256,
    batch: BatchOption = 500,
    depth: DepthOption = DEPTH,
    seconds: Annotated[float, typer.Option(min=0.01, help="How long single enqueues go on.")] = 1,
    repeats: RepeatsOption = 3,
    directory: DirectoryOption = Path("."),
) -> None:
    """Time a single master, a group and CURVE; then a producer's wait when the leader goes."""
    if shutil.which("etcd") is None:
        raise BenchError("failover needs etcd on PATH")
    bodies = distinct_bodies(messages, size)
    costs, waits = Results("costs", {}), Results("takeover", {})
    setups = [SINGLE, STANDBYS, CURVE]
    for repeat in range(repeats):
        for setup in reversed(setups) if repeat % 2 else setups:
            with _cluster(setup, directory) as group:
                costs.add(setup, _rates_and_latency(group, bodies, batch, depth, seconds))
    with _cluster(STANDBYS, directory) as group:
        for _ in range(repeats):
            for name, remove in ((WIPED, Group.wipe), (STOPPED, _stop)):
                waits.add(name, {WAIT: _longest_enqueue(group, remove, size)})

    print(
        f"{messages:,} messages of {size} bytes in batches of {batch}, {depth} under way, "
        f"three synced copies, one client; {costs.machine}.\n"
        f"Messages a second, and latency: the median of {repeats} repeats (least to most).\n"
    )
    print(costs.table("masters"), end="\n\n")
    for setup in (STANDBYS, CURVE):
        print(
            f"{setup}: {_ratio(costs, setup, CYCLE):.2f} times a single master's rate, "
            f"{_ratio(costs, setup, P50):.2f} times its median latency"
        )
    print("", waits.table("the leader"), "", figures.table(_summary(costs, waits)), sep="\n")


@contextmanager
def _cluster(setup: str, parent: Path) -> Iterator[Group]:
    with ExitStack() as stack:
        made = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="blizzard-bench-", dir=parent)
        )
        directory = Path(made).absolute()
        if setup == STANDBYS:
            etcd = EtcdServer(directory)
            stack.callback(etcd.kill)
            etcd.start()
            group = Group(directory, ["--etcd", etcd.url])
        elif setup == CURVE:
            keyring = Keyring(directory / "keys")
            keyring.create()
            flags = ["--key-file", str(keyring.path_of(Role.MEMBER))]
            group = Group(directory, [], masters=1, flags=flags, key=keyring.path_of(Role.ADMIN))
        else:
            group = Group(directory, [], masters=1)
        stack.enter_context(closing(group)).start_all()
        yield group


def _rates_and_latency(
    group: Group, bodies: list[bytes], batch: int, depth: int, seconds: float
) -> dict[str, float]:
    with connector(group.address, key=str(group.key or ""))("bench") as connection:
        rates = batched_cycle(connection, bodies, batch, depth)
        times = [time.perf_counter()]
        for _ in ticks(seconds):
            connection.enqueue_one(bodies[0])
            times.append(time.perf_counter())
    # A leader that had dropped its standbys would have been measured without their cost.
    if len(group.masters) > 1 and _has_dropped_a_standby(group):
        raise BenchError("a standby fell out of sync; run this on a quieter machine")
    milliseconds = [1000 * (end - start) for start, end in itertools.pairwise(times)]
    # Doubled, which moves no percentile, since `quantiles` refuses a single value.
    percentiles = quantiles(milliseconds * 2, n=100, method="inclusive")
    return {**rates, P50: percentiles[49], P99: percentiles[98]}


def _has_dropped_a_standby(group: Group) -> bool:
    with Client(group.address) as client:
        return sum(master["in_sync"] for master in client.status()["masters"]) < len(group.masters)


def _stop(group: Group, leader: str) -> None:
    group.children[leader].process.terminate()
    group.children[leader].process.wait()


def _longest_enqueue(group: Group, remove: Callable[[Group, str], None], size: int) -> float:
    leader, gone = group.settle(), threading.Event()
    with Client(group.address) as client, ThreadPoolExecutor(1) as pool:
        queue = client.create_queue("steady", tolerate=2)
        producer = pool.submit(_time_enqueues, queue, bytes(size), gone)
        try:
            time.sleep(_CALM_SECONDS)
            remove(group, leader)
        finally:
            gone.set()
        waits = producer.result()
        if (ready := queue.stats()["ready"]) != len(waits):
            raise BenchError(f"the queue has {ready} messages, of {len(waits)} confirmed")
        queue.delete()
    group.start(leader)
    return max(waits)


def _time_enqueues(queue: Queue, body: bytes, gone: threading.Event) -> list[float]:
    """Goes on for a while under the successor, which may stall after its first answer."""
    waits = []

    def enqueue() -> None:
        started = time.perf_counter()
        queue.enqueue(body)
        waits.append(time.perf_counter() - started)

    while not gone.is_set():
        enqueue()
    enqueue()
    for _ in ticks(_CALM_SECONDS):
        enqueue()
    return waits


def _ratio(costs: Results, setup: str, column: str) -> float:
    return costs.median(setup, column) / costs.median(SINGLE, column)


def _summary(costs: Results, waits: Results) -> list[figures.Figure]:
    kept, longest = 100 * _ratio(costs, STANDBYS, CYCLE), max(waits.samples[WIPED][WAIT])
    return [
        figures.Figure("batched rate kept with two standbys", kept, "%"),
        figures.Figure(f"longest wait, {WIPED}", longest, " s"),
    ]
