"""What the master's log holds. Each record is a decision already made, and cannot fail."""

from enum import IntEnum
from typing import Any

from blizzard.actors.master.state.dependencies import Input
from blizzard.actors.master.state.queues.backlog import Move
from blizzard.wire.settings import Settings
from blizzard.wire.values import Entry, Place, Schedule, Settlement, Traits, Value

Ranges = tuple[tuple[int, int], ...]
"""Each is a position and a count."""


class _Record(Value, frozen=True):
    """Stored under its tag. A released record keeps its tag, its fields' order and its meaning."""


class Started(_Record, frozen=True, tag="Started"):
    incarnation: int
    skipped_queues: int = 0
    """Only in a log's first record, which no standby is sent: it begins with a snapshot."""


class NodeSeen(_Record, frozen=True, tag="NodeSeen"):
    """A node joined, or came back at another address or in another zone."""

    node: str
    address: str
    zone: str


class NodeForgotten(_Record, frozen=True, tag="NodeForgotten"):
    """The node holds nothing and is no longer listed. If it was retiring, it may never rejoin."""

    node: str


class Placed(_Record, frozen=True, tag="Placed"):
    """These batches now lie on exactly these nodes. Any other copy of them is surplus."""

    batches: tuple[int, ...]
    nodes: tuple[str, ...]


class Recovered(_Record, frozen=True, tag="Recovered"):
    """The first record of a master that was rebuilt from these nodes."""

    index: int
    first_batch: int
    nodes: tuple[str, ...]


class Salvaged(_Record, frozen=True, tag="Salvaged"):
    entries: tuple[Entry, ...]


class Created(_Record, frozen=True, tag="Created"):
    name: str
    settings: Settings
    metadata: dict[str, str] | None = None


class Configured(_Record, frozen=True, tag="Configured"):
    queue: int
    settings: Settings
    metadata: dict[str, str] | None = None
    """All of it, or None if it stays as it is."""


class Retiring(_Record, frozen=True, tag="Retiring"):
    node: str


class Paused(_Record, frozen=True, tag="Paused"):
    queue: int
    paused: bool


class Deleted(_Record, frozen=True, tag="Deleted"):
    """The queue's name is free at once. Its messages are discarded bit by bit, until `Dropped`."""

    queue: int


class Discarded(_Record, frozen=True, tag="Discarded"):
    queue: int
    ranges: Ranges
    reason: str = ""


class Revoked(_Record, frozen=True, tag="Revoked"):
    queue: int
    position: int


class Redriven(_Record, frozen=True, tag="Redriven"):
    """`queue` is the dead queue. With no `target`, the messages go to its `source`."""

    queue: int
    ranges: Ranges
    target: int = 0
    keeps_times: bool = False
    """What remains of their delays and ttls goes with them."""


class RedrivenSome(_Record, frozen=True, tag="RedrivenSome"):
    parts: tuple[Redriven, ...]


class Settled(_Record, frozen=True, tag="Settled"):
    """`late` are messages that were acknowledged after their lease had ended."""

    queue: int
    settlements: tuple[Settlement, ...]
    late: Ranges


class ResultsDropped(_Record, frozen=True, tag="ResultsDropped"):
    """The queue's history lets go of these batches of results. Each is a time and an id."""

    queue: int
    batches: tuple[tuple[int, int], ...]


class MoveChanged(_Record, frozen=True, tag="MoveChanged"):
    queue: int
    move: Move


class Scheduled(_Record, frozen=True, tag="Scheduled"):
    """Both times are the wall clock's."""

    schedule: Schedule
    due_ms: int
    now_ms: int


class Unscheduled(_Record, frozen=True, tag="Unscheduled"):
    name: str


class TopicCreated(_Record, frozen=True, tag="TopicCreated"):
    name: str
    settings: Settings
    metadata: dict[str, str] | None = None


class TopicConfigured(_Record, frozen=True, tag="TopicConfigured"):
    topic: int
    settings: Settings
    metadata: dict[str, str] | None = None
    """All of it, or None if it stays as it is."""


