"""How each system's servers and workers are started."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bench.system import BenchError
from bench.systems.redis_streams import SETTINGS, find_server
from bench.systems.servers import LOOPBACK, Server, running
from bench.tasks import tally
from bench.tasks.apps import ADDRESS_VARIABLE
from blizzard import LocalCluster
from tests.harness.ports import free_port

_DRAIN_SECONDS_MAX = 300


@dataclass(frozen=True)
class Workers:
    """One way to run a system's workers: so many copies of `python -m` this command."""

    command: str
    copies: int = 1
    environment: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        settings = [f"{name}={value}" for name, value in self.environment.items()]
        return " ".join([f"{self.copies} of", *settings, self.command])


@dataclass(frozen=True)
class System:
    name: str
    start: Callable[[Path], AbstractContextManager[str]]
    workers: tuple[Workers, ...]
    """With two processes that run tasks. The first was the fastest in `--sweep`."""

    @property
    def app(self) -> str:
        return f"bench.tasks.apps.on_{self.name.lower()}"


class Session:
    """A system's servers, running on an empty directory."""

    def __init__(self, system: System, directory: Path, address: str) -> None:
        self._system = system
        self._directory = directory
        self._environment = {ADDRESS_VARIABLE: address, tally.DIRECTORY_VARIABLE: str(directory)}

    def drive(self, work: str, count: int) -> float:
        command = [sys.executable, "-m", "bench.tasks.drive", self._system.app, work, str(count)]
        ended = subprocess.run(
            command, env={**os.environ, **self._environment}, capture_output=True, text=True
        )
        if ended.returncode:
            raise BenchError(f"{self._system.name} failed to {work}:\n{ended.stderr[-3000:]}")
        return float(ended.stdout)

    def drain(self, workers: Workers, count: int) -> float:
        """Tasks a second, for those that are waiting."""
        with self.working(workers) as started:
            deadline = time.monotonic() + _DRAIN_SECONDS_MAX
            while (seen := tally.read(self._directory))[0] < count:
                if time.monotonic() > deadline or started[0].process.poll() is not None:
                    log = started[0].log_file.read_text(errors="replace")[-3000:]
                    raise BenchError(f"{self._system.name} ran {seen[0]} of {count} tasks:\n{log}")
                time.sleep(0.1)
        for path in self._directory.glob("*.tally"):
            path.unlink()
        if seen[0] > count:
            raise BenchError(f"{self._system.name} ran {seen[0]} tasks, and was given {count}")
        return (count - 1) / (seen[2] - seen[1])

    @contextmanager
    def working(self, workers: Workers) -> Iterator[list[Server]]:
        words = workers.command.replace("APP", self._system.app).split()
        environment = {**self._environment, **workers.environment}
        with ExitStack() as stack:
            yield [
                stack.enter_context(
                    running(
                        [sys.executable, "-m", *words],
                        self._directory / f"worker-{copy}.log",
                        environment,
                    )
                )
                for copy in range(workers.copies)
            ]


@contextmanager
def session(system: System, directory: Path) -> Iterator[Session]:
    with (
        tempfile.TemporaryDirectory(prefix="blizzard-bench-", dir=directory.absolute()) as data,
        system.start(Path(data)) as address,
    ):
        yield Session(system, Path(data), address)


@contextmanager
def _cluster(directory: Path) -> Iterator[str]:
    with LocalCluster(directory / "cluster") as cluster:
        yield cluster.address


@contextmanager
def _redis(directory: Path) -> Iterator[str]:
    port = free_port()
    settings = {**SETTINGS, "port": str(port), "dir": str(directory)}
    flags = [word for name, value in settings.items() for word in (f"--{name}", value)]
    with running([find_server(), *flags], directory / "redis.log") as server:
        server.wait_for_port(port)
        yield f"redis://{LOOPBACK}:{port}/0"


def _celery(pool: str, copies: int, prefetch: int) -> Workers:
    quiet = "--without-gossip --without-mingle --without-heartbeat"
    return Workers(f"celery -A APP worker {pool} --prefetch-multiplier {prefetch} {quiet}", copies)


def _dramatiq(threads: int, prefetch: int) -> Workers:
    return Workers(f"dramatiq APP -p 2 -t {threads}", 1, {"dramatiq_queue_prefetch": str(prefetch)})


def blizzard_workers(processes: int) -> Workers:
    return Workers(f"blizzard worker APP:app --processes {processes}")


BLIZZARD = System("Blizzard", _cluster, (blizzard_workers(2),))
CELERY = System(
    "Celery",
    _redis,
    (_celery("-P solo", 2, 64), _celery("-P solo", 2, 4), _celery("-P prefork -c 2", 1, 64)),
)
DRAMATIQ = System(
    "Dramatiq",
    _redis,
    (
        _dramatiq(8, 5000),
        _dramatiq(8, 1000),
        _dramatiq(8, 64),
        _dramatiq(4, 256),
        _dramatiq(1, 256),
        _dramatiq(32, 1000),
    ),
)
HUEY = System(
    "Huey", _redis, (Workers("huey.bin.huey_consumer APP.huey -k process -w 2 -q -n -C"),)
)
