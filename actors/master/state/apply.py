"""The one way that durable state changes. It reads no clock or disk, so replay gives the same."""

from blizzard.actors.master.state import records
from blizzard.actors.master.state.consequences import Consequences
from blizzard.actors.master.state.numbering import skip_queues
from blizzard.actors.master.state.queues.backlog import QueueRow
from blizzard.actors.master.state.queues.history import Ending
from blizzard.actors.master.state.steps import forgetting, large_results, subscribing
from blizzard.actors.master.state.steps.lifecycle import Lifecycle
from blizzard.actors.master.state.tables import NodeRow, Session, State
from blizzard.wire.settings import DEAD_SUFFIX
from blizzard.wire.values import IdRange, Outcome, Stamp

_MOVES_KEPT = 10

_Decision = records.Committed | records.Declined | records.GatheredCommit


def apply(state: State, record: records.Record) -> Consequences:
    root, lifecycle = state.root, Lifecycle(state)
    root.index += 1
    match record:
        case records.Committed():
            _commit(lifecycle, record)
        case records.Gathered():
            _commit_gathered(lifecycle, record)
        case records.Landed():
            lifecycle.land(record)
        case records.Leased():
            lifecycle.lease(record)
        case records.LeaseEnded():
            lifecycle.end_lease(record)
        case records.Elapsed():
            lifecycle.elapse(record)
        case records.Outlived():
            lifecycle.remove(record.queue, record.ranges, Ending.EXPIRED)
        case records.Indexed():
            queue = state.queues[record.queue]
            lifecycle.consequences.offers.append(
                (record.queue, queue.row.indexed_until, record.end, "")
            )
            queue.index_up_to(record.end)
        case records.Resolved():
            lifecycle.resolving.resolve(record.steps)
        case records.Awaited():
            lifecycle.resolving.claim(record)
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
            node_row = root.nodes.setdefault(record.node, NodeRow("", ""))
            node_row.address, node_row.zone = record.address, record.zone
        case records.NodeForgotten():
            if root.nodes.pop(record.node).retiring:
                root.retired.append(record.node)
        case records.Placed():
            for batch in record.batches:
                left = state.catalog.move(batch, record.nodes, root.index)
                lifecycle.consequences.deletes.append((batch, left))
        case records.Pruned():
            forgetting.prune(state, record)
        case records.RowsArchived():
            forgetting.archive_rows(state, record)
        case records.DedupIdsArchived():
            forgetting.archive_dedup_ids(state, record)
        case records.SheetsChanged():
            forgetting.change_sheets(state, record)
        case records.Dropped():
            _drop(state, record)
        case records.Recovered():
            root.index = root.first_index = root.next_queue = record.index
            root.next_batch = root.first_batch = record.first_batch
            root.recovered_from = record.nodes
        case records.Salvaged():
            for entry in record.entries:
                lifecycle.enqueue(entry)
        case records.SalvagedParts():
            for entry, offset in record.parts:
                lifecycle.enqueue_part(entry, offset)
        case records.InlineIdsReserved():
            root.next_batch += record.count
        case records.InlineRefused():
            root.sessions[record.session].inline_round = record.round
        case records.Upgraded():
            root.version = record.version
        case records.Started():
            if not root.history:
                # So that a lease from another cluster is never mistaken for one of ours.
                root.next_lease = 1 + record.incarnation % 2**48
            if record.skipped_queues:
                skip_queues(root, record.skipped_queues)
            root.history.append(Stamp(record.incarnation, root.index))
        case _:
            _act(lifecycle, record)
    return lifecycle.consequences


def _act(lifecycle: Lifecycle, action: records.Action) -> None:
    state = lifecycle.state
    match action:
        case records.Created():
            _create(state, action)
        case records.Configured():
            _configure(state, action)
            lifecycle.consequences.offers.append((action.queue, 0, 0, ""))
        case records.Paused():
            state.root.queue_rows[action.queue].paused = action.paused
            lifecycle.consequences.offers.append((action.queue, 0, 0, ""))
        case records.Deleted():
            state.queue_index.remove(state.root.queue_rows[action.queue])
            for queue in (action.queue, state.root.queue_rows[action.queue].dead):
                state.named.pop(state.root.queue_rows[queue].name).row.deleted = True
                lifecycle.consequences.offers.append((queue, 0, 0, ""))
            subscribing.on_queue_changed(state, state.root.queue_rows[action.queue].name)
        case records.Retiring():
            state.root.nodes[action.node].retiring = True
        case records.Discarded():
            lifecycle.remove(action.queue, action.ranges, Ending.CANCELLED, action.reason)
        case records.Revoked():
            lifecycle.revoke(action)
        case records.Redriven():
            lifecycle.redrive(action)
        case records.RedrivenSome():
            for part in action.parts:
                lifecycle.redrive(part)
        case records.ResultsDropped():
            large_results.drop_results(lifecycle, action)
        case records.Settled():
            for settlement in action.settlements:
                lifecycle.settle(settlement)
            lifecycle.remove(action.queue, action.late, Ending.DONE)
        case records.Scheduled():
            state.schedules.set(action.schedule, action.due_ms, action.now_ms)
        case records.Unscheduled():
            state.schedules.remove(action.name)
        case records.MoveChanged():
            queue_row = state.root.queue_rows[action.queue]
            earlier = [move for move in queue_row.moves if move.id != action.move.id]
            queue_row.moves = (action.move, *earlier)[:_MOVES_KEPT]
        case records.Replayed():
            lifecycle.fanout.replay(action)
        case _:
            subscribing.act(state, action)


