"""The decoder as a process: the source that the config names, a sink, and signals."""

import signal
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from threading import Event

from blizzard.actors.decoder.actor import Decoder
from blizzard.actors.decoder.config import StreamConfig
from blizzard.actors.decoder.errors import BadConfig
from blizzard.actors.decoder.sinks.sqlite import SqliteSink
from blizzard.actors.decoder.sources import Source
from blizzard.actors.decoder.sources.queue import QueueSource
from blizzard.actors.runtime.logs import configure_logging


def run_decoder(
    config: StreamConfig,
    *,
    master: str | None,
    sqlite_path: Path,
    table: str | None,
    key_names: Sequence[str],
    until_idle: bool,
) -> None:
    """Mirror the configured stream into a table. SIGTERM and SIGINT let the batch in hand end."""
    configure_logging("decoder")
    stop = Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    with (
        closing(_open_source(config, master, stop)) as source,
        closing(SqliteSink(sqlite_path, table or config.topic, config.layout, key_names)) as sink,
    ):
        Decoder(source, sink).run(stop, until_idle=until_idle)


def _open_source(config: StreamConfig, master: str | None, stop: Event) -> Source:
    if config.stream_type == "blizzard":
        return QueueSource(master, config.topic, stop)
    raise BadConfig(
        f'{config.path}: the stream type "{config.stream_type}" is not supported; set '
        '"streamType" to "blizzard" and name the queue in "stream.blizzard.topic.name"'
    )