class TopicDeleted(_Record, frozen=True, tag="TopicDeleted"):
    """Like `Deleted`. It is `Dropped` only once its former receivers are done with its messages."""

    topic: int


class Subscribed(_Record, frozen=True, tag="Subscribed"):
    """Makes a subscription, or changes it."""

    topic: int
    queue: str
    where: str
    scope: str
    fallback: str
    mark: str
    metadata: dict[str, str] | None = None
    replay: tuple[int, int, bool] | None = None
    """One that begins now: its first position, its end, and whether a pause follows."""


class Unsubscribed(_Record, frozen=True, tag="Unsubscribed"):
    topic: int
    queue: str


class Replayed(_Record, frozen=True, tag="Replayed"):
    """A replay delivers the retained messages from `start` up to `end`: all, or the `matches`.

    If that was the last of them, up to `unparked` of the runs that waited for it follow.
    """

    topic: int
    queue: str
    start: int
    end: int
    matches: bytes | None = None
    unparked: int = 0


class ReceiversDone(_Record, frozen=True, tag="ReceiversDone"):
    """These queues, which are no longer subscribed, have none of the topic's messages left."""

    topic: int
    queues: tuple[str, ...]


TopicAction = (
    TopicCreated | TopicConfigured | TopicDeleted | Subscribed | Unsubscribed | ReceiversDone
)

Action = (
    Created
    | Configured
    | Paused
    | Deleted
    | Retiring
    | Discarded
    | Revoked
    | Redriven
    | RedrivenSome
    | ResultsDropped
    | Settled
    | MoveChanged
    | Scheduled
    | Unscheduled
    | TopicAction
    | Replayed
)
"""What an administrator's command comes to."""


class Dropped(_Record, frozen=True, tag="Dropped"):
    queue: int


class Elapsed(_Record, frozen=True, tag="Elapsed"):
    """The delay, lease or ttl of these messages has run out, as of `Decisions.time_ms`."""

    queue: int
    ranges: Ranges


class Outlived(_Record, frozen=True, tag="Outlived"):
    """These messages have been in the queue for longer than its retention."""

    queue: int
    ranges: Ranges


class Pruned(_Record, frozen=True, tag="Pruned"):
    queue: int
    rows: tuple[int, ...]
    dedup_ids: tuple[str, ...]


class SessionOpened(_Record, frozen=True, tag="SessionOpened"):
    session: int
    name: str
    peer: bytes


class SessionMoved(_Record, frozen=True, tag="SessionMoved"):
    session: int
    peer: bytes


class SessionClosed(_Record, frozen=True, tag="SessionClosed"):
    session: int


class IdsReserved(_Record, frozen=True, tag="IdsReserved"):
    """The session gives up its unused batch ids below `keep_from`, and gets `count` more."""

    session: int
    keep_from: int
    count: int = 0


class Committed(_Record, frozen=True, tag="Committed"):
    session: int
    sequence: int
    floor: int
    entries: tuple[Entry, ...] = ()
    settlements: tuple[Settlement, ...] = ()
    action: Action | None = None
    answer: Any = None


class Declined(_Record, frozen=True, tag="Declined"):
    """Logged, so that a late copy of a refused commit cannot succeed."""

    session: int
    sequence: int
    floor: int
    error: str
    text: str


class Leased(_Record, frozen=True, tag="Leased"):
    session: int
    slot: int
    request: int
    queue: int
    ranges: Ranges
    term: float = 0.0
    key_runs: bool = False
    token: str = ""


class Cause(IntEnum):
    UNSEEN = 0
    CLOSED = 1
    DIED = 2


class LeaseEnded(_Record, frozen=True, tag="LeaseEnded"):
    """Whatever the lease still holds goes back: at no cost in attempts if it was `UNSEEN`."""

    lease: int
    cause: Cause
    had_company: bool = False
    """The dead holder had several messages, so none of them can be blamed yet."""


class Upgraded(_Record, frozen=True, tag="Upgraded"):
    """Every master and node supports this version, and from now on no other is admitted."""

    version: int


