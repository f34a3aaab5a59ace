"""Everything that the master keeps across a restart. Only `apply` changes it."""

import msgspec
from msgspec import Struct, field

from blizzard.actors.master.backlog import Backlog, Ledger
from blizzard.actors.master.catalog import Catalog, Shard
from blizzard.actors.master.history import History
from blizzard.actors.runtime.pages import PagedMap, PagePool
from blizzard.wire.errors import LeaseLost, QueueNotFound
from blizzard.wire.values import Outcome, Stamp, Value


class Session(Struct):
    name: str
    peer: bytes
    next_sequence: int = 1
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    reserved: list[tuple[int, int]] = field(default_factory=list)
    """Ranges of batch ids that it may still commit."""
    grants: dict[int, tuple[int, int]] = field(default_factory=dict)
    """For each lease slot, the last request that was granted, and its lease."""

    def may_commit(self, batch: int) -> bool:
        return any(first <= batch < end for first, end in self.reserved)


class Member(Struct):
    address: str
    zone: str
    retiring: bool = False


class Holding(Value, frozen=True):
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
    """The part that does not grow with the backlog, and so is saved whole."""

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
    members: dict[str, Member] = field(default_factory=dict)
    sessions: dict[int, Session] = field(default_factory=dict)
    ledgers: dict[int, Ledger] = field(default_factory=dict)
    shards: dict[int, Shard] = field(default_factory=dict)
    dropped: list[int] = field(default_factory=list)
    """Queues that are gone, but whose history may still point to messages in others."""


class State:
    def __init__(self, pool: PagePool, summary: bytes) -> None:
        self.pool = pool
        self.root = root = msgspec.msgpack.decode(summary, type=Root) if summary else Root()
        self.catalog = Catalog(pool, root.shards)
        self.queues = {number: Backlog(pool, ledger) for number, ledger in root.ledgers.items()}
        self.named = {
            each.ledger.name: each for each in self.queues.values() if not each.ledger.deleted
        }
        self.forwarding = {number: History(pool, number) for number in root.dropped}
        self.metadata = PagedMap(pool, "metadata", int, dict[str, str])
        self.leases = PagedMap(pool, "leases", int, Holding)
        self.leases_of: dict[int, dict[int, None]] = {session: {} for session in root.sessions}
        self.tokens: dict[tuple[int, str], int] = {}
        """For a queue and a token, the latest lease that was given under it."""
        for lease, holding in self.leases.items(0):
            if holding.token:
                self.tokens[holding.queue, holding.token] = lease
            if holding.session:
                self.leases_of[holding.session][lease] = None
        self.offered: list[tuple[int, int, int, str]] = []
        """Queues, each with a range of positions or a key that may have become deliverable."""
        self.alarms: list[tuple[int, int, int, int]] = []
        """Queues, each with a time at which to look at a position and count."""

    @property
    def is_empty(self) -> bool:
        """What `recover` has built is not, though no master has run on it yet."""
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

    def history_of(self, number: int) -> History | None:
        queue = self.queues.get(number)
        return self.forwarding.get(number) if queue is None else queue.history

    def dead_queue_of(self, ledger: Ledger) -> Backlog:
        """Its own twin stands in for a chosen dead queue that has been deleted."""
        chosen = None if ledger.deleted else self.named.get(ledger.settings.dead_queue or "")
        return chosen or self.queues[ledger.dead]

    def owners(self, shard: Shard) -> list[Ledger]:
        """The queues that may have messages in the shard's batches."""
        ledgers = self.root.ledgers
        return [ledgers[queue] for queue in (shard.queue, *shard.sharers) if queue in ledgers]

    def require_held(self, lease: int, position: int, count: int) -> Backlog:
        holding = self.leases.get(lease)
        queue = None if holding is None else self.queues[holding.queue]
        if queue is None or queue.ledger.deleted or not queue.is_held(lease, position, count):
            raise LeaseLost(
                "the message is no longer held under this lease: it was settled, taken back or "
                "removed; `track` says where it is now"
            )
        return queue

    def summarize(self) -> bytes:
        return msgspec.msgpack.encode(self.root)
