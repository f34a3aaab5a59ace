"""The source and the sink that a config and the command's options name."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

from blizzard.actors.client.api.blocking import Client
from blizzard.actors.decoder.config.loading import StreamConfig
from blizzard.actors.decoder.errors import BadConfig
from blizzard.actors.decoder.extras import require_extra
from blizzard.actors.decoder.line_file import STANDARD_OUTPUT
from blizzard.actors.decoder.retry import CALL_TIMEOUT_SECONDS
from blizzard.actors.decoder.sinks.lines import LinesSink
from blizzard.actors.decoder.sinks.queue import QueueSink
from blizzard.actors.decoder.sinks.sink import Sink
from blizzard.actors.decoder.sinks.sqlite import SqliteSink
from blizzard.actors.decoder.sinks.table import TableSink
from blizzard.actors.decoder.sources.positions import (
    Positions,
    PositionStore,
    forget_dropped_tables,
    forget_if_dropped,
)
from blizzard.actors.decoder.sources.queue import QueueSource
from blizzard.actors.decoder.sources.rejects import RejectsFile
from blizzard.actors.decoder.sources.shards import ShardSource
from blizzard.actors.decoder.sources.source import Source
from blizzard.wire.errors import BlizzardError
from blizzard.wire.settings import DEAD_SUFFIX

if TYPE_CHECKING:
    from blizzard.actors.decoder.sources.table import Table


@dataclass(frozen=True)
class DecoderOptions:
    """The command's options. Exactly one of the first six is set."""

    sqlite: Path | None = None
    postgres: str | None = field(default=None, repr=False)
    jsonl: Path | None = None
    to_queue: str | None = None
    publish: str | None = None
    to_topic: str | None = None
    table: str | None = None
    to_brokers: str | None = None
    producer_config: Path | None = None
    positions: Path | None = None
    rejects: Path | None = None
    master: str | None = None
    key_file: str | None = None
    until_idle: bool = False
    snapshot: bool = False
    mend: bool = False
    scan_rate: int | None = None


