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
from random import Random, SystemRandom
from typing import NamedTuple

from msgspec.structs import replace

from blizzard.actors.master.state import records
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.numbering import draw_skip
from blizzard.actors.node.batch_store import BatchStore
from blizzard.actors.runtime.process import CHECKPOINT_FILE, open_volume
from blizzard.actors.runtime.storage.checkpoints import SqliteStore
from blizzard.actors.runtime.storage.directory import (
    IDENTITY_FILE,
    Identity,
    locked,
    save_identity,
)
from blizzard.actors.runtime.storage.disk import FileDisk
from blizzard.actors.runtime.storage.volume import Tuning, Volume
from blizzard.wire.batch import decode_batch, queue_of
from blizzard.wire.errors import InvalidArgument
from blizzard.wire.results import queue_with_results
from blizzard.wire.settings import DEAD_SUFFIX, Settings
from blizzard.wire.topics import DEFAULT_SETTINGS, topic_in
from blizzard.wire.values import Entry, Traits
from blizzard.wire.versions import FIRST_VERSION, SMALL_MESSAGES

# Beyond any batch id that the lost master can have used without a node hearing of it.
_FRESH_START = 2**36
_ENTRIES_A_RECORD = 1000
# The nodes know of no subscription, so a topic keeps its messages until queues subscribe again.
_TOPIC_RETENTION_SECONDS = 14 * 24 * 3600.0


class _Part(NamedTuple):
    """One writer's messages in a batch: all of it, unless the master gathered it."""

    origin: tuple[int, int]
    offset: int
    traits: tuple[Traits, ...]


@dataclass(slots=True)
class _Found:
    queue: str
    written_at: float
    count: int
    size: int
    payload: int
    parts: list[_Part]
    is_gathered: bool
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
            # Results are not messages, and the ids that led to them are lost.
            if block is not None and not queue_with_results(queue_of(block)):
                if number not in self.batches:
                    self.batches[number] = _describe(number, block)
                self.batches[number].nodes.append(identity.id)

    def parts(self, wall: float) -> list[tuple[Entry, int]]:
        """Each write once, with its offset: in each writer's order, and merged by their clocks."""
        best: dict[tuple[int, int], tuple[int, _Part]] = {}
        for number, found in sorted(self.batches.items(), key=lambda each: len(each[1].nodes)):
            # A write that was tried again can be in two batches.
            best |= {part.origin: (number, part) for part in found.parts}
        latest: dict[int, float] = {}
        timed = []
        for (session, serial), (number, _) in sorted(best.items()):
            latest[session] = max(latest.get(session, 0.0), self.batches[number].written_at)
            timed.append((latest[session], session, serial))
        entries, offsets = [], []
        for _, session, serial in sorted(timed):
            number, part = best[session, serial]
            found = self.batches[number]
            traits = tuple(_aged(each, max(0.0, wall - found.written_at)) for each in part.traits)
            head = found.queue, number, found.count, found.size, tuple(found.nodes)
            entries.append(Entry(*head, found.payload, traits))
            offsets.append(part.offset)
        return list(zip(_with_each_dedup_id_once(entries), offsets, strict=True))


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
    parts, offset = [], 0
    for session, serial, count in batch.origins or [
        (batch.session, batch.serial, len(batch.bodies))
    ]:
        traits = batch.part(offset, count).traits() or (Traits(count),)
        parts.append(_Part((session, serial), offset, traits))
        offset += count
    head = batch.queue, batch.written_at, len(batch.bodies), len(block)
    return _Found(*head, sum(map(len, batch.bodies)), parts, batch.origins is not None)


def _aged(traits: Traits, age: float) -> Traits:
    """A delay and a lifetime count from when the batch was written. The ids in `after` are lost."""
    ttl = max(0.001, traits.ttl - age) if traits.ttl else 0.0
    return replace(traits, delay=max(0.0, traits.delay - age), ttl=ttl, after=())


def recover(
    directory: Path, node_directories: Sequence[Path], on_read: Callable[[Path], None]
) -> list[tuple[str, int, int]]:
    """Write a master's directory. Returns each queue's or topic's name, tolerate and messages."""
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
        identity = Identity(FIRST_VERSION, "master", name, salvage.cluster)
        with closing(SqliteStore(directory / CHECKPOINT_FILE)) as store:
            volume = Volume(str(directory), identity, FileDisk(directory), store, Tuning())
            return rebuild(volume, salvage, time.time())


def rebuild(volume: Volume, salvage: Salvage, wall: float) -> list[tuple[str, int, int]]:
    journal = Journal(volume, wall, now=0.0)
    first_batch = max(salvage.batches, default=0) + _FRESH_START
    # Queues are numbered from this index. The directory's id is random, so two recoveries differ.
    index = salvage.index + draw_skip(Random(volume.identity.id))
    journal.record(records.Recovered(index, first_batch, tuple(salvage.nodes)))
    for node in salvage.nodes:
        journal.record(records.NodeSeen(node, "", ""))
    parts = salvage.parts(wall)
    # Only a cluster that had moved to that version can have any of these.
    has_topics = any(topic_in(entry.queue) for entry, _ in parts)
    is_ranked = any(each.priority or each.tenant for entry, _ in parts for each in entry.traits)
    if has_topics or is_ranked or any(found.is_gathered for found in salvage.batches.values()):
        journal.record(records.Upgraded(SMALL_MESSAGES.since))
    version = journal.state.root.version
    copies: dict[str, Counter[int]] = {}
    for entry, _ in parts:
        name = entry.queue if topic_in(entry.queue) else entry.queue.removesuffix(DEAD_SUFFIX)
        copies.setdefault(name, Counter())[len(entry.nodes)] += 1
    for name, counts in sorted(copies.items()):
        # Copies on nodes that were not named cannot be counted, so the guess errs on the safe side.
        usual = max(counts.most_common(1)[0][0], min(2, len(salvage.nodes)))
        if topic := topic_in(name):
            kept = replace(DEFAULT_SETTINGS, tolerate=usual - 1, retention=_TOPIC_RETENTION_SECONDS)
            journal.record(records.TopicCreated(topic, kept))
        else:
            journal.record(records.Created(name, Settings(tolerate=usual - 1)))
    for start in range(0, len(parts), _ENTRIES_A_RECORD):
        some = parts[start : start + _ENTRIES_A_RECORD]
        if version == FIRST_VERSION:
            journal.record(records.Salvaged(tuple(entry for entry, _ in some)))
        else:
            journal.record(records.SalvagedParts(tuple(some)))
        journal.sync()
    journal.sync()
    # Last, so that a directory left by an interrupted recovery cannot be started.
    save_identity(volume.disk, replace(volume.identity, format=version))
    queue_rows = journal.state.root.queue_rows.values()
    return [
        (each.name, each.settings.tolerate, each.unfinished)
        for each in queue_rows
        if not each.source
    ]
