"""A Kafka topic as a source: all of its partitions, or a consumer group's share of them."""

import time
from collections.abc import Callable, Mapping, Sequence
from threading import Event
from typing import NamedTuple, TypeVar

import structlog
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from blizzard.actors.decoder.errors import BadConfig, SourceFailed
from blizzard.actors.decoder.kafka_settings import (
    is_permanent,
    make_client,
    stream_connection,
    without_consumer_prefix,
)
from blizzard.actors.decoder.retry import CALL_TIMEOUT_SECONDS, Unavailable, keep_trying
from blizzard.actors.decoder.sources.positions import BEGUN, PositionStore
from blizzard.actors.decoder.sources.rejects import RejectsFile
from blizzard.actors.decoder.sources.source import MEND_FROM_TABLE, Reject
from blizzard.actors.decoder.sources.start import NEWEST, OLDEST, parse_start

_T = TypeVar("_T")

_BATCH_MESSAGES_MAX = 2_000
_RELIST_SECONDS = 30.0
_HONOURED = (
    "client.id",
    "client.rack",
    "group.id",
    "group.instance.id",
    "heartbeat.interval.ms",
    "isolation.level",
    "max.poll.interval.ms",
    "session.timeout.ms",
)
_REFUSED = ("partition.ids", "interceptor.classes")
_DEFAULTS = {
    # librdkafka wants a name even from a consumer that never joins a group.
    "group.id": "blizzard-decoder",
    "session.timeout.ms": 10_000,
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    # This source always gives an offset to start at, so a reset means that records are gone.
    "auto.offset.reset": "error",
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 50,
}

log = structlog.get_logger()


class KafkaRecord(NamedTuple):
    partition: int
    offset: int
    body: bytes

    @property
    def id(self) -> str:
        return f"partition {self.partition} offset {self.offset}"


