"""The steps in a message's life, from enqueue to its end. Only `apply` takes them."""

from math import ceil

from msgspec.structs import replace
from xxhash import xxh32_intdigest

from blizzard.actors.master.state import records
from blizzard.actors.master.state.catalog import LandingBatch
from blizzard.actors.master.state.consequences import Consequences
from blizzard.actors.master.state.queues.backlog import Backlog
from blizzard.actors.master.state.queues.dedup import DedupRow
from blizzard.actors.master.state.queues.history import (
    Ending,
    HistoryRow,
    size_of_results,
    state_of,
)
from blizzard.actors.master.state.queues.runs import Run
from blizzard.actors.master.state.steps.fanout import Fanout, time_after
from blizzard.actors.master.state.steps.resolving import Resolving
from blizzard.actors.master.state.tables import LeaseRow, State
from blizzard.actors.master.state.topics import Topic
from blizzard.wire.errors import HOLDER_DIED
from blizzard.wire.values import Entry, IdRange, Result, Settlement, Traits, Verdict
from blizzard.wire.versions import ARCHIVE, LIMITS, RESULTS

JITTER_PIECES_MAX = 16


class Lifecycle:
    """Made for one record, whose consequences it collects."""

    __slots__ = ("consequences", "state")

    def __init__(self, state: State) -> None:
        self.state = state
        self.consequences = Consequences([], [], [], [], [])

    @property
    def fanout(self) -> Fanout:
        return Fanout(self.state, self.consequences, self._append, self._finish_in_batch)

    @property
    def resolving(self) -> Resolving:
        return Resolving(self.state, self.unpin, self._let_go_on, self._give_up, self._send_to_tail)

    def enqueue(self, entry: Entry) -> list[IdRange]:
        """Returns the messages' ids. A repeated dedup id gets the id of the first."""
        queue = self.state.named.get(entry.queue) or self.state.topics.named[entry.queue]
        self.state.catalog.add(
            entry, queue.row.id, queue.row.settings.copies, self.state.root.index
        )
        traits = entry.traits or (Traits(entry.count),)
        if type(queue) is Topic:
            matches = entry.routing.matches if entry.routing else {}
            return self.fanout.publish(queue, entry.batch, 0, traits, matches)
        return self._add_runs(queue, entry.batch, 0, traits)

    def enqueue_gathered(self, gathered: records.GatheredBatch) -> list[IdRange]:
        queue = self.state.named.get(gathered.queue) or self.state.topics.named[gathered.queue]
        batch, count = gathered.batch, gathered.count
        start = queue.row.next_position
        landing = LandingBatch(gathered.block, [queue.row.id], start, start, [batch])
        self.state.catalog.add_landing(batch, landing, count, gathered.payload)
        traits = gathered.traits or (Traits(count),)
        if type(queue) is Topic:
            ids = self.fanout.publish(queue, batch, 0, traits, gathered.matches or {})
        else:
            ids = self._add_runs(queue, batch, 0, traits)
        landing.end = queue.row.next_position
        return ids

    def enqueue_part(self, entry: Entry, offset: int) -> None:
        catalog, queue = self.state.catalog, self.state.destination(entry.queue)
        count = sum(each.count for each in entry.traits)
        if catalog.batches.get(entry.batch) is None:
            catalog.add(entry, queue.row.id, queue.row.settings.copies, self.state.root.index)
            count -= entry.count
        catalog.retain(entry.batch, count)
        if type(queue) is Topic:
            self.fanout.publish(queue, entry.batch, offset, entry.traits, {})
            queue.topic_row.salvaged_until = queue.row.next_position
        else:
            self._add_runs(queue, entry.batch, offset, entry.traits)

    def land(self, record: records.Landed) -> None:
        state = self.state
        copies = state.copies_wanted(state.catalog.landing[record.batch].queues)
        self.unpin(state.catalog.land(record.batch, record.nodes, copies, state.root.index))

    def pin_sources(self, settlements: tuple[Settlement, ...]) -> list[int]:
        """Keep the batches of these held messages until `unpin`, even if they are acknowledged."""
        state = self.state
        batches = {
            run.batch: None
            for each in settlements
            if (lease_row := state.leases.get(each.lease)) is not None
            for _, run in state.queues[lease_row.queue].overlapping(
                each.position, each.position + each.count
            )
        }
        for batch in batches:
            state.catalog.retain(batch, 1)
        return list(batches)

    def pass_pins(self, sources: list[int], successors: tuple[IdRange, ...]) -> None:
        """If the master's disk were lost now, `recover` must find a message or its successors."""
        catalog = self.state.catalog
        for successor in catalog.landing_with(successors):
            catalog.landing[successor].pins += sources
            for batch in sources:
                catalog.retain(batch, 1)
        self.unpin(sources)

    def unpin(self, batches: list[int]) -> None:
        for batch in batches:
            self._finish_in_batch(batch, 0, 1)

    def _add_runs(
        self, queue: Backlog, batch: int, offset: int, runs: tuple[Traits, ...]
    ) -> list[IdRange]:
        queue_row, now_ms = queue.row, self.state.root.time_ms
        batch_row = self.state.catalog.batches[batch]
        ids: list[IdRange] = []
        for traits in runs:
            position = queue.duplicate_of(traits.dedup_id, now_ms) if traits.dedup_id else None
            if position is not None:
                self._finish_in_batch(batch, offset, traits.count)
                for id in traits.after:
                    self.resolving.unclaim(id)
            else:
                position = queue_row.next_position
                run = Run(batch, offset, traits.count, now_ms, key=traits.key)
                if traits.priority or traits.tenant:
                    run = replace(run, priority=traits.priority, tenant=traits.tenant)
                if traits.delay or traits.ttl:
                    run = replace(
                        run, due_ms=self._after(traits.delay), expires_ms=self._after(traits.ttl)
                    )
                if traits.after:
                    run = self.resolving.link(queue, run, traits.after)
                self._append(queue, run, batch_row.share(offset, traits.count))
                if traits.dedup_id:
                    self._note_dedup_id(queue, traits.dedup_id, position)
            if ids and ids[-1][1] + ids[-1][2] == position:
                ids[-1] = queue_row.id, ids[-1][1], ids[-1][2] + traits.count
            else:
                ids.append((queue_row.id, position, traits.count))
            offset += traits.count
        return ids

    def _note_dedup_id(self, queue: Backlog, dedup_id: str, position: int) -> None:
        root, dedup_ids = self.state.root, queue.history.dedup_ids
        if root.version >= ARCHIVE.since:
            dedup_ids.add(dedup_id, position, root.time_ms)
        else:
            dedup_ids.by_name.put(dedup_id, DedupRow(position, root.time_ms))

    def lease(self, record: records.Leased) -> None:
        root, queue = self.state.root, self.state.queues[record.queue]
        number, session = root.next_lease, root.sessions[record.session]
        root.next_lease += 1
        due_ms = self._after(record.term or queue.row.settings.max_hold or 0)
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
                queue.update(position, leased)
                self._set_alarm(queue, due_ms, position, run.count)
                if queue.tenant_deliveries is not None:
                    queue.tenant_deliveries.add(run.tenant, run.count, root.time_ms)
        if queue.deliveries is not None:
            queue.deliveries.add("", held, root.time_ms)
        queue.row.leased += held
        bound_to = 0 if record.term else record.session
        head = bound_to, session.name, record.queue, root.time_ms
        self.state.leases.put(
            number, LeaseRow(*head, record.ranges, held, record.key_runs, record.token)
        )
        if record.token:
            self.state.tokens[record.queue, record.token] = number
        if bound_to:
            self.state.leases_of[bound_to][number] = None
        session.grants[record.slot] = record.request, number

    def settle(self, settlement: Settlement) -> None:
        lease_row = self.state.leases.get(settlement.lease)
        if lease_row is None:
            return
        queue = self.state.queues[lease_row.queue]
        verdict, seconds = settlement.verdict, settlement.seconds
        settled = 0
        for position, run in queue.carve(settlement.position, settlement.count):
            if run.lease != settlement.lease:
                continue
            if verdict == Verdict.EXTEND:
                due_ms = self._after(seconds or 0) or self.state.root.time_ms
                queue.update(position, replace(run, due_ms=due_ms))
                self._set_alarm(queue, due_ms, position, run.count)
                continue
            settled += run.count
            if verdict == Verdict.ACK:
                if results := settlement.results:
                    skipped = position - settlement.position
                    results = results[skipped : skipped + run.count]
                self._end(queue, position, run, Ending.DONE, results)
            elif verdict in (Verdict.RELEASE, Verdict.RETURN):
                may_wait = verdict == Verdict.RELEASE and self.state.root.version >= LIMITS.since
                delay = seconds if seconds and may_wait else 0
                self._give_back(queue, position, replace(run, attempts=run.attempts - 1), delay)
            else:
                run = replace(run, error=settlement.text, alone=False)
                delay = queue.row.settings.retry_delay(run.attempts) if seconds is None else seconds
                if verdict == Verdict.NACK and seconds is None and queue.row.settings.jitter:
                    self._fail_with_jitter(queue, position, run, delay)
                else:
                    self._fail(queue, position, run, delay, is_final=verdict == Verdict.REJECT)
        self._let_go(settlement.lease, settled)

    def end_lease(self, record: records.LeaseEnded) -> None:
        lease_row = self.state.leases[record.lease]
        queue = self.state.queues[lease_row.queue]
        for start, count in lease_row.ranges:
            for position, run in queue.carve(start, count):
                if run.lease != record.lease:
                    continue
                if record.cause == records.Cause.UNSEEN:
                    self._give_back(queue, position, replace(run, attempts=run.attempts - 1))
                elif record.cause == records.Cause.DIED:
                    self._blame(queue, position, run, HOLDER_DIED, record.had_company)
                else:
                    error = "its holder closed without settling it"
                    self._fail(queue, position, replace(run, error=error))
        self._let_go(record.lease, lease_row.held)

    def elapse(self, record: records.Elapsed) -> None:
        queue, now_ms = self.state.queues[record.queue], self.state.root.time_ms
        for start, count in record.ranges:
            for position, run in queue.carve(start, count):
                if not run.is_overdue(now_ms):
                    continue
                if run.lease:
                    lease_row = self.state.leases[run.lease]
                    if lease_row.session:
                        had_company = sum(count for _, count in lease_row.ranges) > 1
                        self._blame(queue, position, run, "it was held too long", had_company)
                    else:
                        self._fail(queue, position, replace(run, error="its lease ran out"))
                    self._let_go(run.lease, run.count)
                elif run.has_expired(now_ms):
                    self._end(queue, position, run, Ending.EXPIRED)
                else:
                    queue.row.delayed -= run.count
                    queue.update(position, replace(run, due_ms=0, ready_ms=run.due_ms))
                    self.consequences.offers.append(
                        (queue.row.id, position, position + run.count, "")
                    )

    def remove(self, number: int, ranges: records.Ranges, ending: Ending, reason: str = "") -> None:
        """Ends messages whether or not they are held."""
        queue = self.state.queues[number]
        for start, count in ranges:
            for position, run in queue.carve(start, count):
                self._end(queue, position, replace(run, error=reason or run.error), ending)
                if run.lease:
                    self._let_go(run.lease, run.count)

    def revoke(self, record: records.Revoked) -> None:
        queue = self.state.queues[record.queue]
        for position, run in queue.carve(record.position, 1):
            self._give_back(queue, position, run)
            self._let_go(run.lease, run.count)

    def redrive(self, record: records.Redriven) -> None:
        dead = self.state.queues[record.queue]
        target = self.state.queues[record.target or dead.row.source]
        for start, count in record.ranges:
            for position, run in dead.carve(start, count):
                fresh = replace(run, attempts=0, first_leased_ms=0, dead_from=0)
                self._move(dead, position, fresh, target, record.keeps_times)

    def _after(self, seconds: float) -> int:
        return time_after(self.state.root.time_ms, seconds) if seconds else 0

    def _set_alarm(self, queue: Backlog, time_ms: int, position: int, count: int) -> None:
        if time_ms:
            queue.row.has_alarms = True
            self.consequences.alarms.append((queue.row.id, time_ms, position, count))

    def _append(self, queue: Backlog, run: Run, size: int) -> None:
        position = queue.row.next_position
        queue.append(run, size)
        if run.due_ms or run.expires_ms:
            self._set_alarm(queue, run.due_ms, position, run.count)
            self._set_alarm(queue, run.expires_ms, position, run.count)
        self.consequences.offers.append((queue.row.id, position, position + run.count, ""))

    def _let_go(self, number: int, count: int) -> None:
        lease_row = self.state.leases[number]
        self.state.queues[lease_row.queue].row.leased -= count
        if count < lease_row.held:
            self.state.leases.put(number, replace(lease_row, held=lease_row.held - count))
        else:
            self.state.leases.pop(number)
            if lease_row.session:
                del self.state.leases_of[lease_row.session][number]
            if (
                lease_row.token
                and self.state.tokens.get((lease_row.queue, lease_row.token)) == number
            ):
                del self.state.tokens[lease_row.queue, lease_row.token]

    def _blame(
        self, queue: Backlog, position: int, run: Run, error: str, had_company: bool
    ) -> None:
        """The run may have killed or hung its holder, so its messages now go out one at a time."""
        suspect = replace(run, error=error, alone=True)
        if had_company and not run.alone:
            self._give_back(queue, position, suspect)
        else:
            self._fail(queue, position, suspect)

    def _fail(
        self, queue: Backlog, position: int, run: Run, delay: float = 0, is_final: bool = False
    ) -> None:
        limit = queue.row.settings.max_attempts
        if is_final or (limit is not None and run.attempts >= limit):
            self._give_up(queue, position, run)
        else:
            self._give_back(queue, position, run, delay)

    def _give_up(self, queue: Backlog, position: int, run: Run) -> None:
        letter = replace(run, dead_from=queue.row.id)
        self._move(queue, position, letter, self.state.dead_queue_of(queue.row))

    def _send_to_tail(self, queue: Backlog, position: int, run: Run) -> None:
        self._move(queue, position, run, queue, keeps_times=True)

    def _let_go_on(self, queue: Backlog, position: int, run: Run, due_ms: int) -> None:
        """Its inputs are done, so only its own delay is left."""
        now_ms = self.state.root.time_ms
        if due_ms > now_ms:
            queue.update(position, replace(run, due_ms=due_ms))
            self._set_alarm(queue, due_ms, position, 1)
        else:
            queue.row.delayed -= 1
            queue.update(position, replace(run, due_ms=0, ready_ms=now_ms))
            self.consequences.offers.append((queue.row.id, position, position + 1, ""))

    def _fail_with_jitter(self, queue: Backlog, position: int, run: Run, delay: float) -> None:
        """Messages that failed together must not all come back together."""
        size, end = ceil(run.count / JITTER_PIECES_MAX), position + run.count
        for start in range(position, end, size):
            ((_, piece),) = queue.carve(start, min(size, end - start))
            # A hash, since replay must draw the same number.
            chance = xxh32_intdigest(f"{queue.row.id} {start} {run.lease}".encode()) / 2**32
            piece = replace(piece, error=run.error, alone=False)
            self._fail(queue, start, piece, delay * (1 - queue.row.settings.jitter * chance))

    def _give_back(self, queue: Backlog, position: int, run: Run, delay: float = 0) -> None:
        if run.has_expired(self.state.root.time_ms):
            self._end(queue, position, run, Ending.EXPIRED)
            return
        due_ms = self._after(delay)
        back = replace(
            run, lease=0, due_ms=due_ms, last_lease=run.lease, ready_ms=self.state.root.time_ms
        )
        queue.update(position, back)
        if due_ms:
            queue.row.delayed += run.count
            self._set_alarm(queue, due_ms, position, run.count)
        if queue.lanes is not None:
            self.consequences.eased.append((queue.row.id, run.priority, run.tenant))
        # Even a delayed run is offered, as an earlier message of its key may have waited for it.
        self.consequences.offers.append((queue.row.id, position, position + run.count, run.key))

    def _move(
        self, queue: Backlog, position: int, run: Run, target: Backlog, keeps_times: bool = False
    ) -> None:
        """Move a run to another queue's tail. The batch stays put, and messages keep their ids."""
        size = self.state.catalog.batches[run.batch].share(run.offset, run.count)
        self._remove(queue, position, run, size)
        moved_to = target.row.id, target.row.next_position
        queue.history.add(
            position,
            HistoryRow(
                run.count,
                Ending.MOVED,
                0,
                0,
                self.state.root.time_ms,
                bool(run.origin),
                "",
                moved_to,
            ),
        )
        if target.row.id not in (queue.row.dead, queue.row.source):
            self.state.catalog.share_with(run.batch, target.row.id, target.row.settings.copies)
        elif run.published:
            # The topic answers for a queue's messages only at the positions that it gave them.
            home = target.row.source or target.row.id
            self.state.catalog.share_with(run.batch, home, target.row.settings.copies)
        id = queue.id_of(position, run)
        run = replace(run, origin=id, moved_ms=self.state.root.time_ms)
        run = replace(run, lease=0, last_lease=0, ready_ms=0, alone=False)
        if not keeps_times:
            run = replace(run, due_ms=0, expires_ms=0)
        if self.state.dependencies.is_used:
            run = self.resolving.on_moved(run, id, bool(run.dead_from or target.row.source))
            if target.row.id not in (queue.row.id, queue.row.dead, queue.row.source):
                self.resolving.on_rehomed(id)
        self._append(target, run, size)

    def _end(
        self,
        queue: Backlog,
        position: int,
        run: Run,
        ending: Ending,
        results: tuple[Result, ...] = (),
    ) -> None:
        self._remove(queue, position, run, self._finish_in_batch(run.batch, run.offset, run.count))
        if ending == Ending.DONE:
            queue.row.done += run.count
        if queue.row.settings.history and not queue.row.deleted:
            history_row = HistoryRow(
                run.count,
                ending,
                run.attempts,
                run.enqueued_ms,
                self.state.root.time_ms,
                bool(run.origin),
                run.error,
            )
            # In version 1 such rows join their neighbours, and its logs rely on that.
            if run.dead_from and self.state.root.version >= RESULTS.since:
                history_row = replace(history_row, was_dead=True)
            elif results and any(results):
                history_row = replace(history_row, results=results)
                self.consequences.result_bytes += size_of_results(results)
            queue.history.add(position, history_row)
        if self.state.dependencies.is_used:
            state = state_of(ending, bool(run.dead_from or queue.row.source))
            kept = results if state == "done" else ()
            self.resolving.on_ended(queue, queue.id_of(position, run), run.count, state, kept)

    def _remove(self, queue: Backlog, position: int, run: Run, size: int) -> None:
        queue.remove(position, size)
        if queue.lanes is not None:
            self.consequences.eased.append((queue.row.id, run.priority, run.tenant))
        self.consequences.removals.append((queue.row.id, position, run.count))
        # Whatever waited behind the run, for its key or for the window, may now go.
        self.consequences.offers.append((queue.row.id, 0, 0, run.key))

    def _finish_in_batch(self, batch: int, offset: int, count: int) -> int:
        """Returns the messages' share of the batch's bytes."""
        size, emptied = self.state.catalog.finish(batch, offset, count)
        if emptied:
            self.consequences.deletes.append((batch, emptied))
        return size