class Parts:
    """Builds the sink and the source. An extra's library is imported only if it is needed."""

    def __init__(
        self, config: StreamConfig, options: DecoderOptions, stop: Event, resources: ExitStack
    ) -> None:
        self._config = config
        self._options = options
        self._stop = stop
        self._resources = resources
        self._stream_type, self._topic = config.stream_type, config.topic
        self._table = options.table or _table_name(self._topic)
        if options.snapshot:
            self._require_dynamodb("--snapshot")
        if self._stream_type == "blizzard":
            self._check_queue_options()
        else:
            extra = "kafka" if self._stream_type == "kafka" else "aws"
            require_extra(extra, f'the stream type "{self._stream_type}"')

    def open_table(self, *, must_exist: bool = False) -> TableSink:
        config, options = self._config, self._options
        table = (self._table, config.layout, config.key_names)
        if options.postgres:
            require_extra("postgres", "--postgres")
            from blizzard.actors.decoder.sinks.postgres.sink import PostgresSink

            return PostgresSink(options.postgres, *table, self._stop, must_exist=must_exist)
        assert options.sqlite
        forget_dropped_tables(options.sqlite)
        if options.positions:
            destination = self._destination(options.positions)
            forget_if_dropped(options.positions, destination, options.sqlite, self._table)
        return SqliteSink(options.sqlite, *table, must_exist=must_exist)

    def open_sink(self) -> Sink:
        config, options = self._config, self._options
        if options.sqlite or options.postgres:
            return self.open_table()
        if options.jsonl:
            return LinesSink(options.jsonl, config.encode)
        if options.to_queue:
            return QueueSink(self._client.queue(options.to_queue), config.encode, self._stop)
        if options.publish:
            return QueueSink(self._client.topic(options.publish), config.encode, self._stop)
        require_extra("kafka", "--to-topic")
        from blizzard.actors.decoder.sinks.kafka import KafkaSink

        assert options.to_topic
        return KafkaSink(
            options.to_topic, self._producer_settings(), config.encode_for_pinot, self._stop
        )

    def open_source(self, sink: Sink) -> Source[Any]:
        if self._stream_type == "blizzard":
            take_rows = sink.take_rows if isinstance(sink, QueueSink) else list
            return QueueSource(self._client, self._topic, self._stop, take_rows)
        rejects = RejectsFile(self._options.rejects or self._beside_output(".rejects.jsonl"))
        try:
            return self._open_stream(partial(self._positions, sink), rejects)
        except BadConfig as error:
            raise BadConfig(f"{self._config.path}: {error}") from None

    def open_dynamodb_table(self, needed_for: str) -> "Table":
        self._require_dynamodb(needed_for)
        from blizzard.actors.decoder.sources import aws
        from blizzard.actors.decoder.sources.table import Table

        client = aws.make_client("dynamodb", self._topic, self._config.properties)
        return Table(client, _table_name(self._topic), self._stop)

    def _require_dynamodb(self, needed_for: str) -> None:
        if self._stream_type != "dynamodb":
            raise BadConfig(
                f"{needed_for} reads the DynamoDB table itself; give it a config whose "
                f'"streamType" is "dynamodb", not "{self._stream_type}"'
            )

    def _open_stream(
        self, positions: Callable[[str], PositionStore], rejects: RejectsFile
    ) -> Source[Any]:
        topic, properties = self._topic, self._config.properties
        if self._stream_type == "kafka":
            from blizzard.actors.decoder.sources.kafka import KafkaSource

            return KafkaSource(topic, properties, positions(""), rejects, self._stop)
        from blizzard.actors.decoder.sources import aws

        start = aws.start_of(properties)
        if self._stream_type == "kinesis":
            client = aws.make_client("kinesis", topic, properties)
            kinesis = aws.KinesisStream(client, topic, properties)
            return ShardSource(kinesis, start, positions(""), rejects, self._stop)
        from blizzard.actors.decoder.sources.snapshot import SnapshotOptions, TableSource

        table = self.open_dynamodb_table("--snapshot")
        streams = aws.make_client("dynamodbstreams", topic, properties)
        stream = aws.DynamoDbStream(streams, table.client, topic, properties)
        arn = topic if "/stream/" in topic else None
        snapshot = SnapshotOptions(self._options.snapshot, self._options.scan_rate, arn)
        return TableSource(table, stream, start, snapshot, positions, rejects, self._stop)

    @cached_property
    def _client(self) -> Client:
        client = Client(self._options.master, CALL_TIMEOUT_SECONDS, self._options.key_file)

        @self._resources.callback
        def close() -> None:
            # If the master is away, the leases lapse with this process.
            with suppress(BlizzardError):
                client.close()

        return client

    def _check_queue_options(self) -> None:
        if self._options.to_queue in (self._topic, self._topic + DEAD_SUFFIX):
            raise BadConfig("--to-queue names the queue that is read, or its dead queue")
        if self._options.rejects or self._options.positions:
            raise BadConfig(
                "--rejects and --positions are not for a queue, which keeps its own place and "
                f"gets bad records in {self._topic}.dead; leave them out"
            )

    def _producer_settings(self) -> dict[str, str]:
        from blizzard.actors.decoder.kafka_settings import read_properties, stream_connection

        options = self._options
        settings = read_properties(options.producer_config) if options.producer_config else {}
        if options.to_brokers:
            settings["bootstrap.servers"] = options.to_brokers
        if "bootstrap.servers" in settings:
            # The source's credentials are not offered to other brokers.
            return settings
        if self._stream_type != "kafka":
            raise BadConfig("--to-topic needs --to-brokers, as the source is not Kafka")
        if options.to_topic == self._topic:
            raise BadConfig("--to-topic names the topic that is read; choose another")
        return stream_connection(self._config.properties) | settings

    def _positions(self, sink: Sink, suffix: str) -> PositionStore:
        """The positions of the stream or, with a suffix, of something else that is read with it."""
        options = self._options
        source = f"{self._stream_type} {self._topic}{suffix}"
        if options.postgres:
            from blizzard.actors.decoder.sinks.postgres.positions import PostgresPositions
            from blizzard.actors.decoder.sinks.postgres.sink import PostgresSink

            assert isinstance(sink, PostgresSink)
            return PostgresPositions(sink, f"{source} to table {sink.table}")
        path = options.positions or options.sqlite or self._beside_output(".positions")
        reader = f"{source} to {self._destination(path)}"
        return Positions(path, reader, self._stop, self._table if path == options.sqlite else None)

    def _destination(self, positions: Path) -> str:
        """A name for this output, distinct from others that share the positions file."""
        options = self._options
        if options.sqlite:
            table = f"table {self._table.lower()}"
            if options.sqlite.resolve() == positions.resolve():
                return table
            return f"{table} in {_seen_from(positions, options.sqlite)}"
        if options.jsonl:
            return f"file {_seen_from(positions, options.jsonl)}"
        if options.publish:
            return f"Blizzard topic {options.publish}"
        return f"queue {options.to_queue}" if options.to_queue else f"topic {options.to_topic}"

    def _beside_output(self, suffix: str) -> Path:
        output = self._options.sqlite or self._options.jsonl
        if output is None or output == STANDARD_OUTPUT or not output.is_file():
            output = self._config.path
        return output.with_name(output.name + suffix)


def _seen_from(positions: Path, output: Path) -> str:
    """The output's path relative to the positions file, so that both can be moved together."""
    if output == STANDARD_OUTPUT or (output.exists() and not output.is_file()):
        return str(output)  # A pipe's real path may change with each run.
    return os.path.relpath(output.parent.resolve() / output.name, positions.parent.resolve())


def _table_name(topic: str) -> str:
    """The topic's name; of an ARN, the name of its table or stream."""
    return topic.split("/")[1] if topic.startswith("arn:") and "/" in topic else topic
