"""`bin/bench gateway`: send, receive and delete through one gateway's SQS protocol."""

import asyncio
import subprocess
import sys
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

import msgspec
import typer

from bench.churn.cluster import fresh_cluster
from bench.options import PLOTS, DirectoryOption, OutOption, RepeatsOption, SizeOption
from bench.results import Results
from bench.system import BenchError
from bench.usage import cpu_by_process, cpu_seconds, cpu_since, resident_bytes
from blizzard.children import environment_with_this_package

BATCH = 10
RATE = "messages a second"
PLAIN = "standard"
# Amazon's SDKs give each call an id, which the gateway uses to deduplicate their retries.
WITH_IDS = "standard, with an SDK's invocation ids"
FIFO = "FIFO, a group for each connection"
REFUSALS = 300
REFUSED_BYTES = 1_100_000, 6_000_000
PEAK_BYTES_MAX = 120_000_000


class Connection:
    """Just enough HTTP. An SDK would take the cores that the gateway is being measured on."""

    def __init__(self, url: str, with_ids: bool) -> None:
        self._address = urlsplit(url)
        self._with_ids = with_ids

    async def __aenter__(self) -> Self:
        address = self._address
        self._reader, self._writer = await asyncio.open_connection(address.hostname, address.port)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._writer.close()

    async def call(self, operation: str, **request: object) -> Any:
        is_ok, answer = await self.attempt(operation, **request)
        if not is_ok or answer.get("Failed"):
            raise BenchError(f"{operation} failed: {answer}")
        return answer

    async def attempt(self, operation: str, **request: object) -> tuple[bool, Any]:
        body = msgspec.json.encode(request)
        invocation = f"amz-sdk-invocation-id: {uuid.uuid4()}\r\n" if self._with_ids else ""
        self._writer.write(
            f"POST / HTTP/1.1\r\nHost: {self._address.netloc}\r\n{invocation}"
            f"Content-Type: application/x-amz-json-1.0\r\nX-Amz-Target: AmazonSQS.{operation}\r\n"
            f"Content-Length: {len(body)}\r\n\r\n".encode()
            + body
        )
        head = (await self._reader.readuntil(b"\r\n\r\n")).lower()
        length = int(head.partition(b"content-length:")[2].partition(b"\r")[0])
        answer = msgspec.json.decode(await self._reader.readexactly(length))
        return head.startswith(b"http/1.1 200"), answer


def gateway(
    messages: Annotated[int, typer.Option(min=BATCH, help="Messages in each repeat.")] = 50_000,
    size: SizeOption = 256,
    connections: Annotated[int, typer.Option(min=1, help="Calls under way at once.")] = 32,
    refusals: Annotated[
        bool, typer.Option("--refusals", help="Measure its peak memory over refused sends instead.")
    ] = False,
    repeats: RepeatsOption = 3,
    directory: DirectoryOption = Path("."),
    out: OutOption = PLOTS,
) -> None:
    """Time send, receive and delete through one SQS gateway, in batches of ten."""
    if refusals:
        _measure_refusals(directory)
        return
    bodies = [str(number).ljust(size, ".") for number in range(messages)]
    settings = {"messages": messages, "size": size, "connections": connections, "repeats": repeats}
    results = Results("gateway", dict(settings))
    for _ in range(repeats):
        for kind in (PLAIN, WITH_IDS, FIFO):
            results.add(kind, _measure(kind, bodies, connections, directory))
    results.save(out)
    print(
        f"{messages:,} messages of {size} bytes, each sent, received and deleted in batches of "
        f"{BATCH} over {connections} connections, three synced copies; {results.machine}.\n"
        f"The median of {repeats} repeats (least to most). CPU is in µs a message.\n"
    )
    print(results.table("queue"))