class KafkaSource:
    """With a `group.id`, Kafka keeps the offsets. Otherwise `positions` does."""

    def __init__(
        self,
        topic: str,
        properties: Mapping[str, str],
        positions: PositionStore,
        rejects: RejectsFile,
        stop: Event,
    ) -> None:
        plain = without_consumer_prefix(properties)
        for name in _REFUSED:
            if name in plain:
                raise BadConfig(f'the Kafka setting "{name}" is not supported; remove it')
        self.name = f"topic {topic}"
        self._topic = topic
        self._positions = positions
        self._rejects = rejects
        self._stop = stop
        self._start = parse_start(plain.get("auto.offset.reset", "largest"))
        honoured = {name: plain[name] for name in _HONOURED if plain.get(name)}
        self._in_group = "group.id" in honoured
        self._consumer = make_client(
            Consumer, {**_DEFAULTS, **honoured, **stream_connection(properties)}
        )
        self._batch: list[KafkaRecord] = []
        self._unfinished_count = 0
        self._finished: dict[int, int] = {}
        self._next_offsets: dict[int, int] = {}
        self._at_end: dict[int, bool] = {}
        self._has_assignment = False
        self._relist_at = 0.0

    def read(self, wait: float) -> Sequence[KafkaRecord]:
        must_list = time.monotonic() >= self._relist_at
        if self._finished and (self._in_group or must_list):
            # A poll may give partitions away, and a listing may wait long: commit first.
            return []
        if must_list:
            self._find_partitions()
        self._batch = []
        while len(self._batch) < _BATCH_MESSAGES_MAX:
            message = self._consumer.poll(wait)
            if message is None:
                break
            self._receive(message)
            wait = 0
        self._unfinished_count = len(self._batch)
        return self._batch

    def finish(self, message: KafkaRecord, rejects: Sequence[Reject]) -> None:
        if rejects:
            self._rejects.add(self.name, message.id, rejects)
        self._finished[message.partition] = message.offset + 1
        self._unfinished_count -= 1

    def commit(self) -> None:
        self._rejects.flush()
        self._save(self._finished)
        self._finished = {}

    def is_drained(self) -> bool:
        return self._has_assignment and all(self._at_end.values())

    def lag(self) -> dict[str, float]:
        behind = self._unfinished_count
        for place in self._consumer.position(self._places(dict.fromkeys(self._at_end, 0))):
            _, end = self._consumer.get_watermark_offsets(place, cached=True)
            if place.offset >= 0 and not self._at_end[place.partition]:
                behind += max(0, end - place.offset)
        return {"lag_messages": behind}

    def close(self) -> None:
        self._consumer.close()
        self._positions.close()

    def _receive(self, message: Message) -> None:
        error, partition = message.error(), message.partition() or 0
        if error is None:
            offset = message.offset() or 0
            self._next_offsets[partition] = offset + 1
            self._at_end[partition] = False
            # A tombstone is for compaction; the REMOVE record before it is the deletion.
            if (body := message.value()) is not None:
                self._batch.append(KafkaRecord(partition, offset, body))
        elif error.code() == KafkaError._PARTITION_EOF:
            self._at_end[partition] = True
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            log.error(
                "changes are lost: the position is no longer in the topic; going on from its "
                f"oldest record; {MEND_FROM_TABLE}",
                partition=partition,
                reason=error.str(),
            )
            self._at_end[partition] = False
            self._next_offsets[partition] = OFFSET_BEGINNING
            # A stopped partition cannot seek, and a group's member cannot assign just one.
            self._consumer.assign(self._places(self._next_offsets))
        elif error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED and not self._in_group:
            pass  # librdkafka looks for the coordinator even of a group that it never joins.
        elif is_permanent(error):
            raise SourceFailed(f"cannot read {self.name}: {error.str()}")
        else:
            log.warning("Kafka reports a problem", reason=error.str())

    def _find_partitions(self) -> None:
        if self._in_group:
            self._with_retries(self._list_partitions)
            self._consumer.subscribe(
                [self._topic], on_assign=self._on_assign, on_revoke=self._on_revoke
            )
            self._relist_at = float("inf")
            return
        offsets = self._with_retries(self._offsets)
        if added := {number: at for number, at in offsets.items() if number not in self._at_end}:
            self._consumer.incremental_assign(self._places(added))
            self._note_assigned(added)
        self._relist_at = time.monotonic() + _RELIST_SECONDS

    def _on_assign(self, consumer: Consumer, places: list[TopicPartition]) -> None:
        offsets = self._with_retries(self._offsets)
        ours = {place.partition: offsets.get(place.partition, OFFSET_BEGINNING) for place in places}
        consumer.assign(self._places(ours))
        self._note_assigned(ours)

    def _on_revoke(self, _consumer: Consumer, _places: list[TopicPartition]) -> None:
        self._batch.clear()
        self._next_offsets.clear()
        self._at_end.clear()
        self._has_assignment = False

    def _note_assigned(self, offsets: Mapping[int, int]) -> None:
        self._next_offsets |= offsets
        self._at_end |= dict.fromkeys(offsets, False)
        self._has_assignment = True
        log.info("reading partitions", partitions=sorted(self._at_end))

    def _offsets(self) -> dict[int, int]:
        """Each partition's next offset. The first is saved, or a restart would pick a later one."""
        stored = {} if self._in_group else self._positions.load()
        numbers = self._list_partitions()
        if self._in_group:
            places = self._consumer.committed(
                self._places(dict.fromkeys(numbers, 0)), CALL_TIMEOUT_SECONDS
            )
            saved = {place.partition: place.offset for place in places if place.offset >= 0}
        else:
            saved = {int(part): int(offset) for part, offset in stored.items() if part != BEGUN}
        if not saved and not stored and self._start != OLDEST:
            saved = {number: self._first_offset(number) for number in numbers}
            self._save(saved)
        return {number: saved.get(number, OFFSET_BEGINNING) for number in numbers}

    def _first_offset(self, partition: int) -> int:
        # The end is asked for first, so that a record that arrives in between is not passed over.
        place = TopicPartition(self._topic, partition)
        _, end = self._consumer.get_watermark_offsets(place, CALL_TIMEOUT_SECONDS)
        if self._start == NEWEST:
            return end
        moment = TopicPartition(self._topic, partition, int(self._start * 1000))
        [found] = self._consumer.offsets_for_times([moment], CALL_TIMEOUT_SECONDS)
        if found.error:
            raise KafkaException(found.error)
        return found.offset if found.offset >= 0 else end

    def _list_partitions(self) -> list[int]:
        topic = self._consumer.list_topics(self._topic, CALL_TIMEOUT_SECONDS).topics[self._topic]
        if topic.error is None:
            return list(topic.partitions)
        if topic.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART and self._start == NEWEST:
            # Whatever it holds once it exists is newer than this decoder.
            self._start = OLDEST
            if not self._in_group:
                self._positions.save({BEGUN: ""})
        raise KafkaException(topic.error)

    def _save(self, offsets: Mapping[int, int]) -> None:
        if not self._in_group:
            self._positions.save({str(number): str(at) for number, at in offsets.items()})
            return
        try:
            self._consumer.commit(offsets=self._places(offsets), asynchronous=False)
        except KafkaException as failure:
            error = failure.args[0]
            if is_permanent(error):
                raise SourceFailed(f"cannot commit to {self.name}: {error.str()}") from None
            log.warning("offsets not committed; records may be repeated", reason=error.str())

    def _places(self, offsets: Mapping[int, int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, number, at) for number, at in offsets.items()]

    def _with_retries(self, call: Callable[[], _T]) -> _T:
        def attempt() -> _T:
            try:
                return call()
            except KafkaException as failure:
                error = failure.args[0]
                if is_permanent(error):
                    raise SourceFailed(f"cannot read {self.name}: {error.str()}") from None
                if not self._relist_at:
                    # Only a poll tells why a broker is out of reach. Nothing is assigned yet.
                    self._consumer.poll(0)
                raise Unavailable(error.str()) from None

        return keep_trying(attempt, self._stop, "the topic")
