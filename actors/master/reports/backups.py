"""The master's side of a backup: a cut of its state, and a hold on that cut's batches.

Neither is in the log, so a backup begins again after a restart or a failover.
"""

from dataclasses import dataclass
from random import Random

import structlog

from blizzard.actors.master.replicas.holds import Hold, Holds
from blizzard.actors.master.replicas.membership import Membership
from blizzard.actors.master.state.archive import sheet_name
from blizzard.actors.master.state.archive_reads import ArchiveReads
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.runtime.contract import Outbox
from blizzard.actors.runtime.storage.pages import FrozenPages
from blizzard.wire import messages
from blizzard.wire.errors import NotDone
from blizzard.wire.limits import BACKUP_SILENCE_SECONDS_MAX, BACKUPS_MAX, KIB
from blizzard.wire.versions import BACKUPS

_PART_BYTES = 256 * KIB
_PART_ROWS_MAX = 128
_BUSY_SECONDS = 1.0

logger = structlog.get_logger()


@dataclass(slots=True)
class _Backup:
    token: int
    hold: Hold
    summary: bytes
    pages: FrozenPages | None
    """None once they have been read."""
    heard: float
    is_reading_sheets: bool = False


class Backups:
    def __init__(
        self,
        journal: Journal,
        membership: Membership,
        holds: Holds,
        reads: ArchiveReads,
        outbox: Outbox,
        random: Random,
    ) -> None:
        self._journal = journal
        self._state = journal.state
        self._membership = membership
        self._holds = holds
        self._reads = reads
        self._outbox = outbox
        self._random = random
        self.under_way: dict[int, _Backup] = {}

    def begin(self, begin: messages.BeginBackup, last_work: float, now: float) -> messages.Reply:
        """`last_work` is when a client last enqueued or settled."""
        same = (id for id, backup in self.under_way.items() if backup.token == begin.token)
        id = next(same, None) or self._cut(begin.token, now)
        is_busy = now - last_work < _BUSY_SECONDS
        return messages.BackupBegun(begin.request, id, self._membership.cluster, is_busy)

    def answer(
        self, peer: bytes, request: messages.BackupRequest, last_work: float, now: float
    ) -> messages.Reply | None:
        if (backup := self.under_way.get(request.backup)) is None:
            return messages.BackupGone(request.request)
        backup.heard = now
        match request:
            case messages.HoldBackup():
                if request.last:
                    logger.info("backup ended")
                    self._end(request.backup)
                return messages.BackupHeld(request.request, now - last_work < _BUSY_SECONDS)
            case messages.ReadBackup():
                return messages.BackupRows(request.request, self._rows(backup, request.start))
            case messages.LocateHeld():
                return self._locate(backup.hold, request)
            case messages.ReadSheets() if not backup.is_reading_sheets:
                self._read_sheets(peer, backup, request)
        return None

    def on_tick(self, now: float) -> None:
        for id, backup in list(self.under_way.items()):
            if now - backup.heard > BACKUP_SILENCE_SECONDS_MAX:
                logger.warning("backup fell silent; its batches are no longer kept for it")
                self._end(id)

    def warnings(self) -> list[str]:
        if self.under_way and any(each.retiring for each in self._state.root.nodes.values()):
            return ["no retiring node leaves until the backup that is under way has ended"]
        return []

    def _cut(self, token: int, now: float) -> int:
        state = self._state
        if state.root.version < BACKUPS.since:
            raise BACKUPS.unavailable()
        if len(self.under_way) >= BACKUPS_MAX:
            raise NotDone(
                f"{BACKUPS_MAX} backups are under way, which is the limit; wait for one to end"
            )
        # Not the token: a late repeat of the request can make another cut, on another master.
        id = 1 + self._random.getrandbits(61)
        hold = self._holds.begin(state.root.next_batch)
        self.under_way[id] = _Backup(token, hold, state.summarize(), state.pool.freeze(), now)
        self._membership.keeps_nodes = True
        logger.info("backup begun", index=state.root.index)
        return id

    def _rows(self, backup: _Backup, start: int) -> tuple[tuple[str, bytes], ...]:
        if backup.pages is None:
            return ()
        if piece := backup.summary[start * _PART_BYTES : (start + 1) * _PART_BYTES]:
            return (("", piece),)
        first = start - len(range(0, len(backup.summary), _PART_BYTES))
        rows, size = [], 0
        for index in range(first, min(len(backup.pages), first + _PART_ROWS_MAX)):
            rows.append(backup.pages[index])
            if (size := size + len(rows[-1][1])) >= _PART_BYTES:
                break
        if not rows:
            self._let_go_of_state(backup)
        return tuple(rows)

    def _read_sheets(self, peer: bytes, backup: _Backup, request: messages.ReadSheets) -> None:
        """One that has expired or been evicted since the cut is left out."""

        def on_read(rows: tuple[tuple[str, bytes], ...] | None) -> None:
            backup.is_reading_sheets = False
            if rows is not None:
                self._outbox.send(peer, messages.BackupRows(request.request, rows))

        read = self._journal.storage.archive_reader()
        backup.is_reading_sheets = True
        self._reads.add(lambda: tuple(read(map(sheet_name, request.sheets))), on_read)

    def _locate(self, hold: Hold, request: messages.LocateHeld) -> messages.LocatedHeld:
        catalog, membership = self._state.catalog, self._membership
        living: dict[tuple[str, ...], tuple[str, ...]] = {}
        found = []
        for batch in request.batches:
            batch_row = catalog.batches.get(batch)
            nodes = (() if batch_row is None else catalog.nodes(batch_row)) + hold.nodes(batch)
            if nodes not in living:
                alive = membership.alive(tuple(dict.fromkeys(nodes)))
                living[nodes] = tuple(filter(membership.address, alive))
            found.append(living[nodes])
        addresses = {node: membership.address(node) for nodes in living.values() for node in nodes}
        return messages.LocatedHeld(request.request, tuple(found), addresses)

    def _let_go_of_state(self, backup: _Backup) -> None:
        if backup.pages is not None:
            self._state.pool.thaw(backup.pages)
            backup.summary, backup.pages = b"", None

    def _end(self, id: int) -> None:
        backup = self.under_way.pop(id)
        self._let_go_of_state(backup)
        self._holds.end(backup.hold)
        self._membership.keeps_nodes = bool(self.under_way)
