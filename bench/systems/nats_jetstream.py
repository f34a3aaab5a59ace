"""Three NATS servers with a JetStream stream on all of them, driven by nats-py."""

import asyncio
import json
import re
import shutil
import subprocess
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import nats
from nats.js import api
from nats.js.errors import NotFoundError

from bench.system import (
    PRELOAD_DEPTH,
    WORKER_PATIENCE_SECONDS,
    Connect,
    Connection,
    Handler,
    System,
)
from bench.systems.servers import LOOPBACK, running
from tests.harness.ports import free_port

REPLICAS = 3
CONSUMER = "bench"
WORKERS = "workers"
_FIRST_TO_SYNC = (2, 10)
_PATIENCE_SECONDS = 30


class NatsConnection:
    def __init__(self, runner: asyncio.Runner, client: Any, stream: str) -> None:
        # Not `runner.run`, which sets a signal handler on every call.
        self._run = runner.get_loop().run_until_complete
        self._jetstream = client.jetstream(timeout=_PATIENCE_SECONDS)
        self._stream = stream
        # Not a work queue, which would need an ack for each message instead of one a batch.
        consumer = api.ConsumerConfig(ack_policy=api.AckPolicy.ALL, max_ack_pending=-1)
        self._run(self._jetstream.add_stream(name=stream, subjects=[stream], num_replicas=REPLICAS))
        self._puller = self._run(self._jetstream.pull_subscribe(stream, CONSUMER, stream, consumer))

    def enqueue(self, bodies: Sequence[bytes]) -> None:
        self.enqueue_pipelined((bodies,), 1)

    def enqueue_pipelined(self, batches: Iterable[Sequence[bytes]], depth: int) -> None:
        async def pipeline() -> None:
            publish = self._jetstream.publish_async
            unconfirmed: deque[Awaitable[object]] = deque()
            for bodies in batches:
                confirms = [await publish(self._stream, body) for body in bodies]
                unconfirmed.append(asyncio.gather(*confirms))
                if len(unconfirmed) == depth:
                    await asyncio.wait_for(unconfirmed.popleft(), _PATIENCE_SECONDS)
            await asyncio.wait_for(asyncio.gather(*unconfirmed), _PATIENCE_SECONDS)

        self._run(pipeline())

    def enqueue_one(self, body: bytes) -> None:
        self._run(self._jetstream.publish(self._stream, body))

    def enqueue_overlapped(self, bodies: Iterable[bytes], width: int) -> None:
        remaining = iter(bodies)

        async def produce() -> None:
            for body in remaining:
                await self._jetstream.publish(self._stream, body)

        async def share_the_client() -> None:
            await asyncio.gather(*(produce() for _ in range(width)))

        self._run(share_the_client())

    def preload(self, batches: Iterable[Sequence[bytes]]) -> None:
        # Messages are stored singly however they are sent, so the calls may overlap.
        self.enqueue_pipelined(batches, PRELOAD_DEPTH)

    def drain(self, batch_size: int, depth: int = 1) -> Iterator[list[bytes]]:
        left = self._run(self._jetstream.stream_info(self._stream)).state.messages
        while left > 0:
            count = min(batch_size * depth, left)
            messages = self._run(self._puller.fetch(count, _PATIENCE_SECONDS))
            yield [message.data for message in messages]
            left -= len(messages)
            last = messages[-1]
            self._run(last.ack() if left else last.ack_sync(_PATIENCE_SECONDS))

    def work(self, prefetch: int, ready: Callable[[], object], handle: Handler) -> None:
        # A consumer of their own: with `AckPolicy.ALL` one worker would ack another's messages.
        config = api.ConsumerConfig(ack_policy=api.AckPolicy.EXPLICIT, max_ack_pending=-1)
        stream = self._stream
        puller = self._run(self._jetstream.pull_subscribe(stream, WORKERS, stream, config))

        async def loop() -> None:
            while True:
                for message in await puller.fetch(max(prefetch, 1), WORKER_PATIENCE_SECONDS):
                    if not handle(message.data):
                        await message.ack_sync(_PATIENCE_SECONDS)
                        return
                    await message.ack()

        ready()
        self._run(loop())

    def unfinished(self) -> int:
        # The last ack is answered before a replicated consumer has applied it.
        for _ in range(100):
            info = self._run(self._consumer_in_use())
            if not (count := info.num_pending + info.num_ack_pending):
                break
            self._run(asyncio.sleep(0.02))
        return int(count)

    def delete(self) -> None:
        self._run(self._jetstream.delete_stream(self._stream))

    async def _consumer_in_use(self) -> Any:
        try:
            return await self._jetstream.consumer_info(self._stream, WORKERS)
        except NotFoundError:
            return await self._puller.consumer_info()


def version() -> str:
    banner = subprocess.check_output(["nats-server", "--version"], text=True)
    return f"{banner.strip()}, nats-py {metadata.version('nats-py')}"


def obstacle() -> str | None:
    if shutil.which("nats-server") is None:
        return "nats-server is not on PATH"
    release = tuple(map(int, re.findall(r"\d+", version())[:2]))
    if release < _FIRST_TO_SYNC:
        return "the nats-server on PATH is older than 2.10, so it cannot sync every write"
    return None


@contextmanager
def start(directory: Path, sync_always: bool = True) -> Iterator[Connect]:
    ports = [free_port() for _ in range(2 * REPLICAS)]
    routes = [f"nats://{LOOPBACK}:{port}" for port in ports[REPLICAS:]]

    @contextmanager
    def connect(queue: str) -> Iterator[Connection]:
        with asyncio.Runner() as runner:
            client = runner.run(nats.connect(f"nats://{LOOPBACK}:{ports[0]}"))
            try:
                yield NatsConnection(runner, client, queue)
            finally:
                runner.run(client.close())

    with ExitStack() as stack:
        servers = []
        for number in range(REPLICAS):
            name = f"nats-{number}"
            store = {"store_dir": str(directory.absolute() / name)}
            cluster = {"name": "bench", "listen": f"{LOOPBACK}:{ports[REPLICAS + number]}"}
            settings = {
                "server_name": name,
                "listen": f"{LOOPBACK}:{ports[number]}",
                "jetstream": store | ({"sync_interval": "always"} if sync_always else {}),
                "cluster": {**cluster, "routes": routes},
            }
            file = directory / f"{name}.conf"
            file.write_text(json.dumps(settings, indent=2))
            command = ["nats-server", "--config", str(file)]
            servers.append(stack.enter_context(running(command, directory / f"{name}.log")))
        for server, port in zip(servers, ports, strict=False):
            server.wait_for_port(port)
        servers[0].wait_until(lambda: asyncio.run(_can_replicate(ports[0])))
        yield connect


async def _can_replicate(port: int) -> bool:
    client = await nats.connect(f"nats://{LOOPBACK}:{port}")
    try:
        jetstream = client.jetstream(timeout=1)
        await jetstream.add_stream(name="ready", num_replicas=REPLICAS)
        return bool(await jetstream.delete_stream("ready"))
    except nats.errors.Error:
        return False
    finally:
        await client.close()


NATS = System("NATS JetStream", "3 replicas, every write synced", start)
