"""One Redis server that syncs every write, driven by redis-py with hiredis and pipelines."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import redis

from bench.system import (
    PRELOAD_DEPTH,
    WORKER_PATIENCE_SECONDS,
    BenchError,
    Connect,
    Connection,
    Handler,
    System,
)
from bench.systems.servers import LOOPBACK, running
from tests.harness.ports import free_port

GROUP = CONSUMER = "bench"
FIELD = b"b"
SETTINGS = {
    "bind": LOOPBACK,
    "appendonly": "yes",
    "appendfsync": "always",
    # Snapshots and log rewrites would only slow Redis down.
    "save": "",
    "auto-aof-rewrite-percentage": "0",
}


class RedisConnection:
    def __init__(self, client: redis.Redis, stream: str) -> None:
        self._client = client
        self._stream = stream
        if not client.exists(stream):
            client.xgroup_create(stream, GROUP, id="0", mkstream=True)

    def enqueue(self, bodies: Sequence[bytes]) -> None:
        pipeline = self._client.pipeline(transaction=False)
        for body in bodies:
            pipeline.xadd(self._stream, {FIELD: body})
        pipeline.execute()

    def enqueue_pipelined(self, batches: Iterable[Sequence[bytes]], depth: int) -> None:
        # A pipeline is the cheapest way that redis-py has to overlap commands.
        remaining = iter(batches)
        while some := list(chain.from_iterable(islice(remaining, depth))):
            self.enqueue(some)

    def enqueue_one(self, body: bytes) -> None:
        self._client.xadd(self._stream, {FIELD: body})

    def enqueue_overlapped(self, bodies: Iterable[bytes], width: int) -> None:
        self.enqueue_pipelined(((body,) for body in bodies), width)

    def preload(self, batches: Iterable[Sequence[bytes]]) -> None:
        # Messages are stored singly however they are sent, so the calls may overlap.
        self.enqueue_pipelined(batches, PRELOAD_DEPTH)

    def drain(self, batch_size: int, depth: int = 1) -> Iterator[list[bytes]]:
        # A batch's acknowledgement shares a round trip, and so a sync, with the next read.
        pipeline = self._client.pipeline(transaction=False)
        while True:
            pipeline.xreadgroup(GROUP, CONSUMER, {self._stream: ">"}, count=batch_size * depth)
            streams = pipeline.execute()[-1]
            if not streams:
                return
            [(_, entries)] = streams
            yield [fields[FIELD] for _, fields in entries]
            ids = [entry_id for entry_id, _ in entries]
            pipeline.xack(self._stream, GROUP, *ids)
            # Trimming whole blocks is Redis's cheapest way to free acknowledged entries.
            pipeline.xtrim(self._stream, minid=ids[-1], approximate=True)

    def work(self, prefetch: int, ready: Callable[[], object], handle: Handler) -> None:
        # As in `drain`, acks go with the next read. Nothing is trimmed: others may still hold it.
        pipeline = self._client.pipeline(transaction=False)
        name, count = f"worker-{os.getpid()}", max(prefetch, 1)
        block_ms, going = WORKER_PATIENCE_SECONDS * 1000, True
        ready()
        while going:
            pipeline.xreadgroup(GROUP, name, {self._stream: ">"}, count=count, block=block_ms)
            if not (streams := pipeline.execute()[-1]):
                raise BenchError("a Redis worker waited in vain")
            [(_, entries)] = streams
            handled = []
            for entry_id, fields in entries:
                handled.append(entry_id)
                if not (going := handle(fields[FIELD])):
                    break
            pipeline.xack(self._stream, GROUP, *handled)
        pipeline.execute()

    def unfinished(self) -> int:
        [group] = self._client.xinfo_groups(self._stream)
        return int(group["pending"])

    def delete(self) -> None:
        self._client.delete(self._stream)


def find_server() -> str:
    program = shutil.which("redis-server")
    if program is None:
        raise BenchError("redis-server is not on PATH; install Redis 6.2 or later")
    return program


def obstacle() -> str | None:
    return None if shutil.which("redis-server") else "redis-server is not on PATH"


def version() -> str:
    banner = subprocess.check_output([find_server(), "--version"], text=True)
    return f"{banner.partition(' sha=')[0]}, redis-py {redis.__version__}"


@contextmanager
def start(directory: Path) -> Iterator[Connect]:
    port = free_port()
    settings = {**SETTINGS, "port": str(port), "dir": str(directory)}
    flags = [word for name, value in settings.items() for word in (f"--{name}", value)]

    @contextmanager
    def connect(queue: str) -> Iterator[Connection]:
        with redis.Redis(LOOPBACK, port, protocol=2) as client:
            yield RedisConnection(client, queue)

    with running([find_server(), *flags], directory / "redis.log") as server:
        server.wait_for_port(port)
        yield connect


REDIS = System("Redis Streams", "1 synced copy", start)
