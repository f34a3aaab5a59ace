"""Rebuilding a lost master from what the nodes hold.

The nodes know nothing of commits, leases or acknowledgements of single messages. So this is the
one operation after which a message may be out of its place, or be delivered after it was done.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from random import SystemRandom

from msgspec.structs import replace

from blizzard.actors.master.state import records
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.node.batch_store import BatchStore
from blizzard.actors.runtime.process import CHECKPOINT_FILE, open_volume
from blizzard.actors.runtime.storage.checkpoints import SqliteStore
from blizzard.actors.runtime.storage.directory import (
    FORMAT_VERSION,
    IDENTITY_FILE,
    Identity,
    locked,
    save_identity,
)
from blizzard.actors.runtime.storage.disk import FileDisk
from blizzard.actors.runtime.storage.volume import Tuning, Volume
from blizzard.wire.batch import decode_batch
from blizzard.wire.errors import InvalidArgument
from blizzard.wire.settings import DEAD_SUFFIX, Settings
from blizzard.wire.values import Entry, Traits

# Beyond any id or log index that the lost master can have used without a node hearing of it.
_FRESH_START = 2**36
_ENTRIES_A_RECORD = 1000


@dataclass(slots=True)
class _Found:
    queue: str
    origin: tuple[int, int]
    written_at: float
    count: int
    size: int
    payload: int
    traits: tuple[Traits, ...]
    nodes: list[str] = field(default_factory=list)


@dataclass
class Salvage:
    """What some nodes of one cluster hold."""

    cluster: str = ""
    nodes: list[str] = field(default_factory=list)
    index: int = 0
    batches: dict[int, _Found] = field(default_factory=dict)

    def add(self, volume: Volume) -> None:
        identity = volume.identity
        if not identity.cluster or identity.id in self.nodes:
            return
        if self.cluster not in ("", identity.cluster):
            raise InvalidArgument(
                f"{volume.where} is from another cluster than the nodes before it"
            )
        self.cluster = identity.cluster
        self.nodes.append(identity.id)
        batch_store = BatchStore(volume)
        self.index = max(self.index, batch_store.seen.index if batch_store.seen else 0)
        for number in [number for number, _ in batch_store.index.items(0)]:
            block = batch_store.get(number)
            if block is not None:
                if number not in self.batches:
                    self.batches[number] = _describe(number, block)
                self.batches[number].nodes.append(identity.id)

    def entries(self, wall: float) -> list[Entry]:
        """Each batch once: in each writer's order, and the writers merged by their clocks."""
        best: dict[tuple[int, int], int] = {}
        for number, found in sorted(self.batches.items(), key=lambda each: len(each[1].nodes)):
            # A client that retried a store may have left the same batch under two ids.
            best[found.origin] = number
        latest: dict[int, float] = {}
        timed = []
        for (session, serial), number in sorted(best.items()):
            latest[session] = max(latest.get(session, 0.0), self.batches[number].written_at)
            timed.append((latest[session], session, serial, number))
        ordered = ((number, self.batches[number]) for *_, number in sorted(timed))
        entries = [
            Entry(
                found.queue,
                number,
                found.count,
                found.size,
                tuple(found.nodes),
                found.payload,
                tuple(_aged(each, max(0.0, wall - found.written_at)) for each in found.traits),
            )
            for number, found in ordered
        ]
        return _with_each_dedup_id_once(entries)


def _with_each_dedup_id_once(entries: list[Entry]) -> list[Entry]:
    """Where messages share a dedup id, keep them all, and leave the id only on the latest.

    The window is lost with the settings, so a repeat cannot be told from a new use of the id after
    its window, and dropping that would lose a message.
    """
    claimed: set[tuple[str, str]] = set()
    kept = []
    for entry in reversed(entries):
        traits = []
        for each in reversed(entry.traits):
            claim = entry.queue, each.dedup_id
            traits.append(replace(each, dedup_id="") if claim in claimed else each)
            if each.dedup_id:
                claimed.add(claim)
        kept.append(replace(entry, traits=tuple(reversed(traits))))
    return kept[::-1]


def _describe(number: int, block: bytes) -> _Found:
    batch = decode_batch(number, block)
    origin, payload = (batch.session, batch.serial), sum(map(len, batch.bodies))
    return _Found(
        batch.queue,
        origin,
        batch.written_at,
        len(batch.bodies),
        len(block),
        payload,
        batch.traits(),
    )


def _aged(traits: Traits, age: float) -> Traits:
    """A delay and a lifetime count from when the batch was written."""
    ttl = max(0.001, traits.ttl - age) if traits.ttl else 0.0
    return replace(traits, delay=max(0.0, traits.delay - age), ttl=ttl)


def recover(
    directory: Path, node_directories: Sequence[Path], on_read: Callable[[Path], None]
) -> list[tuple[str, int, int]]:
    """Write a master's directory. Returns each queue's name, tolerate and number of messages."""
    with locked(directory):
        if any(path.name != "lost+found" for path in directory.iterdir()):
            raise InvalidArgument(f"{directory} is not empty; recover into a new directory")
        salvage = Salvage()
        for path in node_directories:
            if not (path / IDENTITY_FILE).is_file():
                raise InvalidArgument(
                    f"{path} is not a node's directory: it has no {IDENTITY_FILE}"
                )
            on_read(path)
            with open_volume(path, "node") as volume:
                salvage.add(volume)
        if not salvage.cluster:
            raise InvalidArgument("none of these nodes ever joined a cluster; nothing to recover")
        name = SystemRandom().randbytes(5).hex()
        identity = Identity(FORMAT_VERSION, "master", name, salvage.cluster)
        with closing(SqliteStore(directory / CHECKPOINT_FILE)) as store:
            volume = Volume(str(directory), identity, FileDisk(directory), store, Tuning())
            return rebuild(volume, salvage, time.time())


def rebuild(volume: Volume, salvage: Salvage, wall: float) -> list[tuple[str, int, int]]:
    journal = Journal(volume, wall, now=0.0)
    first_batch = max(salvage.batches, default=0) + _FRESH_START
    journal.record(
        records.Recovered(salvage.index + _FRESH_START, first_batch, tuple(salvage.nodes))
    )
    for node in salvage.nodes:
        journal.record(records.NodeSeen(node, "", ""))
    entries = salvage.entries(wall)
    copies: dict[str, Counter[int]] = {}
    for entry in entries:
        copies.setdefault(entry.queue.removesuffix(DEAD_SUFFIX), Counter())[len(entry.nodes)] += 1
    for name, counts in sorted(copies.items()):
        # Copies on nodes that were not named cannot be counted, so the guess errs on the safe side.
        usual = max(counts.most_common(1)[0][0], min(2, len(salvage.nodes)))
        journal.record(records.Created(name, Settings(tolerate=usual - 1)))
    for start in range(0, len(entries), _ENTRIES_A_RECORD):
        journal.record(records.Salvaged(tuple(entries[start : start + _ENTRIES_A_RECORD])))
        journal.sync()
    journal.sync()
    # Last, so that a directory left by an interrupted recovery cannot be started.
    save_identity(volume.disk, volume.identity)
    queue_rows = journal.state.root.queue_rows.values()
    return [
        (each.name, each.settings.tolerate, each.unfinished) for each in queue_rows if each.dead
    ]
