"""The steps in a message's life, from enqueue to its end. Only `apply` takes them."""

from msgspec.structs import replace

from blizzard.actors.master import records
from blizzard.actors.master.backlog import Backlog, Run
from blizzard.actors.master.history import Claim, Ending, Fate
from blizzard.actors.master.state import Holding, State
from blizzard.wire.values import Entry, IdRange, Settlement, Traits, Verdict


def enqueue(state: State, entry: Entry) -> list[IdRange]:
    """Returns the messages' ids. A repeated dedup id gets the id of the first."""
    queue, now_ms = state.named[entry.queue], state.root.time_ms
    ledger = queue.ledger
    state.catalog.add(entry, ledger.id, ledger.settings.copies, state.root.index)
    listing = state.catalog.batches[entry.batch]
    ids: list[IdRange] = []
    offset = 0
    for traits in entry.traits or (Traits(entry.count),):
        position = queue.duplicate_of(traits.dedup_id, now_ms) if traits.dedup_id else None
        if position is not None:
            state.catalog.finish(entry.batch, offset, traits.count)
        else:
            position = ledger.next_position
            run = Run(entry.batch, offset, traits.count, now_ms, key=traits.key)
            if traits.delay or traits.ttl:
                run = replace(
                    run, due_ms=_after(state, traits.delay), expires_ms=_after(state, traits.ttl)
                )
            _append(state, queue, run, listing.share(offset, traits.count))
            if traits.dedup_id:
                queue.history.claims.put(traits.dedup_id, Claim(position, now_ms))
        if ids and ids[-1][1] + ids[-1][2] == position:
            ids[-1] = ledger.id, ids[-1][1], ids[-1][2] + traits.count
        else:
            ids.append((ledger.id, position, traits.count))
        offset += traits.count
    return ids


def lease(state: State, record: records.Leased) -> None:
    root, queue = state.root, state.queues[record.queue]
    number, session = root.next_lease, root.sessions[record.session]
    root.next_lease += 1
    due_ms = _after(state, record.term or queue.ledger.settings.max_hold or 0)
    held = 0
    for start, count in record.ranges:
        held += count
        for position, run in queue.carve(start, count):
            leased = replace(
                run,
                lease=number,
                attempts=run.attempts + 1,
                due_ms=due_ms,
                first_leased_ms=run.first_leased_ms or root.time_ms,
                last_lease=0,
            )
            queue.runs.put(position, leased)
            _set_alarm(state, queue, due_ms, position, run.count)
    queue.ledger.leased += held
    bound_to = 0 if record.term else record.session
    head = bound_to, session.name, record.queue, root.time_ms
    state.leases.put(number, Holding(*head, record.ranges, held, record.key_runs, record.token))
    if record.token:
        state.tokens[record.queue, record.token] = number
    if bound_to:
        state.leases_of[bound_to][number] = None
    session.grants[record.slot] = record.request, number


def settle(state: State, settlement: Settlement) -> None:
    holding = state.leases.get(settlement.lease)
    if holding is None:
        return
    queue = state.queues[holding.queue]
    verdict, seconds = settlement.verdict, settlement.seconds
    settled = 0
    for position, run in queue.carve(settlement.position, settlement.count):
        if run.lease != settlement.lease:
            continue
        if verdict == Verdict.EXTEND:
            due_ms = _after(state, seconds or 0) or state.root.time_ms
            queue.runs.put(position, replace(run, due_ms=due_ms))
            _set_alarm(state, queue, due_ms, position, run.count)
            continue
        settled += run.count
        if verdict == Verdict.ACK:
            _end(state, queue, position, run, Ending.DONE)
        elif verdict in (Verdict.RELEASE, Verdict.RETURN):
            _give_back(state, queue, position, replace(run, attempts=run.attempts - 1))
        else:
            run = replace(run, error=settlement.text, alone=False)
            delay = queue.ledger.settings.retry_delay(run.attempts) if seconds is None else seconds
            _fail(state, queue, position, run, delay, is_final=verdict == Verdict.REJECT)
    _let_go(state, settlement.lease, settled)


def end_lease(state: State, record: records.LeaseEnded) -> None:
    holding = state.leases[record.lease]
    queue = state.queues[holding.queue]
    for start, count in holding.ranges:
        for position, run in queue.carve(start, count):
            if run.lease != record.lease:
                continue
            if record.cause == records.Cause.UNSEEN:
                _give_back(state, queue, position, replace(run, attempts=run.attempts - 1))
            elif record.cause == records.Cause.DIED:
                _blame(state, queue, position, run, "its holder died", record.had_company)
            else:
                error = "its holder closed without settling it"
                _fail(state, queue, position, replace(run, error=error))
    _let_go(state, record.lease, holding.held)


def elapse(state: State, record: records.Elapsed) -> None:
    queue, now_ms = state.queues[record.queue], state.root.time_ms
    for start, count in record.ranges:
        for position, run in queue.carve(start, count):
            if not run.is_overdue(now_ms):
                continue
            if run.lease:
                holding = state.leases[run.lease]
                if holding.session:
                    had_company = sum(count for _, count in holding.ranges) > 1
                    _blame(state, queue, position, run, "it was held too long", had_company)
                else:
                    _fail(state, queue, position, replace(run, error="its lease ran out"))
                _let_go(state, run.lease, run.count)
            elif run.has_expired(now_ms):
                _end(state, queue, position, run, Ending.EXPIRED)
            else:
                queue.ledger.delayed -= run.count
                queue.runs.put(position, replace(run, due_ms=0))
                state.offered.append((queue.ledger.id, position, position + run.count, ""))


