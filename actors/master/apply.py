"""The one way that durable state changes. It reads no clock or disk, so replay gives the same."""

from msgspec.structs import replace

from blizzard.actors.master import records
from blizzard.actors.master.backlog import Backlog, Ledger, Run
from blizzard.actors.master.state import Holding, Member, Session, State
from blizzard.wire.values import Entry, Outcome, Settlement, Stamp, Verdict


def apply(state: State, record: records.Record) -> None:
    root = state.root
    root.index += 1
    match record:
        case records.Committed():
            _commit(state, record)
        case records.Leased():
            _lease(state, record)
        case records.LeaseEnded():
            _end_lease(state, record)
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
        case records.Recovered():
            root.index = root.first_index = record.index
            root.next_batch = root.first_batch = record.first_batch
            root.recovered_from = record.nodes
        case records.Salvaged():
            for entry in record.entries:
                _enqueue(state, entry)
        case records.Started():
            if not root.history:
                # So that a lease from another cluster is never mistaken for one of ours.
                root.next_lease = 1 + record.incarnation % 2**48
            root.history.append(Stamp(record.incarnation, root.index))
        case _:
            _act(state, record)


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
        _settle(state, settlement)
    for entry in record.entries:
        _enqueue(state, entry)
    if record.action is not None:
        _act(state, record.action)
    batches = tuple(entry.batch for entry in record.entries)
    _decide(state, record, Outcome(batches, answer=record.answer))


def _act(state: State, action: records.Action) -> None:
    root = state.root
    match action:
        case records.Created():
            ledger = root.ledgers[root.next_queue] = Ledger(
                root.next_queue, action.name, action.settings
            )
            root.next_queue += 1
            state.queues[ledger.id] = state.named[ledger.name] = Backlog(state.pool, ledger)
        case records.Configured():
            root.ledgers[action.queue].settings = action.settings
            state.catalog.want_copies(action.queue, action.settings.copies)
        case records.Retiring():
            root.members[action.node].retiring = True
        case records.Discarded():
            queue = state.queues[action.queue]
            for start, count in action.ranges:
                for position, run in queue.carve(start, count):
                    _finish(state, queue, position, run)
                    if run.lease:
                        _let_go(state, run.lease, state.leases[run.lease], run.count)
            state.offered.append((action.queue, 0, 0))


def _enqueue(state: State, entry: Entry) -> None:
    queue = state.named[entry.queue]
    ledger = queue.ledger
    state.catalog.add(entry, ledger.id, ledger.settings.copies, state.root.index)
    state.offered.append((ledger.id, ledger.next_position, ledger.next_position + entry.count))
    queue.append(Run(entry.batch, 0, entry.count, state.root.time_ms), entry.size)


def _lease(state: State, record: records.Leased) -> None:
    root, queue = state.root, state.queues[record.queue]
    lease = root.next_lease
    root.next_lease += 1
    held = 0
    for start, count in record.ranges:
        held += count
        for position, run in queue.carve(start, count):
            queue.runs.put(position, replace(run, lease=lease, attempts=run.attempts + 1))
    queue.ledger.leased += held
    state.leases.put(lease, Holding(record.session, record.queue, record.ranges, held))
    state.leases_of[record.session][lease] = None
    root.sessions[record.session].grants[record.slot] = record.request, lease


def _settle(state: State, settlement: Settlement) -> None:
    holding = state.leases[settlement.lease]
    queue = state.queues[holding.queue]
    for position, run in queue.carve(settlement.position, settlement.count):
        if settlement.verdict == Verdict.ACK:
            _finish(state, queue, position, run)
        else:
            _give_back(state, queue, position, run, settlement.verdict == Verdict.NACK)
    _let_go(state, settlement.lease, holding, settlement.count)


def _end_lease(state: State, record: records.LeaseEnded) -> None:
    holding = state.leases[record.lease]
    queue = state.queues[holding.queue]
    for start, count in holding.ranges:
        for position, run in queue.carve(start, count):
            if run.lease == record.lease:
                _give_back(state, queue, position, run, record.saw)
    _let_go(state, record.lease, holding, holding.held)


def _let_go(state: State, lease: int, holding: Holding, count: int) -> None:
    state.queues[holding.queue].ledger.leased -= count
    if count < holding.held:
        state.leases.put(lease, replace(holding, held=holding.held - count))
    else:
        state.leases.pop(lease)
        del state.leases_of[holding.session][lease]


def _give_back(state: State, queue: Backlog, position: int, run: Run, tried: bool) -> None:
    attempts = run.attempts if tried else run.attempts - 1
    queue.runs.put(position, replace(run, lease=0, attempts=attempts))
    state.offered.append((queue.ledger.id, position, position + run.count))


def _finish(state: State, queue: Backlog, position: int, run: Run) -> None:
    queue.runs.pop(position)
    queue.ledger.unfinished -= run.count
    queue.ledger.size -= state.catalog.finish(run.batch, run.offset, run.count)
