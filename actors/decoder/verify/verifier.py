"""Finds the keys whose row and item differ, while both may be changing."""

import hashlib
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from threading import Event

import msgspec
import structlog
from msgspec import Raw

from blizzard.actors.decoder.config.loading import StreamConfig
from blizzard.actors.decoder.errors import BadConfig, SourceFailed
from blizzard.actors.decoder.progress import ScanProgress
from blizzard.actors.decoder.retry import Stopped, keep_trying
from blizzard.actors.decoder.sinks.table import StoredTable, TableSink, key_text
from blizzard.actors.decoder.sources.scan import Scan, first_positions
from blizzard.actors.decoder.sources.shards import NotFound
from blizzard.actors.decoder.sources.table import (
    CLOCK_MARGIN_SECONDS,
    KEYS_PER_GET,
    Description,
    Table,
)
from blizzard.actors.decoder.verify.comparison import encode_sorted
from blizzard.actors.decoder.verify.ledger import Ledger, Suspect
from blizzard.actors.decoder.verify.matcher import REJECTED, Matcher, Read, decode_key
from blizzard.wire.dynamodb.attributes import Item
from blizzard.wire.dynamodb.changes import Change

# A decoder that follows the stream gets this long to bring one more doubted key up to date.
PATIENCE_SECONDS = 5.0
_PAUSE_SECONDS = 0.5

log = structlog.get_logger()