def _measure(kind: str, bodies: list[str], connections: int, directory: Path) -> dict[str, float]:
    with fresh_cluster(directory) as (processes, client), _gateway(processes.address) as (url, pid):
        queue = client.create_queue("bench.fifo" if kind == FIFO else "bench", tolerate=2)
        cluster_before, gateway_before = cpu_by_process(processes), cpu_seconds(pid)
        started, own_before = time.perf_counter(), time.process_time()
        received = asyncio.run(_cycle(url, queue.name, kind, bodies, connections))
        seconds = time.perf_counter() - started
        cluster = cpu_since(processes, cluster_before)
        cpu = {
            "gateway": cpu_seconds(pid) - gateway_before,
            "master": cluster.pop("master"),
            "nodes": sum(cluster.values()),
            "client": time.process_time() - own_before,
        }
        if Counter(received) != Counter(bodies) or queue.stats()["done"] != len(bodies):
            raise BenchError("the messages received and deleted are not those that were sent")
    costs = {f"{name}, CPU": 1e6 * used / len(bodies) for name, used in cpu.items()}
    return {RATE: len(bodies) / seconds, **costs}


async def _cycle(url: str, name: str, kind: str, bodies: list[str], connections: int) -> list[str]:
    """Sends every body, then receives and deletes until none is left."""
    queue, starts = f"{url}/123456789012/{name}", iter(range(0, len(bodies), BATCH))
    received: list[str] = []

    async def send(group: int) -> None:
        async with Connection(url, kind == WITH_IDS) as http:
            for start in starts:
                entries = [
                    {"Id": str(number), "MessageBody": body}
                    for number, body in enumerate(bodies[start : start + BATCH], start)
                ]
                for entry in entries if kind == FIFO else ():
                    entry.update(MessageGroupId=str(group), MessageDeduplicationId=entry["Id"])
                await http.call("SendMessageBatch", QueueUrl=queue, Entries=entries)

    async def drain() -> None:
        async with Connection(url, kind == WITH_IDS) as http:
            while answer := await http.call(
                "ReceiveMessage", QueueUrl=queue, MaxNumberOfMessages=BATCH
            ):
                received.extend(message["Body"] for message in answer["Messages"])
                entries = [
                    {"Id": str(number), "ReceiptHandle": message["ReceiptHandle"]}
                    for number, message in enumerate(answer["Messages"])
                ]
                await http.call("DeleteMessageBatch", QueueUrl=queue, Entries=entries)

    await asyncio.gather(*map(send, range(connections)))
    await asyncio.gather(*(drain() for _ in range(connections)))
    return received


def _measure_refusals(directory: Path) -> None:
    async def send(url: str, size: int) -> None:
        async with Connection(url, with_ids=True) as http:
            for _ in range(REFUSALS):
                queue, body = f"{url}/123456789012/bench", "." * size
                _, answer = await http.attempt("SendMessage", QueueUrl=queue, MessageBody=body)
                if "MaximumMessageSize" not in str(answer):
                    raise BenchError(f"a send was not refused for its size: {answer}")

    peaks = []
    with fresh_cluster(directory) as (processes, client):
        client.create_queue("bench")
        print("| refused sends | gateway's peak memory, MB |\n| --- | --- |")
        for size in REFUSED_BYTES:
            with _gateway(processes.address) as (url, pid):
                asyncio.run(send(url, size))
                peaks.append(resident_bytes(pid, at_peak=True))
            print(f"| {REFUSALS} of {size / 1e6:g} MB | {peaks[-1] / 1e6:.0f} |")
    if max(peaks) > PEAK_BYTES_MAX:
        raise BenchError(f"the gateway passed {PEAK_BYTES_MAX / 1e6:.0f} MB")


@contextmanager
def _gateway(master: str) -> Iterator[tuple[str, int]]:
    """Its URL and its process id."""
    command = [sys.executable, "-m", "blizzard", "gateway", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(
        [*command, "--master", master],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environment_with_this_package(),
        text=True,
    ) as process:
        try:
            url = process.stdout.readline().strip() if process.stdout else ""
            if not url:
                raise BenchError("the gateway did not start; try `blizzard gateway` by itself")
            yield url, process.pid
        finally:
            process.kill()
