"""One soak: a cluster, a gateway, a process for each load, and samples of them all."""

import multiprocessing
import os
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from random import Random

from blizzard import Client
from blizzard.children import Child
from blizzard.supervisor import stop_with_parent
from tests.harness.etcd import EtcdServer
from tests.harness.group import Group
from tests.soak import traffic
from tests.soak.growth import Series
from tests.soak.result_traffic import with_results
from tests.soak.sqs_traffic import through_sqs
from tests.soak.topic_traffic import through_topics
from tests.soak.usage import MEASURES, Measure, Watched

_FORK = multiprocessing.get_context("fork")
_MAX_HISTORY = "500KB"
_SAMPLES = 600
_SAMPLE_SECONDS_MIN = 0.25
_STALL_SECONDS = 60
_BACKLOG_SECONDS = 30


class SoakError(Exception):
    """The traffic did not flow, so the samples prove nothing."""


class Load:
    """A process that does `rate` rounds a second, or as many as it can."""

    def __init__(self, rounds: Callable[[Random], Iterator[None]], rate: float) -> None:
        self.rounds = _FORK.RawValue("q", 0)
        self.last_round = _FORK.RawValue("d", time.monotonic())
        self.process = _FORK.Process(target=self._run, args=(rounds, rate, os.getpid()))
        self.process.start()
        # A group of its own, so that the clients which it forks end with it.
        os.setpgid(self.process.pid, 0)

    def close(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.join()

    def _run(self, rounds: Callable[[Random], Iterator[None]], rate: float, parent: int) -> None:
        stop_with_parent(parent)
        for _ in rounds(Random()):
            time.sleep(max(0, self.last_round.value + 1 / rate - time.monotonic()))
            self.last_round.value = time.monotonic()
            self.rounds.value += 1


class Run:
    def __init__(self, directory: Path, rate: float, standbys: bool) -> None:
        self._directory = directory
        self._rate = rate
        self._standbys = standbys
        self._servers: dict[str, Child] = {}
        self._watched: dict[str, Watched] = {}
        self.loads: dict[str, Load] = {}
        self.samples: dict[tuple[str, Measure], Series] = defaultdict(list)
        self.enqueued = 0

    def go(self, duration: float) -> None:
        with ExitStack() as stack:
            address = self._start(stack)
            started = time.monotonic()
            with (self._directory / "samples.tsv").open("w", buffering=1) as file:
                while (elapsed := time.monotonic() - started) < duration:
                    self._check_processes()
                    for name, measure, value in self._sample():
                        self.samples[name, measure].append((elapsed, value))
                        print(f"{elapsed:.1f}", name, measure.name, value, sep="\t", file=file)
                    time.sleep(max(_SAMPLE_SECONDS_MIN, duration / _SAMPLES))
            self._check_traffic(address)

    def _start(self, stack: ExitStack) -> str:
        directory, flags = self._directory, ["--max-history", _MAX_HISTORY]
        if self._standbys:
            etcd = EtcdServer(directory)
            stack.callback(etcd.kill)
            etcd.start()
            flags += ["--etcd", etcd.url]
        group = Group(directory, flags, masters=3 if self._standbys else 1)
        stack.enter_context(closing(group)).start_all()
        for name, child in group.children.items():
            self._watched[name] = Watched(child.process.pid, directory / name)
        address = group.address
        gateway = Child(
            directory / "gateway", ["gateway", "--master", address, "--listen", "127.0.0.1:0"]
        )
        stack.callback(gateway.kill)
        self._servers = {**group.children, "gateway": gateway}
        self._watched["gateway"] = Watched(gateway.process.pid)
        for name, rounds in {
            "Client": partial(traffic.blocking, address),
            "AsyncClient": partial(traffic.with_asyncio, address),
            "results": partial(with_results, address),
            "passing clients": partial(traffic.churn, address),
            "topics": partial(through_topics, address),
            "boto3": partial(through_sqs, address, gateway.wait_for_address()),
        }.items():
            load = self.loads[name] = stack.enter_context(closing(Load(rounds, self._rate)))
            self._watched[name] = Watched(load.process.pid)
        # It runs none of Blizzard's code.
        del self._watched["boto3"]
        return address

    def _sample(self) -> Iterator[tuple[str, Measure, float]]:
        for name, process in self._watched.items():
            for measure in MEASURES:
                if (value := measure.read(process)) is not None:
                    yield name, measure, value

    def _check_processes(self) -> None:
        for name, server in self._servers.items():
            if server.process.poll() is not None:
                raise SoakError(f"{name} ended with status {server.process.returncode}")
        for name, load in self.loads.items():
            if not load.process.is_alive():
                raise SoakError(f"the load of {name} failed; its error is above")
            if time.monotonic() - load.last_round.value > _STALL_SECONDS + 1 / self._rate:
                raise SoakError(f"the load of {name} has been stuck for {_STALL_SECONDS} s")

    def _check_traffic(self, address: str) -> None:
        for name, load in self.loads.items():
            if not load.rounds.value:
                raise SoakError(f"the load of {name} did not finish one round")
        for name in self._servers:
            if "Traceback" in (self._directory / f"{name}.log").read_text():
                raise SoakError(f"{name}.log has a traceback")
        with Client(address) as client:
            queues = client.status()["queues"]
        self.enqueued = sum(queue["enqueued"] for queue in queues)
        for queue in queues:
            delay = traffic.STRAGGLER_SECONDS if queue["name"] == "stragglers" else 0
            if (queue["oldest_age"] or 0) > delay + _BACKLOG_SECONDS + 200 / self._rate:
                raise SoakError(f"{queue['name']} has a message {queue['oldest_age']:.0f} s old")