class Verifier:
    def __init__(
        self, config: StreamConfig, table: Table, sink: TableSink, rate: int | None, stop: Event
    ) -> None:
        self._config = config
        self._table = table
        self._sink = sink
        self._rate = rate
        self._stop = stop
        self._ledger = Ledger()
        self._counts: Counter[str] = Counter()
        self._get_due = 0.0
        self._description = keep_trying(self._describe, stop, "the table")
        self._described_at = time.monotonic()
        self._matcher = Matcher(config, self._description, sink)
        self._check_fit()

    def run(self, show: Callable[[list[str]], None], *, mends: bool) -> bool:
        """Show each difference as a line. Return whether the mirror is now right."""
        with closing(self._ledger):
            self._compare_items()
            self._sink.transact(self._doubt_other_rows, writes=False)
            self._recheck_until_settled()
            for group in self._ledger.suspects(KEYS_PER_GET):
                lines = []
                for suspect in group:
                    kind, _, detail = suspect.finding.partition(" ")
                    self._counts[kind] += 1
                    lines.append(f"{kind} {suspect.key} {detail}".rstrip())
                show(lines)
                if mends:
                    self._mend(group)
        return self._conclude(mends)

    def _describe(self) -> Description:
        try:
            return self._table.describe()
        except NotFound:
            raise SourceFailed(
                f"there is no DynamoDB table {self._table.name}; check the config's region"
            ) from None

    def _check_fit(self) -> None:
        sink, table = self._sink, self._table.name
        if self._config.shaper.key_is_computed:
            raise BadConfig("--verify cannot find an item by a key that a transform computes")
        if sink.source_table not in (None, table):
            raise BadConfig(
                f"table {sink.table!r} mirrors {sink.source_table!r}, not {table!r}; "
                "check the config and --table"
            )
        names = sorted(self._description.key_types)
        if sink.key_names and sink.key_names != names:
            raise BadConfig(
                f"{table} is keyed by ({', '.join(names)}), not ({', '.join(sink.key_names)}); "
                "check --key and --table"
            )

    def _compare_items(self) -> None:
        scan = Scan(self._table, first_positions(), self._rate)
        with closing(ScanProgress("verifying", 0, self._description.item_count)) as progress:
            while not scan.is_ended:
                self._wait(scan.due - time.monotonic())
                for page in scan.read_round():
                    now = self._now()
                    reads = [self._matcher.decode(item, now) for item in page.items]
                    keys = [read.key for read in reads]
                    rows = self._rows(keys)
                    self._ledger.note_seen(keys)
                    for read in reads:
                        if self._matcher.finding(read, rows.get(read.key)):
                            self._ledger.doubt(Suspect(read.key, read.table_key))
                progress.show(scan.count)
        self._counts["items"] = scan.count

    def _doubt_other_rows(self, stored: StoredTable) -> None:
        for key in stored.keys() if stored.key_names else ():
            if not self._ledger.has_seen(text := self._matcher.spelt(key)):
                self._ledger.doubt(Suspect(text, self._matcher.table_key(key)))

    def _recheck_until_settled(self) -> None:
        # With the stream off, nothing is on its way.
        patience = PATIENCE_SECONDS if self._description.stream_arn else 0.0
        deadline = None
        while True:
            # An item may come to match a row that stays as it is, so the last look is at all.
            is_last = deadline is not None and time.monotonic() >= deadline
            cleared = doubted = 0
            for group in self._ledger.suspects(KEYS_PER_GET):
                cleared += self._recheck(group, is_last)
                doubted += len(group)
            if cleared or deadline is None:
                deadline = time.monotonic() + patience
            if cleared == doubted or (is_last and not cleared) or not patience:
                return
            self._wait(_PAUSE_SECONDS)

    def _recheck(self, group: Sequence[Suspect], reads_all: bool) -> int:
        """Look again where the row has changed since the last look. Count the keys cleared."""
        rows = self._rows([suspect.key for suspect in group])
        due = [each for each in group if reads_all or each.row != _digest(rows.get(each.key))]
        reads = self._get(due, self._now())
        cleared = 0
        for suspect in due:
            read, row = reads.get(suspect.key), rows.get(suspect.key)
            finding, item = self._matcher.finding(read, row), _digest(read and read.item)
            # Two things that both keep changing may never be seen alike.
            is_changing = suspect.item not in (None, item) and suspect.row != _digest(row)
            if finding and not is_changing:
                self._ledger.doubt(suspect._replace(item=item, row=_digest(row), finding=finding))
            else:
                self._ledger.clear(suspect)
                self._counts["changing"] += bool(finding)
                cleared += 1
        return cleared

    def _mend(self, group: Sequence[Suspect]) -> None:
        # The states come first, to show which keys a decoder writes while the items are read.
        now = self._now()
        keys = {suspect.key: self._matcher.mirror_key(suspect) for suspect in group}
        texts = list(map(key_text, keys.values()))
        seen = self._sink.transact(lambda stored: stored.states(texts), writes=False)
        reads = self._get(group, now)
        changes = []
        for suspect in group:
            key, read = keys[suspect.key], reads.get(suspect.key)
            if read is None:
                changes.append(Change(key, key, True, False, int(now) * 10**9, None))
            elif isinstance(read.change, Change):
                changes.append(read.change)
        self._sink.mend(changes, seen)
        self._counts["mended"] += len(changes)

    def _conclude(self, mends: bool) -> bool:
        counts = {name: count for name, count in self._counts.items() if count or name == "items"}
        differing = sum(self._counts[k] for k in ("missing", "extra", "different", REJECTED))
        if not differing:
            log.info("the mirror matches the table", **counts)
        elif differing == self._counts["mended"]:
            log.info("the mirror is mended", **counts)
        elif mends:
            log.error("the mirror cannot take some items; their lines give the reason", **counts)
        else:
            log.error(
                "the mirror differs from the table; if no decoder is merely behind, add --mend",
                **counts,
            )
        return differing == self._counts["mended"]

    def _get(self, suspects: Sequence[Suspect], at: float) -> dict[str, Read]:
        keys = [msgspec.json.decode(each.table_key) for each in suspects if each.table_key]
        self._wait(self._get_due - time.monotonic())
        if self._rate:
            self._get_due = time.monotonic() + len(keys) / self._rate
        reads = (self._matcher.decode(item, at) for item in self._table.get(keys))
        return {read.key: read for read in reads}

    def _rows(self, keys: Sequence[str]) -> dict[str, Item]:
        wanted = list(map(decode_key, keys))
        rows = self._sink.transact(lambda t: t.rows(wanted) if t.key_names else [], writes=False)
        names = self._description.key_types
        return {self._matcher.spelt({name: row.get(name) for name in names}): row for row in rows}

    def _now(self) -> float:
        """A time, by the service's clock, that is surely before any read from here on."""
        elapsed = time.monotonic() - self._described_at
        return self._description.time + int(elapsed) - CLOCK_MARGIN_SECONDS

    def _wait(self, seconds: float) -> None:
        if self._stop.wait(max(0.0, seconds)):
            raise Stopped


def _digest(value: Item | Raw | None) -> bytes:
    # A Raw is parsed, as the order of an item's members may vary from read to read.
    plain = msgspec.json.decode(value) if isinstance(value, Raw) else value
    return hashlib.blake2b(encode_sorted(plain), digest_size=16).digest()