class InlineIdsReserved(_Record, frozen=True, tag="InlineIdsReserved"):
    """The master takes batch ids for itself. Only the incarnation that took them uses them."""

    count: int


class InlineRefused(_Record, frozen=True, tag="InlineRefused"):
    """None of the session's inline commits from before this round may succeed."""

    session: int
    round: int


class GatheredBatch(Value, frozen=True):
    queue: str
    batch: int
    count: int
    payload: int
    traits: tuple[Traits, ...]
    block: bytes
    matches: dict[int, bytes] | None = None
    """For a topic: as in `Routing`."""


class GatheredCommit(Value, frozen=True):
    session: int
    sequence: int
    floor: int
    settlements: tuple[Settlement, ...]
    parts: tuple[tuple[int, int, int], ...]
    """Where its messages are: each an index among the record's batches, an offset and a count."""


class Firing(Value, frozen=True):
    """A schedule's runs with its next due time, so that no failover repeats or drops one."""

    name: str
    due_ms: int | None
    now_ms: int
    parts: tuple[tuple[int, int, int], ...] = ()
    """As in a `GatheredCommit`. There are none if the runs were skipped."""


class Gathered(_Record, frozen=True, tag="Gathered"):
    """Inline commits that succeed together, and the batches that they share."""

    batches: tuple[GatheredBatch, ...]
    commits: tuple[GatheredCommit, ...]
    firings: tuple[Firing, ...] = ()


class Landed(_Record, frozen=True, tag="Landed"):
    """A gathered batch is synced on these nodes, so the master lets go of its own copy."""

    batch: int
    nodes: tuple[str, ...]


class SalvagedParts(_Record, frozen=True, tag="SalvagedParts"):
    """Each is a whole batch's entry, with the traits of only the messages from an offset on."""

    parts: tuple[tuple[Entry, int], ...]


class RowsArchived(_Record, frozen=True, tag="RowsArchived"):
    """These rows of a queue's history become a sheet. None leads to an unfinished message."""

    queue: int
    rows: tuple[int, ...]
    kept_until_ms: int


class DedupIdsArchived(_Record, frozen=True, tag="DedupIdsArchived"):
    """The queue's oldest dedup ids are past its window. All but the brief ones become a sheet."""

    queue: int
    count: int


class SheetsChanged(_Record, frozen=True, tag="SheetsChanged"):
    ended: tuple[tuple[int, int], ...] = ()
    """Sheets of dedup ids whose messages have all ended."""
    expired: tuple[tuple[int, int], ...] = ()
    evicted: tuple[tuple[int, int], ...] = ()
    """Dropped before their time, to keep the archive within its size."""


class Indexed(_Record, frozen=True, tag="Indexed"):
    """A queue that has become ranked has its earlier messages in its lanes, up to this position."""

    queue: int
    end: int


class Awaited(_Record, frozen=True, tag="Awaited"):
    """How the messages stand that the next commits' `after`s name, and how often each is named."""

    inputs: tuple[tuple[Place, Input], ...]


class Resolved(_Record, frozen=True, tag="Resolved"):
    """Up to this many steps are taken of what is to do for dependants."""

    steps: int


Record = (
    Started
    | NodeSeen
    | NodeForgotten
    | Placed
    | Recovered
    | Salvaged
    | Action
    | Dropped
    | Elapsed
    | Outlived
    | Pruned
    | SessionOpened
    | SessionMoved
    | SessionClosed
    | IdsReserved
    | Committed
    | Declined
    | Leased
    | LeaseEnded
    | Upgraded
    | InlineIdsReserved
    | InlineRefused
    | Gathered
    | Landed
    | SalvagedParts
    | RowsArchived
    | DedupIdsArchived
    | SheetsChanged
    | Indexed
    | Awaited
    | Resolved
)


class Decisions(Value, frozen=True):
    """One turn's records. The first has log index `index`, and `time_ms` is the queue clock."""

    epoch: int
    index: int
    time_ms: int
    records: list[Record]
