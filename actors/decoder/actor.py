"""The decoder's loop: read, decode, make the rows durable, and only then confirm."""

import codecs
import time
from collections.abc import Sequence
from threading import Event

import structlog

from blizzard.actors.decoder.sinks import Sink
from blizzard.actors.decoder.sources import Delivery, Source
from blizzard.wire.dynamodb.errors import MalformedRecord
from blizzard.wire.dynamodb.records import decode_changes

_REPORT_EVERY_SECONDS = 10.0

log = structlog.get_logger()


class Decoder:
    """Moves changes from a source to a sink. A crash at any point repeats work and loses none."""

    def __init__(self, source: Source, sink: Sink) -> None:
        self._source = source
        self._sink = sink
        self._record_count = 0

    def run(self, stop: Event, *, until_idle: bool) -> None:
        """Work until `stop` is set or, with `until_idle`, until the source is drained."""
        log.info("decoder started", source=self._source.name)
        reported_count, report_due = 0, 0.0
        while not stop.is_set():
            if deliveries := self._source.read():
                self._apply(deliveries)
            elif until_idle and not stop.is_set() and self._source.is_drained():
                break
            if self._record_count != reported_count and time.monotonic() >= report_due:
                log.info("records applied", records=self._record_count)
                reported_count = self._record_count
                report_due = time.monotonic() + _REPORT_EVERY_SECONDS
        log.info("decoder stopped", records=self._record_count)

    def _apply(self, deliveries: Sequence[Delivery]) -> None:
        for index, delivery in enumerate(deliveries):
            try:
                changes = decode_changes(delivery.body.removeprefix(codecs.BOM_UTF8))
                self._sink.add(changes)
            except MalformedRecord as error:
                # Finishing what came before leaves the bad message at the head of the stream.
                self._commit(index)
                raise MalformedRecord(
                    f"message {delivery.id} of {self._source.name}: {error}. It stays first in "
                    "line, unacknowledged; `blizzard dequeue QUEUE --count 1` takes it out"
                ) from None
            self._record_count += len(changes)
        self._commit(len(deliveries))

    def _commit(self, count: int) -> None:
        if count:
            self._sink.flush()
            self._source.confirm(count)
