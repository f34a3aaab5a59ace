"""One queue's counts, as `stats` and `status` show them."""

from itertools import islice
from typing import Any

import msgspec

from blizzard.actors.master.leasing.grants import Grants
from blizzard.actors.master.leasing.limits import allowance
from blizzard.actors.master.leasing.picker import Picker
from blizzard.actors.master.leasing.pickers import Pickers
from blizzard.actors.master.leasing.waiters import Waiters
from blizzard.actors.master.state.queues.backlog import Backlog, QueueRow
from blizzard.actors.master.state.queues.runs import Run
from blizzard.actors.master.state.tables import State
from blizzard.wire.ids import message_id

_RUNS_LOOKED_AT = 64
_TENANTS_LISTED = 10


class Stats:
    def __init__(self, state: State, pickers: Pickers, grants: Grants, waiters: Waiters) -> None:
        self._state = state
        self._pickers = pickers
        self._grants = grants
        self._waiters = waiters

    def of(self, queue: Backlog) -> dict[str, Any]:
        root, queue_row = self._state.root, queue.row
        runs = list(islice(queue.runs.items(0), _RUNS_LOOKED_AT))
        blocker, ready = self._blocker(queue, runs), self._oldest_ready(queue, runs)
        uncut = (root.time_ms - queue_row.history_cut_ms) / 1000
        return {
            "name": queue_row.name,
            "ready": queue_row.ready,
            "leased": queue_row.leased,
            "delayed": queue_row.delayed,
            "dead": self._dead(queue_row) if queue_row.dead else 0,
            "bytes": queue_row.size,
            "oldest_age": (root.time_ms - runs[0][1].enqueued_ms) / 1000 if runs else None,
            "oldest_ready_age": ready
            and (root.time_ms - (ready.ready_ms or ready.joined_ms)) / 1000,
            "blocked_by": None if blocker is None else message_id(*queue.id_of(*blocker)),
            "held_back_by": self._held_back_by(queue),
            "tenants": self._largest_tenants(queue),
            "waiting_consumers": self._waiters.count(queue_row.id),
            "paused": queue_row.paused,
            "enqueued": queue_row.appended,
            "done": queue_row.done,
            "history_cut_to": uncut if uncut < queue_row.settings.history else None,
            **msgspec.structs.asdict(queue_row.settings),
        }

    def in_full(self, queue: Backlog) -> dict[str, Any]:
        queue_row = queue.row
        return self.of(queue) | {
            "created_at": queue_row.created_ms / 1000,
            "configured_at": queue_row.configured_ms / 1000,
            "metadata": self._state.metadata.get(queue_row.id) or {},
            "moves": [msgspec.structs.asdict(move) for move in queue_row.moves],
        }

    def _dead(self, queue_row: QueueRow) -> int:
        """All that `<queue>.dead` holds, plus this queue's dead letters in its `dead_queue`."""
        twin, chosen = (
            self._state.root.queue_rows[queue_row.dead],
            self._state.dead_queue_of(queue_row).row,
        )
        return twin.unfinished + (0 if chosen is twin else chosen.dead_letters.get(queue_row.id, 0))

    def _held_back_by(self, queue: Backlog) -> str | None:
        """Why none of its ready messages can be handed out."""
        if queue.row.paused:
            return "pause"
        if not queue.row.ready:
            return None
        if queue.has_limits:
            allowed, setting = allowance(queue, self._state.root.time_ms)
            if allowed <= 0:
                return setting
        return self._pickers.ask(queue, lambda picker, now_ms: picker.obstacle(now_ms))

    def _largest_tenants(self, queue: Backlog) -> list[dict[str, Any]]:
        if queue.lanes is None:
            return []
        tenants = queue.lanes.tenants
        names = [name for name in tenants.largest(_TENANTS_LISTED + 1) if name]
        return [
            {"name": name, "unfinished": tenants.unfinished[name], "leased": tenants.leased[name]}
            for name in names[:_TENANTS_LISTED]
        ]

    def _oldest_ready(self, queue: Backlog, runs: list[tuple[int, Run]]) -> Run | None:
        if not queue.row.ready:
            return None
        near = next((run for _, run in runs if not (run.lease or run.due_ms)), None)
        return near or self._pickers.ask(queue, lambda picker, now_ms: picker.first_free(now_ms))

    def _blocker(self, queue: Backlog, runs: list[tuple[int, Run]]) -> tuple[int, Run] | None:
        """A held, delayed or unreadable message that others must wait for."""
        if not runs:
            return None
        head, window = runs[0][1], queue.row.settings.window
        catalog = self._state.catalog
        if not (
            head.batch in catalog.landing or self._grants.is_readable(catalog.batches[head.batch])
        ):
            return runs[0]
        if window is not None and queue.row.unfinished > window and (head.lease or head.due_ms):
            return runs[0]
        fronts: dict[str, tuple[int, Run]] = {}
        for position, run in runs:
            if run.key:
                start, front = fronts.setdefault(run.key, (position, run))
                if (front.lease or front.due_ms) and (start < position or run.count > 1):
                    return start, front
        if not isinstance(picker := self._pickers.of(queue), Picker):
            return None
        lines = picker.lines
        key = lines.crowded_key()
        found = None if key is None else lines.front(key)
        if found is not None and (queue.runs[found].lease or queue.runs[found].due_ms):
            return found, queue.runs[found]
        return None
