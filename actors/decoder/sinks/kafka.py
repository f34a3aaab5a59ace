"""A Kafka topic of flat JSON rows, keyed by primary key, for open-source Pinot to ingest."""

from collections.abc import Callable, Mapping, Sequence
from threading import Event

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from blizzard.actors.decoder.errors import SinkFailed
from blizzard.actors.decoder.kafka_settings import make_client
from blizzard.actors.decoder.retry import CALL_TIMEOUT_SECONDS, Unavailable, keep_trying
from blizzard.wire.dynamodb.changes import Change
from blizzard.wire.dynamodb.errors import MalformedRecord

_MESSAGE_BYTES_DEFAULT = "1000000"
_FRAMING_BYTES = 128
_REQUIRED = {
    # The Java client's hash. Pinot's upserts need a key to stay in one partition, whoever writes.
    "partitioner": "murmur2_random",
    # With no timeout, retries neither reorder rows nor give up.
    "enable.idempotence": True,
    "message.timeout.ms": 0,
}


class KafkaSink:
    def __init__(
        self,
        topic: str,
        settings: Mapping[str, str],
        encode: Callable[[Change], tuple[bytes, bytes]],
        stop: Event,
    ) -> None:
        self._topic = topic
        self._encode = encode
        self._stop = stop
        self._producer = make_client(Producer, {**settings, **_REQUIRED})
        self._size_max = int(settings.get("message.max.bytes", _MESSAGE_BYTES_DEFAULT))
        self._pending: list[tuple[bytes, bytes]] = []
        self._failure: KafkaError | None = None

    def add(self, changes: Sequence[Change]) -> None:
        encoded = [self._encode(change) for change in changes]
        for row, key in encoded:
            if len(row) + len(key) + _FRAMING_BYTES > self._size_max:
                raise MalformedRecord(
                    f"its row is {len(row)} bytes, too large for Kafka's message.max.bytes of "
                    f"{self._size_max}; raise that on the topic and in --producer-config"
                )
        self._pending += encoded

    def flush(self) -> None:
        try:
            for row, key in self._pending:
                try:
                    self._produce(row, key)
                except BufferError:
                    self._wait_for_brokers()
                    self._produce(row, key)
            self._wait_for_brokers()
        except KafkaException as error:
            raise SinkFailed(f"cannot write topic {self._topic}: {error.args[0].str()}") from None
        self._pending = []

    def close(self) -> None:
        # Rows that are still unsent were never committed, and will come again.
        self._producer.purge(blocking=False)
        self._producer.poll(0)

    def _produce(self, row: bytes, key: bytes) -> None:
        self._producer.produce(self._topic, row, key or None, on_delivery=self._on_delivery)

    def _on_delivery(self, error: KafkaError | None, _message: Message) -> None:
        self._failure = self._failure or error

    def _wait_for_brokers(self) -> None:
        def settle() -> None:
            if self._producer.flush(CALL_TIMEOUT_SECONDS) and self._failure is None:
                raise Unavailable(f"the brokers have not confirmed the rows for {self._topic}")

        keep_trying(settle, self._stop, "Kafka")
        if self._failure is not None:
            raise KafkaException(self._failure)
