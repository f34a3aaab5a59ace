"""The one way that durable state changes. It reads no clock or disk, so replay gives the same."""

from blizzard.actors.master import lifecycle, records
from blizzard.actors.master.backlog import Backlog, Ledger
from blizzard.actors.master.history import Ending
from blizzard.actors.master.state import Member, Session, State
from blizzard.wire.settings import DEAD_SUFFIX
from blizzard.wire.values import Outcome, Stamp

_MOVES_KEPT = 10


def apply(state: State, record: records.Record) -> None:
    root = state.root
    root.index += 1
    match record:
        case records.Committed():
            _commit(state, record)
        case records.Leased():
            lifecycle.lease(state, record)
        case records.LeaseEnded():
            lifecycle.end_lease(state, record)
        case records.Elapsed():
            lifecycle.elapse(state, record)
        case records.Outlived():
            lifecycle.remove(state, record.queue, record.ranges, Ending.EXPIRED)
        case records.Declined():
            _decide(state, record, Outcome(error=record.error, text=record.text))
        case records.IdsReserved():
            _reserve(state, record)
        case records.SessionOpened():
            root.sessions[record.session] = Session(record.name, record.peer)
            state.leases_of[record.session] = {}
        case records.SessionMoved():
            root.sessions[record.session].peer = record.peer
        case records.SessionClosed():
            del root.sessions[record.session], state.leases_of[record.session]
        case records.NodeSeen():
            member = root.members.setdefault(record.node, Member("", ""))
            member.address, member.zone = record.address, record.zone
        case records.NodeForgotten():
            if root.members.pop(record.node).retiring:
                root.retired.append(record.node)
        case records.Placed():
            for batch in record.batches:
                state.catalog.move(batch, record.nodes, root.index)
        case records.Pruned():
            _prune(state, record)
        case records.Dropped():
            _drop(state, record)
        case records.Recovered():
            root.index = root.first_index = root.next_queue = record.index
            root.next_batch = root.first_batch = record.first_batch
            root.recovered_from = record.nodes
        case records.Salvaged():
            for entry in record.entries:
                lifecycle.enqueue(state, entry)
        case records.Started():
            if not root.history:
                # So that a lease from another cluster is never mistaken for one of ours.
                root.next_lease = 1 + record.incarnation % 2**48
            root.history.append(Stamp(record.incarnation, root.index))
        case _:
            _act(state, record)


def _act(state: State, action: records.Action) -> None:
    match action:
        case records.Created():
            _create(state, action)
        case records.Configured():
            _configure(state, action)
        case records.Paused():
            state.root.ledgers[action.queue].paused = action.paused
            state.offered.append((action.queue, 0, 0, ""))
        case records.Deleted():
            for queue in (action.queue, state.root.ledgers[action.queue].dead):
                state.named.pop(state.root.ledgers[queue].name).ledger.deleted = True
                state.offered.append((queue, 0, 0, ""))
        case records.Retiring():
            state.root.members[action.node].retiring = True
        case records.Discarded():
            lifecycle.remove(state, action.queue, action.ranges, Ending.CANCELLED, action.reason)
        case records.Revoked():
            lifecycle.revoke(state, action)
        case records.Redriven():
            lifecycle.redrive(state, action)
        case records.Settled():
            for settlement in action.settlements:
                lifecycle.settle(state, settlement)
            lifecycle.remove(state, action.queue, action.late, Ending.DONE)
        case records.MoveChanged():
            ledger = state.root.ledgers[action.queue]
            earlier = [move for move in ledger.moves if move.id != action.move.id]
            ledger.moves = (action.move, *earlier)[:_MOVES_KEPT]


def _reserve(state: State, record: records.IdsReserved) -> None:
    root, keep_from = state.root, record.keep_from
    session = root.sessions[record.session]
    session.reserved = [
        (max(first, keep_from), end) for first, end in session.reserved if end > keep_from
    ]
    if record.count:
        session.reserved.append((root.next_batch, root.next_batch + record.count))
        root.next_batch += record.count


def _decide(state: State, record: records.Committed | records.Declined, outcome: Outcome) -> None:
    session = state.root.sessions[record.session]
    outcomes = session.outcomes
    outcomes[record.sequence] = outcome
    session.next_sequence = record.sequence + 1
    while (oldest := next(iter(outcomes))) < record.floor:
        del outcomes[oldest]


def _commit(state: State, record: records.Committed) -> None:
    for settlement in record.settlements:
        lifecycle.settle(state, settlement)
    ids = tuple(each for entry in record.entries for each in lifecycle.enqueue(state, entry))
    if record.action is not None:
        _act(state, record.action)
    _decide(state, record, Outcome(ids, answer=record.answer))


def _create(state: State, action: records.Created) -> None:
    root = state.root
    number, dead = root.next_queue, root.next_queue + 1
    root.next_queue += 2
    for ledger in (
        Ledger(number, action.name, action.settings, dead=dead),
        Ledger(dead, action.name + DEAD_SUFFIX, action.settings.for_dead_letters(), source=number),
    ):
        ledger.created_ms = ledger.configured_ms = root.time_ms
        root.ledgers[ledger.id] = ledger
        state.queues[ledger.id] = state.named[ledger.name] = Backlog(state.pool, ledger)
    if action.metadata:
        state.metadata.put(number, action.metadata)


def _configure(state: State, action: records.Configured) -> None:
    ledger = state.root.ledgers[action.queue]
    ledger.settings, ledger.configured_ms = action.settings, state.root.time_ms
    state.root.ledgers[ledger.dead].settings = action.settings.for_dead_letters()
    if action.metadata is not None:
        state.metadata.put(ledger.id, action.metadata)
    _review_copies(state, ledger)
    state.offered.append((action.queue, 0, 0, ""))


def _review_copies(state: State, changed: Ledger) -> None:
    """A batch keeps as many copies as the most demanding of its queues wants."""
    pair = changed.id, changed.dead
    for shard in state.catalog.shards.values():
        if shard.queue in pair or changed.id in shard.sharers:
            shard.copies_wanted = max(ledger.settings.copies for ledger in state.owners(shard))


def _prune(state: State, record: records.Pruned) -> None:
    history = state.forwarding.get(record.queue) or state.queues[record.queue].history
    for position in record.fates:
        history.fates.pop(position)
    for dedup_id in record.claims:
        history.claims.pop(dedup_id)
    if record.queue in state.forwarding and not history.fates:
        del state.forwarding[record.queue]
        state.root.dropped.remove(record.queue)


def _drop(state: State, record: records.Dropped) -> None:
    ledger = state.root.ledgers[record.queue]
    for number in (ledger.id, ledger.dead):
        history = state.queues.pop(number).history
        history.claims.clear()
        if history.fates:
            state.forwarding[number] = history
            state.root.dropped.append(number)
        del state.root.ledgers[number]
    if state.metadata.get(ledger.id) is not None:
        state.metadata.pop(ledger.id)
    _review_copies(state, ledger)
