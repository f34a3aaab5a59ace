"""A quorum queue through pika's blocking client, for programs that take one message at a time."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import pika

from bench.system import WORKER_PATIENCE_SECONDS, BenchError, Handler

PERSISTENT = pika.BasicProperties(delivery_mode=2)


class BlockingClient:
    def __init__(self, parameters: Any, queue: str) -> None:
        self._connection = pika.BlockingConnection(parameters)
        self._queue = queue

    def publish(self, body: bytes) -> None:
        self._confirming.basic_publish("", self._queue, body, PERSISTENT)

    def work(self, prefetch: int, ready: Callable[[], object], handle: Handler) -> None:
        channel = self._connection.channel()
        channel.basic_qos(prefetch_count=max(prefetch, 1))  # 0 would mean no limit.
        last_tag = 0

        def on_message(_channel: object, method: Any, _properties: object, body: bytes) -> None:
            nonlocal last_tag
            last_tag = method.delivery_tag
            if not handle(body):
                # Before the ack, which would bring a message that is meant for another worker.
                channel.stop_consuming()
            channel.basic_ack(last_tag)

        def watch(earlier_tag: int = -1) -> None:
            if last_tag == earlier_tag:
                raise BenchError("a RabbitMQ worker waited in vain")
            tag = last_tag
            self._connection.call_later(WORKER_PATIENCE_SECONDS, lambda: watch(tag))

        watch()
        ready()
        channel.basic_consume(self._queue, on_message)
        channel.start_consuming()
        # Acks get no answer, but a channel takes its requests in order.
        channel.queue_declare(self._queue, passive=True)

    def close(self) -> None:
        if self._connection.is_open:
            self._connection.close()

    @cached_property
    def _confirming(self) -> Any:
        channel = self._connection.channel()
        channel.confirm_delivery()
        return channel
