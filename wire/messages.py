"""Everything that actors say to each other. `docs/protocol.md` explains the conversations."""

from enum import IntEnum
from typing import Annotated, Any

from msgspec import Meta, field

from blizzard.wire import limits
from blizzard.wire.batch import Batch, Inline
from blizzard.wire.commands import Command
from blizzard.wire.pieces import Count, Offset, Piece
from blizzard.wire.values import (
    Address,
    Entry,
    Fate,
    Label,
    NodeId,
    Number,
    Outcome,
    Place,
    Placement,
    Seconds,
    Settlement,
    Span,
    Stamp,
    Value,
    Voucher,
)
from blizzard.wire.versions import FIRST_RELEASE, FIRST_VERSION

Slot = Annotated[int, Meta(ge=0, lt=limits.LEASE_SLOTS_MAX)]


class Message(Value, frozen=True):
    """Encoded as an array that starts with its tag. A released tag never changes."""


class Request(Message, frozen=True):
    """Sent again until a `Reply` with the same `request` arrives."""

    request: Number


class Reply(Message, frozen=True):
    request: Number


# Client to master


class Hello(Request, frozen=True, tag="Hello"):
    name: Label


class SessionRequest(Request, frozen=True):
    session: Number


class Ping(SessionRequest, frozen=True, tag="Ping"):
    """`slots` has, for each lease slot, the lowest request wanted and the last lease taken."""

    keep_from: Number
    slots: Annotated[tuple[tuple[Number, Number], ...], Meta(max_length=limits.LEASE_SLOTS_MAX)]
    last: bool = False
    """Ends the session."""
    changed_slots: Annotated[
        tuple[tuple[Slot, Number, Number], ...], Meta(max_length=limits.LEASE_SLOTS_MAX)
    ] = ()
    """In place of `slots`: only those that the master may not know of, each after its number."""
    release: Label = FIRST_RELEASE


class Reserve(SessionRequest, frozen=True, tag="Reserve"):
    """Asks for nodes and for `ids` more batch ids, and gives up unused ids below `keep_from`."""

    queue: Label
    ids: Annotated[int, Meta(ge=0, le=limits.RESERVATION_IDS_MAX)]
    keep_from: Number
    avoid: tuple[NodeId, ...] = ()
    size: Number = 0


class Commit(SessionRequest, frozen=True, tag="Commit"):
    """One atomic change. `floor` is the lowest sequence that the client still awaits.

    With `needs`, it takes effect only if the commit with that sequence did.
    """

    sequence: Number
    floor: Number
    needs: Number = 0
    entries: Annotated[tuple[Entry, ...], Meta(max_length=limits.COMMIT_BATCHES_MAX)] = ()
    settlements: Annotated[tuple[Settlement, ...], Meta(max_length=limits.SETTLEMENTS_MAX)] = ()
    command: Command | None = None


class InlineCommit(Commit, frozen=True, tag="InlineCommit"):
    """Carries its messages, which the master stores on the nodes.

    `StoreAgain` refuses it for good, and with it all of the session's that have the same `round`.
    """

    round: Number = 0
    inline: Annotated[tuple[Inline, ...], Meta(max_length=limits.INLINE_MESSAGES_MAX)] = ()


class AckEach(Commit, frozen=True, tag="AckEach"):
    """Acknowledges those of its messages that are still held.

    The answer lists the others, as ranges: each a lease, a position and a count.
    """


class Lease(SessionRequest, frozen=True, tag="Lease"):
    """A slot carries one request at a time. `taken` is the last lease accepted through it."""

    slot: Slot
    taken: Number
    queues: Annotated[tuple[Label, ...], Meta(min_length=1, max_length=limits.LEASE_QUEUES_MAX)]
    count: Annotated[int, Meta(ge=1, le=limits.LEASE_MESSAGES_MAX)]
    wait: Seconds
    term: Seconds = 0.0
    """How long the lease lasts, whatever becomes of the client. With 0, while the client lives."""
    key_runs: bool = False
    """Several messages of one key may go together."""
    token: Label = ""
    """Lets `Replay` find the lease."""
    takes_bodies: bool = False
    """The client reads `Granted.bodies`."""
    ahead: Annotated[int, Meta(ge=0, le=limits.LEASE_MESSAGES_MAX)] = 0
    """Asks where about that many of the messages after these are, to read them ahead."""


class Replay(Request, frozen=True, tag="Replay"):
    """Asks again for the lease given under `token`. It is granted if it still holds everything."""

    queue: Label
    token: Label


class Peek(Request, frozen=True, tag="Peek"):
    """Answered like a lease, with 0 for the lease."""

    queue: Label
    count: Annotated[int, Meta(ge=1, le=limits.LEASE_MESSAGES_MAX)]
    after: Place | None = None
    only: Label = ""
    """Those that are "leased", or the "dead" letters from the queue, wherever they lie."""


