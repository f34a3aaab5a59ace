"""The decoder as a process: the source that the config names, a sink, and signals."""

import os
import signal
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Event, Thread
from typing import Any

import structlog

from blizzard.actors.client.api.blocking import Client
from blizzard.actors.decoder.actor import Decoder
from blizzard.actors.decoder.config.loading import StreamConfig
from blizzard.actors.decoder.errors import BadConfig
from blizzard.actors.decoder.extras import require_extra
from blizzard.actors.decoder.line_file import STANDARD_OUTPUT
from blizzard.actors.decoder.retry import CALL_TIMEOUT_SECONDS
from blizzard.actors.decoder.sinks.lines import LinesSink
from blizzard.actors.decoder.sinks.queue import QueueSink
from blizzard.actors.decoder.sinks.sink import Sink
from blizzard.actors.decoder.sinks.sqlite import SqliteSink
from blizzard.actors.decoder.sources.positions import (
    Positions,
    forget_dropped_tables,
    forget_if_dropped,
)
from blizzard.actors.decoder.sources.queue import QueueSource
from blizzard.actors.decoder.sources.rejects import RejectsFile
from blizzard.actors.decoder.sources.shards import ShardedStream, ShardSource
from blizzard.actors.decoder.sources.source import Source
from blizzard.actors.runtime.diagnostics import configure_logging
from blizzard.wire.errors import BlizzardError
from blizzard.wire.settings import DEAD_SUFFIX

_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}
# Supervisors such as honcho allow five seconds.
_STOP_SECONDS = 4.0

log = structlog.get_logger()


@dataclass(frozen=True)
class DecoderOptions:
    """The command's options. Exactly one of the first four is set."""

    sqlite: Path | None = None
    jsonl: Path | None = None
    to_queue: str | None = None
    to_topic: str | None = None
    table: str | None = None
    to_brokers: str | None = None
    producer_config: Path | None = None
    positions: Path | None = None
    rejects: Path | None = None
    master: str | None = None
    key_file: str | None = None
    until_idle: bool = False


def serve_decoder(config: StreamConfig, options: DecoderOptions) -> None:
    """Move the configured stream's rows to a sink. SIGTERM and SIGINT let the batch in hand end."""
    configure_logging("decoder")
    stop = _stop_on_signals()
    with ExitStack() as resources:
        parts = _Parts(config, options, stop, resources)
        sink = resources.enter_context(closing(parts.open_sink()))
        source = resources.enter_context(closing(parts.open_source(sink)))
        is_key_known = isinstance(sink, SqliteSink) and sink.is_key_stored
        decoder = Decoder(config, source, sink, is_key_known=is_key_known)
        decoder.run(stop, until_idle=options.until_idle)


def _stop_on_signals() -> Event:
    """An event that SIGTERM and SIGINT set, from a thread: a blocked library delays handlers."""
    stop = Event()

    def watch() -> None:
        signal.sigwait(_STOP_SIGNALS)
        stop.set()
        time.sleep(_STOP_SECONDS)
        log.warning("decoder stopped without an answer; what is uncommitted will be read again")
        os._exit(0)

    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    Thread(target=watch, name="signals", daemon=True).start()
    return stop


class _Parts:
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
        if self._stream_type == "blizzard":
            self._check_queue_options()
        else:
            extra = "kafka" if self._stream_type == "kafka" else "aws"
            require_extra(extra, f'the stream type "{self._stream_type}"')

    def open_sink(self) -> Sink:
        config, options = self._config, self._options
        if options.sqlite:
            forget_dropped_tables(options.sqlite)
            if options.positions:
                destination = self._destination(options.positions)
                forget_if_dropped(options.positions, destination, options.sqlite, self._table)
            return SqliteSink(options.sqlite, self._table, config.layout, config.key_names)
        if options.jsonl:
            return LinesSink(options.jsonl, config.encode)
        if options.to_queue:
            return QueueSink(self._client.queue(options.to_queue), config.encode, self._stop)
        require_extra("kafka", "--to-topic")
        from blizzard.actors.decoder.sinks.kafka import KafkaSink

        assert options.to_topic
        return KafkaSink(options.to_topic, self._producer_settings(), config.encode, self._stop)

    def open_source(self, sink: Sink) -> Source[Any]:
        if self._stream_type == "blizzard":
            take_rows = sink.take_rows if isinstance(sink, QueueSink) else list
            return QueueSource(self._client, self._topic, self._stop, take_rows)
        rejects = RejectsFile(self._options.rejects or self._beside_output(".rejects.jsonl"))
        try:
            return self._open_stream(self._positions(), rejects)
        except BadConfig as error:
            raise BadConfig(f"{self._config.path}: {error}") from None

    def _open_stream(self, positions: Positions, rejects: RejectsFile) -> Source[Any]:
        topic, properties = self._topic, self._config.properties
        if self._stream_type == "kafka":
            from blizzard.actors.decoder.sources.kafka import KafkaSource

            return KafkaSource(topic, properties, positions, rejects, self._stop)
        from blizzard.actors.decoder.sources import aws

        start = aws.start_of(properties)
        client = aws.make_client(self._stream_type, topic, properties)
        stream: ShardedStream
        if self._stream_type == "kinesis":
            stream = aws.KinesisStream(client, topic, properties)
        else:
            streams = aws.make_client("dynamodbstreams", topic, properties)
            stream = aws.DynamoDbStream(streams, client, topic, properties)
        return ShardSource(stream, start, positions, rejects, self._stop)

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

    def _positions(self) -> Positions:
        options = self._options
        path = options.positions or options.sqlite or self._beside_output(".positions")
        reader = f"{self._stream_type} {self._topic} to {self._destination(path)}"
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
