"""A ranked queue's next messages: the highest priority, tenants in turn, then the oldest."""

from collections import Counter

from blizzard.actors.master.budget import Budget
from blizzard.actors.master.leasing.selection import Selection
from blizzard.actors.master.leasing.turns import Turns
from blizzard.actors.master.leasing.window import Window
from blizzard.actors.master.state.queues.backlog import Backlog
from blizzard.actors.master.state.queues.lanes import Lane, Lanes
from blizzard.actors.master.state.queues.runs import Run
from blizzard.wire.values import NUMBER_MAX

# Up to this many messages are indexed before any goes out, which takes a few turns.
_QUICKLY_INDEXED_MAX = 2000
_STEPS_AN_EXPIRED_RUN = 2


class _Pick:
    """What one pick has taken, which the state shows only once the lease is recorded."""

    def __init__(self, now_ms: int, window_end: int) -> None:
        self.now_ms = now_ms
        self.window_end = window_end
        self.by_tenant: Counter[str] = Counter()
        self.rest: dict[Lane, tuple[int, int, Run | None]] = {}
        """For each lane: where to go on, and the end of the run that is begun there, if one is."""


class RankedPicker:
    def __init__(self, queue: Backlog, lanes: Lanes, budget: Budget) -> None:
        self._queue = queue
        self.lanes = lanes
        self._budget = budget
        self._settings = queue.row.settings
        self.window = Window(queue, budget)
        self.turns = Turns()
        self.cursor = 0
        """Where the last pick ended."""
        self._skipped_until: dict[Lane, int] = {}
        """Where to go on in lanes whose first runs cannot go, until one of those is offered."""
        for lane in lanes.numbers:
            self.turns.offer(lane, 0)

    def offer(self, start: int, end: int, freed_key: str) -> None:
        for position, run in self._queue.overlapping(start, end) if end else ():
            if (lane := (run.priority, run.tenant)) in self.lanes.numbers:
                self._offer(lane, position)
        if freed_key and (front := self.lanes.next_of_key(freed_key)) is not None:
            run = self._queue.runs[front]
            self._offer((run.priority, run.tenant), front)

    def on_eased(self, lane: Lane) -> None:
        if lane not in self.lanes.numbers:
            self.turns.forget(lane)
            self._skipped_until.pop(lane, None)
        self.turns.on_fewer_held(lane[1])

    def pick(self, selection: Selection, now_ms: int, key_runs: bool) -> None:
        """In the order in which they are to be worked on. The caller must lease them at once."""
        pick = self._begin(now_ms)
        while selection.left and (found := self._next(pick)) is not None:
            lane, position, end, run, allowed = found
            if not selection.admits(run):
                break
            line = self.turns.lines[lane[0]]
            line.move_to_end(lane[1])
            if run.key and key_runs:
                self._take_key_run(selection, pick, position, run)
            else:
                # With nobody to take turns with, there is no need to split the run.
                wanted = 1 if run.key or len(line) > 1 else min(end - position, allowed)
                taken = selection.take(position, run, min(wanted, pick.window_end - position))
                pick.by_tenant[run.tenant] += taken
                position = self.cursor = position + taken
            is_begun = position < end and not run.key
            pick.rest[lane] = (position, end, run) if is_begun else (end, end, None)

    def first_free(self, _now_ms: int) -> Run | None:
        position = self.lanes.any_eligible()
        return None if position is None else self._queue.runs[position]

    def obstacle(self, now_ms: int) -> str | None:
        """Why none of the queue's ready messages can go, if that is known."""
        pick, lane = self._begin(now_ms), None
        while self._next(pick) is None:
            if lane is not None and (obstacle := self.turns.obstacle(lane)):
                return "key" if obstacle == "indexing" else obstacle
            if self._budget.leasing <= 0:
                break
            # Checked again, since the message that it was parked for may have gone.
            if (lane := self.turns.unpark_latest()) is None:
                return "key"
        return None

    def _offer(self, lane: Lane, position: int) -> None:
        self.turns.offer(lane, position)
        if position < self._skipped_until.get(lane, 0):
            self._skipped_until[lane] = position

    def _begin(self, now_ms: int) -> _Pick:
        queue_row, turns, budget = self._queue.row, self.turns, self._budget
        if queue_row.settings is not self._settings:
            self._settings = queue_row.settings
            turns.on_configured()
        if queue_row.is_indexing and queue_row.unfinished <= _QUICKLY_INDEXED_MAX:
            budget.leasing = 0
        pick = _Pick(now_ms, self.window.end())
        turns.review(budget)
        turns.unpark_below("tenant_rate", now_ms + 1, budget)
        turns.unpark_below("window", pick.window_end, budget)
        turns.unpark_below("indexing", 0 if queue_row.is_indexing else NUMBER_MAX, budget)
        return pick

    def _next(self, pick: _Pick) -> tuple[Lane, int, int, Run, int] | None:
        """The lane whose turn it is, what is left of its next run, and its tenant's allowance."""
        turns = self.turns
        while turns.lines and self._budget.leasing > 0:
            self._budget.leasing -= 1
            priority = max(turns.lines)
            lane = priority, next(iter(turns.lines[priority]))
            position, end, run = pick.rest.get(lane, (0, 0, None))
            if run is None:
                position, end, run = self._next_run(lane, position, pick.now_ms)
            if run is None:
                if self._budget.leasing > 0 or position == NUMBER_MAX:
                    turns.leave(lane)
            elif position >= pick.window_end:
                turns.park(lane, "window", position)
            elif self._queue.row.is_indexing and self._may_follow_unindexed(position, run):
                turns.park(lane, "indexing", position)
            elif (allowed := self._allowance(run.tenant, pick)) > 0:
                return lane, position, end, run, allowed
            else:
                self._park_for_limit(lane, pick)
        return None

    def _next_run(self, lane: Lane, start: int, now_ms: int) -> tuple[int, int, Run | None]:
        start = max(start, self._skipped_until.get(lane, 0))
        while (position := self.lanes.next_eligible(lane, start)) is not None:
            run = self._queue.runs[position]
            start = position + run.count
            if not run.has_expired(now_ms):
                return position, start, run
            self._skipped_until[lane] = start
            self._budget.leasing -= _STEPS_AN_EXPIRED_RUN
            if self._budget.leasing <= 0:
                return start, start, None
        return NUMBER_MAX, NUMBER_MAX, None

    def _may_follow_unindexed(self, position: int, run: Run) -> bool:
        """Those that are not yet indexed have no priority and no tenant, but may have any key."""
        queue_row = self._queue.row
        return position >= queue_row.indexed_until and (
            run.priority < 0
            or not (run.priority or run.tenant)
            or (queue_row.may_have_keys and bool(run.key))
        )

    def _allowance(self, tenant: str, pick: _Pick) -> int:
        allowed, deliveries = self._room_for(tenant), self._queue.tenant_deliveries
        if deliveries is not None:
            allowed = min(allowed, deliveries.allowance(tenant, pick.now_ms))
        return allowed - pick.by_tenant.get(tenant, 0)

    def _room_for(self, tenant: str) -> int:
        if (limit := self._settings.tenant_concurrency) is None:
            return NUMBER_MAX
        tenants = self.lanes.tenants
        if tenant:
            return limit - tenants.leased[tenant]
        # Some of those with no tenant may not be indexed yet.
        return limit - (self._queue.row.leased - tenants.leased_with_tenant)

    def _park_for_limit(self, lane: Lane, pick: _Pick) -> None:
        tenant, deliveries = lane[1], self._queue.tenant_deliveries
        if deliveries is None or self._room_for(tenant) <= pick.by_tenant[tenant]:
            self.turns.park(lane, "tenant_concurrency")
        else:
            self.turns.park(lane, "tenant_rate", deliveries.next_change_ms(tenant, pick.now_ms))

    def _take_key_run(self, selection: Selection, pick: _Pick, position: int, run: Run) -> None:
        """The key's first message, and as many after it as are free and allowed."""
        queue_row = self._queue.row
        while True:
            room = min(run.count, pick.window_end - position, self._allowance(run.tenant, pick))
            taken = selection.take(position, run, room) if room > 0 else 0
            pick.by_tenant[run.tenant] += taken
            following = self.lanes.next_of_key(run.key, position + run.count)
            if taken < run.count or following is None or not selection.left:
                return
            position, run = following, self._queue.runs[following]
            if (
                not run.is_free(pick.now_ms)
                or (queue_row.is_indexing and position >= queue_row.indexed_until)
                or not selection.admits(run)
            ):
                return