class Read(Request, frozen=True, tag="Read"):
    """Asks for an unfinished message. Answered like `Peek`."""

    message: Place


class Await(Request, frozen=True, tag="Await"):
    """Answered with `Ended`, once any of the messages has. Each range is an id and a count."""

    ids: Annotated[
        tuple[tuple[Number, Number, Annotated[int, Meta(ge=1, le=limits.IDS_MAX)]], ...],
        Meta(max_length=limits.IDS_MAX),
    ]
    wait: Seconds
    with_fates: bool = True
    """If not, any message that has ended may be called forgotten, and all of them are listed."""


class Report(Request, frozen=True, tag="Report"):
    """How a held message is getting on. The master keeps it only in memory."""

    lease: Number
    position: Number
    progress: Annotated[str, Meta(max_length=limits.PROGRESS_LENGTH_MAX)]


class ListClients(Request, frozen=True, tag="ListClients"):
    """The answer has some `clients` whose sessions follow `after`, and the `next` value for it."""

    after: Number = 0


class Reopen(Request, frozen=True, tag="Reopen"):
    """Asks for the message that a receipt names. Answered like a lease."""

    lease: Number
    position: Number


class Track(Request, frozen=True, tag="Track"):
    """By id, or with no `message` by queue and dedup id."""

    message: Place | None
    queue: Label = ""
    dedup_id: Label = ""


class GetStats(Request, frozen=True, tag="GetStats"):
    queue: Label
    in_full: bool = False
    """Adds its metadata, its moves and when it was created and last configured."""


class Locate(Request, frozen=True, tag="Locate"):
    batch: Number


class StatusPart(IntEnum):
    WHOLE = 0
    CLUSTER = 1
    """All but the queues, with a page of their counts."""
    COUNTS = 2
    NAMES = 3


class GetStatus(Request, frozen=True, tag="GetStatus"):
    """A page has up to `count` of the queues that have the `prefix` and come after `after`.

    A master of the first release ignores these fields, and answers with the whole status.
    """

    part: StatusPart = StatusPart.WHOLE
    prefix: Label = ""
    after: Label = ""
    count: Number = limits.PAGE_QUEUES_MAX


class ListSchedules(Request, frozen=True, tag="ListSchedules"):
    """The answer has some `schedules` whose names follow `after`, and the `next` value for it."""

    after: Label = ""


class TopicRequest(Request, frozen=True):
    pass


class GetRoutes(TopicRequest, frozen=True, tag="GetRoutes"):
    topic: Label


class GetTopic(TopicRequest, frozen=True, tag="GetTopic"):
    topic: Label
    in_full: bool = False
    """Adds its metadata, and when it was created."""


class ListTopics(TopicRequest, frozen=True, tag="ListTopics"):
    """The answer has some `topics` with the `prefix` that follow `after`, and its `next` value."""

    prefix: Label = ""
    after: Label = ""
    names_only: bool = False


class GetSubscription(TopicRequest, frozen=True, tag="GetSubscription"):
    topic: Label
    queue: Label


class ListSubscriptions(TopicRequest, frozen=True, tag="ListSubscriptions"):
    """Of one topic or, if that is empty, of all. `after` is a topic and a queue."""

    topic: Label = ""
    after: tuple[Label, Label] = ("", "")
    in_full: bool = False


class ReadReplay(Request, frozen=True, tag="ReadReplay"):
    """Asks for the retained messages that a replay comes to next. Answered like `Peek`."""

    topic: Label
    queue: Label


class BeginBackup(Request, frozen=True, tag="BeginBackup"):
    """Asks for a cut. A repeat has the same random `token`, and gets the same one."""

    token: Number


class BackupRequest(Request, frozen=True):
    backup: Number


class HoldBackup(BackupRequest, frozen=True, tag="HoldBackup"):
    """Keeps the cut's batches from deletion a while longer or, if it is the `last`, no longer."""

    last: bool = False


class ReadBackup(BackupRequest, frozen=True, tag="ReadBackup"):
    """Asks for the rows of the cut's state, in order. Asking past the end lets go of them."""

    start: Number


class ReadSheets(BackupRequest, frozen=True, tag="ReadSheets"):
    sheets: Annotated[tuple[tuple[Number, Number], ...], Meta(max_length=limits.BACKUP_KEYS_MAX)]


class LocateHeld(BackupRequest, frozen=True, tag="LocateHeld"):
    """Like `Locate`, but it also finds batches that have been finished since the cut."""

    batches: Annotated[tuple[Number, ...], Meta(max_length=limits.BACKUP_KEYS_MAX)]