def _reserve(state: State, record: records.IdsReserved) -> None:
    root, keep_from = state.root, record.keep_from
    session = root.sessions[record.session]
    session.reserved = [
        (max(first, keep_from), end) for first, end in session.reserved if end > keep_from
    ]
    if record.count:
        session.reserved.append((root.next_batch, root.next_batch + record.count))
        root.next_batch += record.count


def _decide(state: State, record: _Decision, outcome: Outcome) -> None:
    session = state.root.sessions[record.session]
    outcomes = session.outcomes
    outcomes[record.sequence] = outcome
    session.next_sequence = record.sequence + 1
    while (oldest := next(iter(outcomes))) < record.floor:
        del outcomes[oldest]


def _commit(lifecycle: Lifecycle, record: records.Committed) -> None:
    if record.entries and record.settlements:
        record = large_results.keep_results(lifecycle.state, record)
    # Through a repeated dedup id, even a stored batch's successor can be one that is landing.
    may_wait = record.entries and lifecycle.state.catalog.landing
    sources = lifecycle.pin_sources(record.settlements) if may_wait else []
    for settlement in record.settlements:
        lifecycle.settle(settlement)
    ids = tuple([each for entry in record.entries for each in lifecycle.enqueue(entry)])
    if sources:
        lifecycle.pass_pins(sources, ids)
    if record.action is not None:
        _act(lifecycle, record.action)
    _decide(lifecycle.state, record, Outcome(ids, answer=record.answer))


def _commit_gathered(lifecycle: Lifecycle, record: records.Gathered) -> None:
    ids_by_batch = [lifecycle.enqueue_gathered(batch) for batch in record.batches]
    for commit in record.commits:
        ids: tuple[IdRange, ...] = ()
        for index, offset, count in commit.parts:
            ids += _some_of(ids_by_batch[index], offset, count)
        if commit.settlements:
            sources = lifecycle.pin_sources(commit.settlements)
            for settlement in commit.settlements:
                lifecycle.settle(settlement)
            lifecycle.pass_pins(sources, ids)
        _decide(lifecycle.state, commit, Outcome(ids))
    for firing in record.firings:
        ids = ()
        for index, offset, count in firing.parts:
            ids += _some_of(ids_by_batch[index], offset, count)
        lifecycle.state.schedules.advance(firing.name, firing.due_ms, firing.now_ms, ids)


def _some_of(ids: list[IdRange], skipped: int, wanted: int) -> tuple[IdRange, ...]:
    if len(ids) == 1:
        return ((ids[0][0], ids[0][1] + skipped, wanted),)
    found: tuple[IdRange, ...] = ()
    for queue, position, count in ids:
        if skipped < count:
            taken = min(wanted, count - skipped)
            found += ((queue, position + skipped, taken),)
            if not (wanted := wanted - taken):
                break
        skipped = max(0, skipped - count)
    return found


def _create(state: State, action: records.Created) -> None:
    root = state.root
    number, dead = root.next_queue, root.next_queue + 1
    root.next_queue += 2
    for queue_row in (
        QueueRow(number, action.name, action.settings, dead=dead),
        QueueRow(
            dead, action.name + DEAD_SUFFIX, action.settings.for_dead_letters(), source=number
        ),
    ):
        state.named[queue_row.name] = state.add_backlog(queue_row)
    state.queue_index.add(root.queue_rows[number])
    if action.metadata:
        state.metadata.put(number, action.metadata)
    subscribing.on_queue_changed(state, action.name)


def _configure(state: State, action: records.Configured) -> None:
    queue_row = state.root.queue_rows[action.queue]
    state.queue_index.remove(queue_row)
    queue_row.configured_ms = state.root.time_ms
    state.queues[queue_row.id].configure(action.settings)
    state.queue_index.add(queue_row)
    state.queues[queue_row.dead].configure(action.settings.for_dead_letters())
    if action.metadata is not None:
        state.metadata.put(queue_row.id, action.metadata)
    state.review_copies({queue_row.id, queue_row.dead})
    subscribing.on_queue_changed(state, queue_row.name)


def _drop(state: State, record: records.Dropped) -> None:
    queue_row = state.root.queue_rows[record.queue]
    numbers = [queue_row.id, queue_row.dead] if queue_row.is_queue else [queue_row.id]
    state.root.topic_rows.pop(queue_row.id, None)
    for number in numbers:
        # Lets go of the deliveries that a rate has counted.
        state.queues[number].configure(queue_row.settings.for_dead_letters())
        history = state.queues.pop(number).history
        history.dedup_ids.clear()
        if history.rows:
            state.forwarding[number] = history
            state.root.dropped.append(number)
        del state.root.queue_rows[number]
    if state.metadata.get(queue_row.id) is not None:
        state.metadata.pop(queue_row.id)
    state.review_copies(set(numbers))
