"""Everything that the master keeps across a restart. Only `apply` changes it."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct, field

from blizzard.actors.master.state.archive import Archive
from blizzard.actors.master.state.catalog import Catalog, LandingBatch, PlacementGroup
from blizzard.actors.master.state.dependencies import Dependencies
from blizzard.actors.master.state.queues.backlog import Backlog, QueueRow
from blizzard.actors.master.state.queues.history import History
from blizzard.actors.master.state.queues.queue_index import QueueIndex
from blizzard.actors.master.state.schedules import Schedules
from blizzard.actors.master.state.topics import Topic, TopicRow, Topics, Unleased
from blizzard.actors.runtime.storage.pages import PagedMap, PagePool
from blizzard.wire.errors import QueueNotFound, lease_lost
from blizzard.wire.results import queue_with_results
from blizzard.wire.topics import topic_in
from blizzard.wire.values import Outcome, Stamp, Value
from blizzard.wire.versions import FIRST_VERSION


class Session(Struct):
    name: str
    peer: bytes
    next_sequence: int = 1
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    reserved: list[tuple[int, int]] = field(default_factory=list)
    """Ranges of batch ids that it may still commit."""
    grants: dict[int, tuple[int, int]] = field(default_factory=dict)
    """For each lease slot, the last request that was granted, and its lease."""
    inline_round: int = 0
    """Inline commits of earlier rounds have been refused."""

    def may_commit(self, batch: int) -> bool:
        return any(first <= batch < end for first, end in self.reserved)


class NodeRow(Struct):
    address: str
    zone: str
    retiring: bool = False


class LeaseRow(Value, frozen=True):
    """A lease. `held` of the messages in its `ranges` are not yet settled."""

    session: int
    """The session that it ends with, or 0 if it has only a deadline."""
    holder: str
    queue: int
    since_ms: int
    ranges: tuple[tuple[int, int], ...]
    held: int
    key_runs: bool = False
    token: str = ""


class Root(Struct):
    """The part that does not grow with the backlog, and so is saved whole.

    It is stored by field name, as are `Session`, `NodeRow`, `QueueRow` and `PlacementGroup`. A
    released field that is renamed keeps its stored `name`.
    """

    epoch: int = 0
    index: int = 0
    time_ms: int = 0
    history: list[Stamp] = field(default_factory=list)
    """Each incarnation, with the index at which it began."""
    next_queue: int = 1
    next_batch: int = 1
    next_lease: int = 1
    first_batch: int = 1
    """Lower ids, and log indexes below `first_index`, are from before a `recover`."""
    first_index: int = 0
    recovered_from: tuple[str, ...] = ()
    retired: list[str] = field(default_factory=list)
    nodes: dict[str, NodeRow] = field(default_factory=dict, name="members")
    sessions: dict[int, Session] = field(default_factory=dict)
    queue_rows: dict[int, QueueRow] = field(default_factory=dict, name="ledgers")
    placement_groups: dict[int, PlacementGroup] = field(default_factory=dict, name="shards")
    dropped: list[int] = field(default_factory=list)
    """Queues that are gone, but whose history may still point to messages in others."""
    version: int = FIRST_VERSION
    landing: dict[int, LandingBatch] = field(default_factory=dict)
    archive_sizes: dict[int, int] = field(default_factory=dict)
    forwards_until_ms: int = 0
    """The latest time until which a sheet is kept for the sake of another queue's history."""
    topic_rows: dict[int, TopicRow] = field(default_factory=dict)
    skipped_queues: tuple[tuple[int, int], ...] = ()
    """The start and end of each stretch of numbers that no queue was given."""