# Master to client


class Opened(Reply, frozen=True, tag="Opened"):
    session: Number
    version: Number = FIRST_VERSION


class Pong(Reply, frozen=True, tag="Pong"):
    incarnation: Number
    version: Number = FIRST_VERSION
    waiting: Number = 0
    """How many of the session's lease requests are parked."""


class SessionGone(Reply, frozen=True, tag="SessionGone"):
    session: Number


class Refused(Reply, frozen=True, tag="Refused"):
    error: str
    text: str


class Reserved(Reply, frozen=True, tag="Reserved"):
    first: Number
    count: Number
    placements: Annotated[tuple[Placement, ...], Meta(min_length=1)]
    addresses: dict[NodeId, Address]
    stamp: Stamp
    voucher: Voucher | None = None


class Decided(Reply, frozen=True, tag="Decided"):
    outcome: Outcome


class StoreAgain(Reply, frozen=True, tag="StoreAgain"):
    """These batches will never be committed. The sequence is still free for their replacements."""


class Routes(Reply, frozen=True, tag="Routes"):
    """What a publisher must know. Each filter is a subscription's id, a policy and a scope."""

    version: Number
    subscriptions: Number
    filters: tuple[tuple[Number, str, Label], ...]


class RouteAgain(Reply, frozen=True, tag="RouteAgain"):
    """A topic's routes have changed. The commit is undecided, and is sent again with the new."""


class Granted(Reply, frozen=True, tag="Granted"):
    """With no spans, the wait ended with nothing to hand out."""

    lease: Number = 0
    queue: Label = ""
    spans: tuple[Span, ...] = ()
    addresses: dict[NodeId, Address] = field(default_factory=dict)
    upcoming: tuple[Number, tuple[NodeId, ...]] | None = None
    """The batch that the queue hands out next, and its nodes: a hint for reading ahead."""
    bodies: tuple[Batch | None, ...] = ()
    """Empty, or for each span just its messages, if the master has them at hand."""
    ahead: tuple[tuple[tuple[NodeId, ...], tuple[Number, ...]], ...] = ()
    """What `Lease.ahead` asked for: sets of nodes, each with the batches that lie on it."""


class Ended(Reply, frozen=True, tag="Ended"):
    """With no fates, the master has stopped waiting."""

    fates: tuple[Fate, ...] = ()
    batches: dict[Number, dict[NodeId, Address]] = field(default_factory=dict)
    """Where to fetch those that the results name."""


class Located(Reply, frozen=True, tag="Located"):
    """`addresses` is None if the batch is gone, and empty if no node that has it is alive."""

    addresses: dict[NodeId, Address] | None


class Answer(Reply, frozen=True, tag="Answer"):
    value: Any = None


class BackupBegun(Reply, frozen=True, tag="BackupBegun"):
    backup: Number
    cluster: Label
    is_busy: bool


class BackupHeld(Reply, frozen=True, tag="BackupHeld"):
    is_busy: bool
    """Clients are at work, so the backup should go slowly."""


class BackupRows(Reply, frozen=True, tag="BackupRows"):
    """Each is a name in the checkpoint, and its bytes. Those with no name make up the summary."""

    rows: tuple[tuple[str, bytes], ...]


class LocatedHeld(Reply, frozen=True, tag="LocatedHeld"):
    nodes: tuple[tuple[NodeId, ...], ...]
    """For each batch that was asked about, the living nodes that hold it."""
    addresses: dict[NodeId, Address]


class BackupGone(Reply, frozen=True, tag="BackupGone"):
    """The hold has lapsed, or was another master's. Its batches may be gone."""


class Probe(Message, frozen=True, tag="Probe"):
    """Needs no answer: that it could be sent shows the master that the connection lives."""


# Anyone to a master, and back


class FindLeader(Message, frozen=True, tag="FindLeader"):
    pass


class LeaderAt(Message, frozen=True, tag="LeaderAt"):
    """Also a standby's answer to everything else. `address` is empty if it hears from no leader."""

    address: Label
    is_sender: bool = False


# Client to node, and back


class Store(Message, frozen=True, tag="Store"):
    """Comes with the batch, and goes to the first of `nodes`."""

    batch: Number
    nodes: Placement
    stamp: Stamp
    voucher: Voucher | None = None


class Stored(Message, frozen=True, tag="Stored"):
    """Every copy is synced, unless `failed` names nodes."""

    batch: Number
    failed: tuple[NodeId, ...] = ()


class Fetch(Message, frozen=True, tag="Fetch"):
    batch: Number
    node: NodeId


class Fetched(Message, frozen=True, tag="Fetched"):
    """Comes with the batch, or with nothing if the node has no good copy."""

    batch: Number


