"""One Redis server that syncs every write, driven by redis-py with hiredis and pipelines."""

import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import redis

from bench.system import BenchError, Connection, System

STREAM = GROUP = CONSUMER = "bench"
FIELD = b"b"
START_SECONDS_MAX = 30
SETTINGS = {
    "bind": "127.0.0.1",
    "appendonly": "yes",
    "appendfsync": "always",
    # Snapshots and log rewrites would only slow Redis down.
    "save": "",
    "auto-aof-rewrite-percentage": "0",
}


class RedisConnection:
    def __init__(self, client: redis.Redis) -> None:
        self._client = client
        client.xgroup_create(STREAM, GROUP, id="0", mkstream=True)

    def enqueue(self, bodies: Sequence[bytes]) -> None:
        pipeline = self._client.pipeline(transaction=False)
        for body in bodies:
            pipeline.xadd(STREAM, {FIELD: body})
        pipeline.execute()

    def drain(self, batch_size: int) -> Iterator[list[bytes]]:
        # A batch's acknowledgement shares a round trip, and so a sync, with the next read.
        pipeline = self._client.pipeline(transaction=False)
        while True:
            pipeline.xreadgroup(GROUP, CONSUMER, {STREAM: ">"}, count=batch_size)
            streams = pipeline.execute()[-1]
            if not streams:
                return
            [(_, entries)] = streams
            yield [fields[FIELD] for _, fields in entries]
            ids = [entry_id for entry_id, _ in entries]
            pipeline.xack(STREAM, GROUP, *ids)
            # Trimming whole blocks is Redis's cheapest way to free acknowledged entries.
            pipeline.xtrim(STREAM, minid=ids[-1], approximate=True)

    def unfinished(self) -> int:
        [group] = self._client.xinfo_groups(STREAM)
        return int(group["pending"])


def find_server() -> str:
    program = shutil.which("redis-server")
    if program is None:
        raise BenchError("redis-server is not on PATH; install Redis 6.2 or later")
    return program


def version() -> str:
    banner = subprocess.check_output([find_server(), "--version"], text=True)
    return f"{banner.partition(' sha=')[0]}, redis-py {redis.__version__}"


@contextmanager
def start(directory: Path) -> Iterator[Connection]:
    port = free_port()
    settings = {**SETTINGS, "port": str(port), "dir": str(directory)}
    flags = [word for name, value in settings.items() for word in (f"--{name}", value)]
    log_file = directory / "redis.log"
    with log_file.open("wb") as log:
        server = subprocess.Popen([find_server(), *flags], stdout=log, stderr=log)
    try:
        with redis.Redis("127.0.0.1", port, protocol=2) as client:
            wait_until_ready(client, server, log_file)
            yield RedisConnection(client)
    finally:
        server.kill()
        server.wait()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_until_ready(client: redis.Redis, server: subprocess.Popen[bytes], log_file: Path) -> None:
    deadline = time.monotonic() + START_SECONDS_MAX
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(redis.ConnectionError):
            client.ping()
            return
        time.sleep(0.02)
    raise BenchError(f"redis-server did not start:\n{log_file.read_text()}")


REDIS = System("Redis Streams", "1 synced copy", start)
