"""The decoder's loop: read, decode, make the rows durable, and only then commit."""

import codecs
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from threading import Event
from typing import Generic

import structlog

from blizzard.actors.decoder.config.loading import StreamConfig
from blizzard.actors.decoder.errors import BadConfig
from blizzard.actors.decoder.retry import POLL_SECONDS, Stopped
from blizzard.actors.decoder.sinks.sink import Sink
from blizzard.actors.decoder.sinks.table import TableSink
from blizzard.actors.decoder.sources.source import M, Reject, Source
from blizzard.wire.dynamodb.changes import Change
from blizzard.wire.dynamodb.errors import MalformedRecord, WrongKey
from blizzard.wire.dynamodb.records import split_records
from blizzard.wire.limits import MIB

_REPORT_EVERY_SECONDS = 10.0
# Whatever the config's thresholds, these bound memory and the time that stopping takes.
_PENDING_ROWS_MAX = 10_000
_PENDING_BYTES_MAX = 32 * MIB
_WARNINGS_PER_REPORT = 10

log = structlog.get_logger()


@dataclass
class _Batch(Generic[M]):
    """What has been taken since the last commit."""

    rows: int = 0
    rejects: int = 0
    size: int = 0
    unfinished: list[tuple[M, list[Reject]]] = field(default_factory=list)


class Decoder(Generic[M]):
    """Moves changes from a source to a sink. A crash at any point repeats work and loses none."""

    def __init__(
        self,
        config: StreamConfig,
        source: Source[M],
        sink: Sink,
        *,
        expects_outdated: bool = False,
        overlaps: bool = False,
    ) -> None:
        """Without `expects_outdated`, an input whose rows all lose to later ones is reported.

        With `overlaps`, a table writes each full batch while the next is read. The source must
        be a queue, which can be read ahead of what has been finished.
        """
        self._config = config
        self._source = source
        self._sink = sink
        self._table = sink if isinstance(sink, TableSink) else None
        self._expects_outdated = expects_outdated
        self._overlaps = overlaps
        self._writer = ThreadPoolExecutor(1, "writer")
        self._writing: tuple[Future[None], _Batch[M]] | None = None
        self._batch: _Batch[M] = _Batch()
        # Records may have fitted the config's key in an earlier run.
        is_key_stored = self._table is not None and self._table.is_key_stored
        self._is_key_known = is_key_stored or config.shaper.key_is_computed
        self._flush_rows = min(config.flush_rows or _PENDING_ROWS_MAX, _PENDING_ROWS_MAX)
        self._flush_at: float | None = None
        self._counts = {"records": 0, "rejected": 0} | ({"outdated": 0} if self._table else {})
        self._counts_at_rest = self._counts.copy()
        self._reported_counts = self._counts.copy()
        self._report_at = 0.0
        self._warnings_logged = 0

    def run(self, stop: Event, *, until_idle: bool) -> None:
        """Work until `stop` is set or, with `until_idle`, until the source is drained."""
        log.info("decoder started", source=self._source.name)
        with self._writer, suppress(Stopped):
            wait = POLL_SECONDS
            while not stop.is_set():
                messages = self._source.read(wait)
                for message in messages:
                    self._take(message)
                if not messages:
                    if wait:
                        self._end_input()
                    self._commit()
                    if until_idle and self._source.is_drained():
                        break
                # After messages the read does not wait, so an idle stream flushes at once.
                wait = 0 if messages else POLL_SECONDS
                self._report()
            self._commit()
        self._end_input()
        log.info("decoder stopped", **self._counts)

    def _take(self, message: M) -> None:
        rejects: list[Reject] = []
        try:
            self._add(self._config.decode(message.body))
        except MalformedRecord as error:
            rejects = self._add_good_records(Reject(message.body, str(error)))
            self._note_rejects(message, rejects)
        batch = self._batch
        if self._overlaps:
            batch.unfinished.append((message, rejects))
        else:
            self._source.finish(message, rejects)
        batch.size += len(message.body)
        now = time.monotonic()
        if self._flush_at is None:
            self._flush_at = now + self._config.flush_seconds
        if (
            batch.rows + batch.rejects >= self._flush_rows
            or batch.size >= _PENDING_BYTES_MAX
            or now >= self._flush_at
        ):
            self._commit(is_more_coming=True)

    def _add(self, changes: list[Change]) -> None:
        self._sink.add(changes)
        self._batch.rows += len(changes)
        if changes:
            self._is_key_known = True

    def _add_good_records(self, whole: Reject) -> list[Reject]:
        """Give the sink a bad message's good records, and return the rest."""
        envelope = self._config.envelope
        try:
            text = envelope.open(whole.body) if envelope else whole.body
            records = split_records(text.removeprefix(codecs.BOM_UTF8))
        except MalformedRecord:
            return [whole]
        rejects = []
        for number, record in enumerate(records, start=1):
            try:
                self._add(self._config.shaper.decode(record))
            except MalformedRecord as error:
                if isinstance(error, WrongKey) and not self._is_key_known:
                    # Rejecting the record instead would go on to reject the whole stream.
                    raise BadConfig(f"the first record does not fit: {error}") from None
                rejects.append(Reject(record, f"record {number}: {error}"))
        return [whole] if len(rejects) == len(records) else rejects

    def _note_rejects(self, message: M, rejects: list[Reject]) -> None:
        self._batch.rejects += len(rejects)
        for reject in rejects[: _WARNINGS_PER_REPORT - self._warnings_logged]:
            log.warning("record rejected", message=message.id, reason=reject.reason)
            self._warnings_logged += 1

    def _commit(self, *, is_more_coming: bool = False) -> None:
        earlier, self._writing = self._writing, None
        if earlier:
            earlier[0].result()
        batch = self._batch if self._flush_at is not None else None
        self._batch, self._flush_at = _Batch(), None
        if batch and is_more_coming and self._overlaps and self._table:
            self._writing = (self._writer.submit(self._table.detach_flush()), batch)
        if earlier:
            self._commit_source(earlier[1])
        if batch and not self._writing:
            self._sink.flush()
            self._commit_source(batch)

    def _commit_source(self, batch: _Batch[M]) -> None:
        for message, rejects in batch.unfinished:
            self._source.finish(message, rejects)
        self._source.commit()
        self._counts["records"] += batch.rows
        self._counts["rejected"] += batch.rejects
        if self._table:
            self._counts["outdated"] = self._table.outdated_count
        self._report()

    def _end_input(self) -> None:
        """Report what has come since the source was last at rest, if all of it was in vain."""
        if self._table is None or self._expects_outdated:
            return
        rows, outdated = (
            self._counts[n] - self._counts_at_rest[n] for n in ("records", "outdated")
        )
        self._counts_at_rest = self._counts.copy()
        if rows and rows == outdated and self._warnings_logged < _WARNINGS_PER_REPORT:
            self._warnings_logged += 1
            log.warning(
                "this input changed nothing: the table has a later change for each of its rows. "
                "An export or a Scan that has no time loses to every change; to repair a table "
                "with one, enqueue it with --as-of, or use --verify --mend",
                rows=rows,
            )

    def _report(self) -> None:
        if self._counts != self._reported_counts and time.monotonic() >= self._report_at:
            log.info("records applied", **self._counts, **self._source.lag())
            self._reported_counts = self._counts.copy()
            self._report_at = time.monotonic() + _REPORT_EVERY_SECONDS
            self._warnings_logged = 0