class FetchMany(Message, frozen=True, tag="FetchMany"):
    """Small batches are answered together, and each of the others as a `Fetch` is."""

    batches: Annotated[tuple[Number, ...], Meta(max_length=limits.FETCH_BATCHES_MAX)]
    node: NodeId


class FetchedMany(Message, frozen=True, tag="FetchedMany"):
    batches: tuple[tuple[Number, bytes], ...]


class FetchParts(Message, frozen=True, tag="FetchParts"):
    """Asks for some messages only. Each range is a batch, an offset in it and a count."""

    number: Number
    node: NodeId
    ranges: Annotated[
        tuple[tuple[Number, Offset, Count], ...], Meta(max_length=limits.LEASE_SPANS_MAX)
    ]


class FetchedParts(Message, frozen=True, tag="FetchedParts"):
    """A batch comes as its queue and some pieces, or whole if it is small. Fetch any other."""

    number: Number
    pieces: tuple[tuple[Number, Label, tuple[Piece, ...]], ...]
    small: tuple[tuple[Number, bytes], ...]


class Denied(Message, frozen=True, tag="Denied"):
    """Refuses the `Store` or `Fetch` of a batch or, with batch 0, the whole connection."""

    text: str
    batch: Number = 0


# Node to node


class Replicate(Message, frozen=True, tag="Replicate"):
    """Published with the batch, under the follower's topic."""

    batch: Number
    sender: NodeId
    stamp: Stamp


class Replicated(Message, frozen=True, tag="Replicated"):
    batch: Number
    node: NodeId
    stored: bool = True


# Node to master, and back


class Contact(Value, frozen=True):
    address: Address
    publisher: Address


class Heartbeat(Message, frozen=True, tag="Heartbeat"):
    """`boot` is new at each start. `seen` is the latest point of history that the node knows."""

    node: NodeId
    boot: Number
    cluster: Label
    seen: Stamp | None
    contact: Contact
    zone: Label
    used_bytes: Number
    free_bytes: Number
    losses: Number = 0
    version: Number = FIRST_VERSION
    release: Label = FIRST_RELEASE


class Welcome(Message, frozen=True, tag="Welcome"):
    """The master's word that its history holds `vouched`, which it copies from the heartbeat."""

    cluster: Label
    stamp: Stamp
    vouched: Stamp | None
    roster: dict[NodeId, Contact]
    interval: Seconds


class Order(Message, frozen=True):
    """Obeyed only by the node it names, and only if `stamp` is from the master it trusts."""

    node: NodeId
    stamp: Stamp


class Keep(Order, frozen=True, tag="Keep"):
    """Batches that the master gathered from inline commits, each with its id."""

    batches: tuple[tuple[Number, bytes], ...]


class Kept(Message, frozen=True, tag="Kept"):
    """These are now synced. The node had no room for the `refused`."""

    node: NodeId
    batches: tuple[Number, ...]
    refused: tuple[Number, ...] = ()


class Delete(Order, frozen=True, tag="Delete"):
    """Spares a copy whose generation is at or after the stamp's index."""

    batches: tuple[Number, ...]


class MakeCopies(Order, frozen=True, tag="MakeCopies"):
    """Each batch comes with the nodes to fetch it from. Its generation is the stamp's index."""

    batches: tuple[tuple[Number, tuple[NodeId, ...]], ...]


class Copied(Message, frozen=True, tag="Copied"):
    """Each batch comes with its generation, and whether it is now synced."""

    node: NodeId
    batches: tuple[tuple[Number, Number, bool], ...]


class ListHoldings(Order, frozen=True, tag="ListHoldings"):
    token: Number
    start: Number
    end: Number


class Holdings(Message, frozen=True, tag="Holdings"):
    """Every batch that the node has from the `start` that was asked for, up to `end`."""

    node: NodeId
    token: Number
    end: Number
    batches: Annotated[tuple[Number, ...], Meta(max_length=limits.INVENTORY_BATCHES_MAX)]


class Echo(Order, frozen=True, tag="Echo"):
    """The master times the answer, to find slow nodes."""

    round: Number


class Echoed(Message, frozen=True, tag="Echoed"):
    node: NodeId
    round: Number


class CheckReader(Message, frozen=True, tag="CheckReader"):
    """Asks whether a topic's batch is for any of the `queues` of the key with that `tag`."""

    node: NodeId
    tag: Number
    topic: Label
    batch: Number
    queues: tuple[Label, ...]


class ReaderChecked(Order, frozen=True, tag="ReaderChecked"):
    tag: Number
    topic: Label
    batch: Number
    is_allowed: bool | None
    """None if the batch is gone."""


class Dismiss(Order, frozen=True, tag="Dismiss"):
    """The node is retired: nothing that it holds is needed, and it is to stop."""