def remove(
    state: State, number: int, ranges: records.Ranges, ending: Ending, reason: str = ""
) -> None:
    """Ends messages whether or not they are held."""
    queue = state.queues[number]
    for start, count in ranges:
        for position, run in queue.carve(start, count):
            _end(state, queue, position, replace(run, error=reason or run.error), ending)
            if run.lease:
                _let_go(state, run.lease, run.count)


def revoke(state: State, record: records.Revoked) -> None:
    queue = state.queues[record.queue]
    for position, run in queue.carve(record.position, 1):
        _give_back(state, queue, position, run)
        _let_go(state, run.lease, run.count)


def redrive(state: State, record: records.Redriven) -> None:
    dead = state.queues[record.queue]
    target = state.queues[record.target or dead.ledger.source]
    for start, count in record.ranges:
        for position, run in dead.carve(start, count):
            fresh = replace(run, attempts=0, first_leased_ms=0, dead_from=0)
            _move(state, dead, position, fresh, target)


def _after(state: State, seconds: float) -> int:
    """A time on the queue clock, or 0 for no time at all."""
    return state.root.time_ms + max(1, round(seconds * 1000)) if seconds else 0


def _set_alarm(state: State, queue: Backlog, time_ms: int, position: int, count: int) -> None:
    if time_ms:
        queue.ledger.has_alarms = True
        state.alarms.append((queue.ledger.id, time_ms, position, count))


def _append(state: State, queue: Backlog, run: Run, size: int) -> None:
    position = queue.ledger.next_position
    queue.append(run, size)
    _set_alarm(state, queue, run.due_ms, position, run.count)
    _set_alarm(state, queue, run.expires_ms, position, run.count)
    state.offered.append((queue.ledger.id, position, position + run.count, ""))


def _let_go(state: State, number: int, count: int) -> None:
    holding = state.leases[number]
    state.queues[holding.queue].ledger.leased -= count
    if count < holding.held:
        state.leases.put(number, replace(holding, held=holding.held - count))
    else:
        state.leases.pop(number)
        if holding.session:
            del state.leases_of[holding.session][number]
        if holding.token and state.tokens.get((holding.queue, holding.token)) == number:
            del state.tokens[holding.queue, holding.token]


def _blame(
    state: State, queue: Backlog, position: int, run: Run, error: str, had_company: bool
) -> None:
    """It may have killed or hung its holder, so from now on it is handed out by itself."""
    suspect = replace(run, error=error, alone=True)
    if had_company and not run.alone:
        _give_back(state, queue, position, suspect)
    else:
        _fail(state, queue, position, suspect)


def _fail(
    state: State, queue: Backlog, position: int, run: Run, delay: float = 0, is_final: bool = False
) -> None:
    limit = queue.ledger.settings.max_attempts
    if is_final or (limit is not None and run.attempts >= limit):
        letter = replace(run, dead_from=queue.ledger.id)
        _move(state, queue, position, letter, state.dead_queue_of(queue.ledger))
    else:
        _give_back(state, queue, position, run, delay)


def _give_back(state: State, queue: Backlog, position: int, run: Run, delay: float = 0) -> None:
    if run.has_expired(state.root.time_ms):
        _end(state, queue, position, run, Ending.EXPIRED)
        return
    due_ms = _after(state, delay)
    queue.runs.put(position, replace(run, lease=0, due_ms=due_ms, last_lease=run.lease))
    if due_ms:
        queue.ledger.delayed += run.count
        _set_alarm(state, queue, due_ms, position, run.count)
    # Even a delayed one is offered, as an earlier message of its key may have waited for it.
    state.offered.append((queue.ledger.id, position, position + run.count, run.key))


def _move(state: State, queue: Backlog, position: int, run: Run, target: Backlog) -> None:
    """To the tail of another queue. The batch stays where it is, and the message keeps its id."""
    size = state.catalog.batches[run.batch].share(run.offset, run.count)
    _remove(state, queue, position, run, size)
    moved_to = target.ledger.id, target.ledger.next_position
    queue.history.add(
        position,
        Fate(run.count, Ending.MOVED, 0, 0, state.root.time_ms, bool(run.origin), "", moved_to),
    )
    if target.ledger.id not in (queue.ledger.dead, queue.ledger.source):
        state.catalog.share(run.batch, target.ledger.id, target.ledger.settings.copies)
    run = replace(run, origin=queue.id_of(position, run), moved_ms=state.root.time_ms)
    run = replace(run, lease=0, last_lease=0, due_ms=0, expires_ms=0, alone=False)
    _append(state, target, run, size)


def _end(state: State, queue: Backlog, position: int, run: Run, ending: Ending) -> None:
    _remove(state, queue, position, run, state.catalog.finish(run.batch, run.offset, run.count))
    if ending == Ending.DONE:
        queue.ledger.done += run.count
    if queue.ledger.settings.history and not queue.ledger.deleted:
        fate = Fate(
            run.count,
            ending,
            run.attempts,
            run.enqueued_ms,
            state.root.time_ms,
            bool(run.origin),
            run.error,
        )
        queue.history.add(position, fate)


def _remove(state: State, queue: Backlog, position: int, run: Run, size: int) -> None:
    queue.remove(position, size)
    # Whatever waited behind it, for its key or for the window, may now go.
    state.offered.append((queue.ledger.id, 0, 0, run.key))
