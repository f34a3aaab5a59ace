"""Backups of a simulated cluster: one at a time for scenarios, and now and then in a seeded run."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from random import Random
from typing import Any
from unittest.mock import patch

from blizzard.actors.master.reports import backups
from blizzard.actors.master.state.catalog import LANDING
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.node.batch_store import BatchStore
from blizzard.actors.runtime.storage.checkpoints import ARCHIVE_PREFIX
from blizzard.actors.runtime.storage.directory import Identity
from blizzard.actors.runtime.storage.volume import Volume
from blizzard.backup import files
from blizzard.backup.actor import BackupActor
from blizzard.backup.pace import BUSY_RATE, Pace
from blizzard.backup.rebuilding import load_state, rebuild
from blizzard.wire.batch import is_intact
from blizzard.wire.errors import NotDone
from blizzard.wire.versions import FIRST_VERSION
from tests.harness.simulator.breach import Breach
from tests.harness.simulator.cluster import Cluster
from tests.harness.simulator.disk import SimDisk, SimStore
from tests.harness.simulator.process import End, Process

_TIMEOUT_SECONDS = 5.0
# Short enough that the hold of a backup that was killed lapses while the cluster comes to rest.
_SILENCE_SECONDS = 3.0


class SimBackup:
    """One run of `blizzard backup`. It begins at once."""

    def __init__(self, cluster: Cluster, busy_rate: int = BUSY_RATE, timeout: float = 30.0) -> None:
        self._cluster = cluster
        self._random = Random(cluster.world.random.getrandbits(64))
        self.disk = SimDisk()
        cluster.world.counts["backups begun"] += 1
        name = f"backup-{cluster.world.counts['backups begun']}"
        masters, pace = cluster.master_addresses, Pace(busy_rate)
        self.actor = BackupActor(masters, self.disk, pace, timeout, self._random)
        self.process = Process(cluster.world, cluster.network, name, _fail)
        self.process.after_turn = lambda _: self.process.kill() if self.actor.is_over else None
        self.process.start(lambda: self.actor)

    def restore(self, nodes: int) -> list[Volume]:
        """The master's volume, then the nodes', as a power cut straight afterwards leaves them."""
        random, tuning = self._random, self._cluster.plan.tuning
        self.disk.cut_power(random, 0.0)
        version = files.verify(self.disk, "backup", _quietly).version
        cluster = random.randbytes(8).hex()

        def volume(role: str, format: int) -> Volume:
            disk = SimDisk(self._cluster.plan.sector_bytes)
            identity = Identity(format, role, random.randbytes(5).hex(), cluster)
            return Volume(role, identity, disk, SimStore(disk), tuning)

        master = volume("master", version)
        others = [volume("node", FIRST_VERSION) for _ in range(nodes)]
        rebuild(
            self.disk, "backup", load_state(self.disk, tuning), master, others, random, _quietly
        )
        for each in (master, *others):
            assert isinstance(each.disk, SimDisk)
            each.disk.cut_power(random, 0.0)
        return [master, *others]


class Archivist:
    """Takes backups during a run. Each is killed, fails cleanly, or restores exactly its cut."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._world = cluster.world
        self._backups: list[SimBackup] = []
        self._cuts: dict[int, dict[str, bytes]] = {}

    @contextmanager
    def at_work(self, count: int) -> Iterator[None]:
        """Around the whole run, with its ending. The backups are judged afterwards."""
        cut = backups.Backups._cut

        def cut_and_note(master: backups.Backups, *arguments: Any) -> int:
            id, state, meter = cut(master, *arguments), master._state, sys.gettrace()
            sys.settrace(None)  # This is not the master's work.
            self._cuts[id] = {files.SUMMARY: state.summarize(), **dict(state.pool.pack_all())}
            sys.settrace(meter)
            return id

        for _ in range(count):
            self._world.after(self._cluster.plan.seconds * self._world.random.random(), self._begin)
        with (
            patch.object(backups, "BACKUP_SILENCE_SECONDS_MAX", _SILENCE_SECONDS),
            patch.object(backups.Backups, "_cut", cut_and_note),
        ):
            yield
        for backup in self._backups:
            self._judge(backup)

    def _begin(self) -> None:
        # A slow one lasts while messages are finished and nodes fail.
        rate = self._world.random.choice([BUSY_RATE, 200_000, 30_000])
        self._backups.append(backup := SimBackup(self._cluster, rate, _TIMEOUT_SECONDS))
        lifetime = self._world.spread(0.01, 2.0) if self._world.chance(0.2) else 10.0
        self._world.after(lifetime, backup.process.kill)

    def _judge(self, backup: SimBackup) -> None:
        actor, plan = backup.actor, self._cluster.plan
        if actor.manifest is None or actor.attempt is None:
            is_too_early = actor.attempt is None and "upgrade" in str(actor.error)
            if (
                actor.error
                and not is_too_early
                and (plan.calm or not isinstance(actor.error, NotDone))
            ):
                raise Breach("backup failed", repr(actor.error))
            return
        self._world.counts["backups restored"] += 1
        copied: dict[str, bytes] = {}
        for name, content in files.read_rows(backup.disk, files.STATE):
            if not name.startswith(ARCHIVE_PREFIX):
                copied[name] = copied.get(name, b"") + content
        if copied != self._cuts[actor.attempt.id]:
            raise Breach("torn backup", "its state is not the master's at the cut")
        for flaw in _restored_flaws(*backup.restore(self._world.random.randint(1, 3))):
            raise Breach("bad restore", flaw)


def _restored_flaws(master: Volume, *nodes: Volume) -> Iterator[str]:
    state = Journal(master, 0.0, 0.0).state
    catalog, stores = state.catalog, {node.identity.id: BatchStore(node) for node in nodes}
    if state.root.sessions or any(row.session for _, row in state.leases.items(0)):
        yield "a session has outlasted the restore"
    for batch, row in list(catalog.batches.items(0)):
        if row.placement_group == LANDING:
            blocks, wanted = [catalog.landing[batch].block], 1
        else:
            group = catalog.placement_groups[row.placement_group]
            blocks = [stores[node].get(batch) or b"" for node in group.nodes if node in stores]
            wanted = min(len(nodes), group.copies_wanted)
        if (good := sum(is_intact(batch, each) for each in blocks)) != wanted:
            yield f"batch {batch} has {good} intact copies, and should have {wanted}"


def _quietly(_doing: str, _done: int, _total: int) -> None:
    pass


def _fail(end: End) -> None:
    raise AssertionError(f"a backup ended with {end!r}")
