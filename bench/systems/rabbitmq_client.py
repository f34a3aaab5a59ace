"""A quorum queue through pika's callback interface, which pipelines confirms with no futures."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pika

from bench.system import PRELOAD_DEPTH, BenchError, Handler
from bench.systems.rabbitmq_blocking import PERSISTENT, BlockingClient
from bench.systems.servers import LOOPBACK

_QUORUM = {"x-queue-type": "quorum", "x-quorum-initial-group-size": 3}
_PREFETCH_BATCHES_MIN = 4
_PREFETCH_MAX = 2000  # A quorum queue gives no more.
_PATIENCE_SECONDS = 60


class RabbitConnection:
    def __init__(self, port: int, queue: str) -> None:
        self._queue = queue
        self._failure: object = None
        self._published = 0
        self._unconfirmed: set[int] = set()
        self._parameters = pika.ConnectionParameters(LOOPBACK, port, heartbeat=0)
        self._blocking: BlockingClient | None = None
        self._connection = pika.SelectConnection(
            self._parameters,
            on_open_error_callback=self._on_closed,
            on_close_callback=self._on_closed,
        )
        self._loop = self._connection.ioloop
        self._loop.activate_poller()
        self._wake_regularly()
        self._run_until(lambda: self._connection.is_open)
        self._channel = self._open_channel()
        self._channel.add_on_close_callback(self._on_closed)
        self._ask(self._channel.confirm_delivery, self._on_confirm)
        self._ready()

    def enqueue(self, bodies: Sequence[bytes]) -> None:
        self.enqueue_pipelined((bodies,), 1)

    def enqueue_pipelined(self, batches: Iterable[Sequence[bytes]], depth: int) -> None:
        self.publish_pipelined("", batches, depth)

    def subscribe(self, topic: str) -> None:
        self._ask(self._channel.exchange_declare, topic, "fanout", durable=True)
        self._ask(self._channel.queue_bind, self._queue, topic)

    def publish_pipelined(self, topic: str, batches: Iterable[Sequence[bytes]], depth: int) -> None:
        for bodies in batches:
            for body in bodies:
                self._publish(body, topic)
            self._await_confirms(left=(depth - 1) * len(bodies))
        self._await_confirms()

    def enqueue_one(self, body: bytes) -> None:
        self._blocking_client().publish(body)

    def enqueue_overlapped(self, bodies: Iterable[bytes], width: int) -> None:
        for body in bodies:
            self._publish(body)
            self._await_confirms(left=width - 1)
        self._await_confirms()

    def preload(self, batches: Iterable[Sequence[bytes]]) -> None:
        # Messages are stored singly however they are sent, so the calls may overlap.
        self.enqueue_pipelined(batches, PRELOAD_DEPTH)

    def drain(self, batch_size: int, depth: int = 1) -> Iterator[list[bytes]]:
        left, tag = self._ready(), 0
        arrived: list[bytes] = []
        channel = self._open_channel()
        prefetch = min(max(depth, _PREFETCH_BATCHES_MIN) * batch_size, _PREFETCH_MAX)
        self._ask(channel.basic_qos, prefetch_count=prefetch)
        channel.basic_consume(self._queue, lambda *delivery: arrived.append(delivery[-1]))
        while left > 0:
            self._run_until(lambda: len(arrived) >= min(batch_size, left, prefetch))  # noqa: B023
            batch = arrived.copy()
            arrived.clear()
            yield batch
            left, tag = left - len(batch), tag + len(batch)
            channel.basic_ack(tag, multiple=True)
        # Acks get no answer. Closing returns whatever they missed, where `unfinished` sees it.
        channel.close()
        self._run_until(lambda: channel.is_closed)

    def work(self, prefetch: int, ready: Callable[[], object], handle: Handler) -> None:
        self._blocking_client().work(prefetch, ready, handle)

    def unfinished(self) -> int:
        return self._ready()

    def delete(self) -> None:
        self._ask(self._channel.queue_delete, self._queue)

    def close(self) -> None:
        if self._blocking is not None:
            self._blocking.close()
        if self._connection.is_open:
            self._connection.close()
            while not self._connection.is_closed:
                self._turn()
        self._loop.close()

    def _blocking_client(self) -> BlockingClient:
        if self._blocking is None:
            self._blocking = BlockingClient(self._parameters, self._queue)
        return self._blocking

    def _ready(self) -> int:
        reply = self._ask(self._channel.queue_declare, self._queue, durable=True, arguments=_QUORUM)
        return int(reply.method.message_count)

    def _publish(self, body: bytes, exchange: str = "") -> None:
        self._channel.basic_publish(exchange, self._queue, body, PERSISTENT)
        self._published += 1
        self._unconfirmed.add(self._published)

    def _await_confirms(self, left: int = 0) -> None:
        self._run_until(lambda: len(self._unconfirmed) <= left)

    def _on_confirm(self, frame: Any) -> None:
        tag = frame.method.delivery_tag
        if isinstance(frame.method, pika.spec.Basic.Nack):
            self._failure = "a message was refused"
        elif frame.method.multiple:
            self._unconfirmed = {each for each in self._unconfirmed if each > tag}
        else:
            self._unconfirmed.discard(tag)

    def _on_closed(self, _what: object, reason: object) -> None:
        self._failure = reason

    def _open_channel(self) -> Any:
        channel = self._connection.channel()
        self._run_until(lambda: channel.is_open)
        return channel

    def _ask(self, method: Callable[..., object], *arguments: object, **options: object) -> Any:
        replies: list[object] = []
        method(*arguments, **options, callback=replies.append)
        self._run_until(lambda: replies)
        return replies[0]

    def _run_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            if self._failure is not None or time.monotonic() > deadline:
                raise BenchError(f"RabbitMQ failed: {self._failure or 'no answer'!r}")
            self._turn()

    def _turn(self) -> None:
        self._loop.poll()
        self._loop.process_timeouts()

    def _wake_regularly(self) -> None:
        """So that a silent server cannot keep a poll from ending."""
        self._loop.call_later(1, self._wake_regularly)