class State:
    def __init__(self, pool: PagePool, summary: bytes) -> None:
        self.pool = pool
        self.root = root = msgspec.msgpack.decode(summary, type=Root) if summary else Root()
        self.catalog = Catalog(pool, root.placement_groups, root.landing)
        self.queues = {number: self._open(row) for number, row in root.queue_rows.items()}
        """Every backlog: those of topics too."""
        self.named = {
            each.row.name: each
            for each in self.queues.values()
            if each.row.is_queue and not each.row.deleted
        }
        self.topics = Topics(map(self.topic, root.topic_rows), self.named)
        self.queue_index = QueueIndex(root.queue_rows.values())
        self.forwarding = {number: History(pool, number) for number in root.dropped}
        self.archive = Archive(pool, root.archive_sizes)
        self.schedules = Schedules(pool)
        self.dependencies = Dependencies(pool)
        self.result_batches = PagedMap(pool, "result_batches", tuple[int, ...], bool)
        """By queue, time and id: the batches of results that each queue's history keeps."""
        self.metadata = PagedMap(pool, "metadata", int, dict[str, str])
        self.leases = PagedMap(pool, "leases", int, LeaseRow)
        self.leases_of: dict[int, dict[int, None]] = {session: {} for session in root.sessions}
        self.tokens: dict[tuple[int, str], int] = {}
        """For a queue and a token, the latest lease that was given under it."""
        for lease, lease_row in self.leases.items(0):
            if lease_row.token:
                self.tokens[lease_row.queue, lease_row.token] = lease
            if lease_row.session:
                self.leases_of[lease_row.session][lease] = None

    @property
    def is_empty(self) -> bool:
        """State that `recover` has built is not empty, though no master has run on it yet."""
        return not self.root.index

    @property
    def stamp(self) -> Stamp:
        return Stamp(self.root.history[-1].incarnation, self.root.index)

    def has_history(self, stamp: Stamp) -> bool:
        last_index = self.root.index
        for start in reversed(self.root.history):
            if start.incarnation == stamp.incarnation:
                return stamp.index <= last_index
            last_index = start.index - 1
        return stamp.index < self.root.first_index

    def queue_named(self, name: str) -> Backlog:
        if name not in self.named:
            raise QueueNotFound(f"there is no queue named {name!r}; create it first")
        return self.named[name]

    def destination(self, name: str) -> Backlog:
        """The queue or topic that a batch names."""
        if name in self.named:
            return self.named[name]
        topic = topic_in(name)
        if topic is None:
            return self.queue_named(queue_with_results(name) or name)
        return self.topics.get(topic)

    def topic(self, number: int) -> Topic:
        topic = self.queues[number]
        assert isinstance(topic, Topic)
        return topic

    def add_backlog(self, queue_row: QueueRow) -> Backlog:
        queue_row.created_ms = queue_row.configured_ms = self.root.time_ms
        self.root.queue_rows[queue_row.id] = queue_row
        backlog = self.queues[queue_row.id] = self._open(queue_row)
        return backlog

    def history_of(self, number: int) -> History | None:
        queue = self.queues.get(number)
        return self.forwarding.get(number) if queue is None else queue.history

    def dead_queue_of(self, queue_row: QueueRow) -> Backlog:
        """The queue that its `dead_queue` setting names or, failing that, its `<queue>.dead`."""
        chosen = None if queue_row.deleted else self.named.get(queue_row.settings.dead_queue or "")
        return chosen or self.queues[queue_row.dead]

    def owners(self, placement_group: PlacementGroup) -> list[QueueRow]:
        """The queues that may have messages in the placement group's batches."""
        queue_rows = self.root.queue_rows
        return [
            queue_rows[queue]
            for queue in (placement_group.queue, *placement_group.sharers)
            if queue in queue_rows
        ]

    def copies_wanted(self, queues: Iterable[int]) -> int:
        """A batch keeps as many copies as the most demanding of its queues wants."""
        rows, tolerate = self.root.queue_rows, 0
        for queue in queues:
            if queue in rows and rows[queue].settings.tolerate > tolerate:
                tolerate = rows[queue].settings.tolerate
        return tolerate + 1

    def review_copies(self, changed: set[int]) -> None:
        """After a change to what these queues or topics want."""
        for number, placement_group in self.catalog.placement_groups.items():
            queues = placement_group.queue, *placement_group.sharers
            if not changed.isdisjoint(queues):
                self.catalog.want_copies(number, self.copies_wanted(queues))

    def require_held(self, lease: int, position: int, count: int) -> Backlog:
        lease_row = self.leases.get(lease)
        queue = None if lease_row is None else self.queues[lease_row.queue]
        if queue is None or queue.row.deleted or not queue.is_held(lease, position, count):
            raise lease_lost()
        return queue

    def summarize(self) -> bytes:
        return msgspec.msgpack.encode(self.root)

    def _open(self, queue_row: QueueRow) -> Backlog:
        if queue_row.is_queue:
            return Backlog(self.pool, queue_row)
        if (topic_row := self.root.topic_rows.get(queue_row.id)) is None:
            return Unleased(self.pool, queue_row)
        return Topic(self.pool, queue_row, topic_row)
