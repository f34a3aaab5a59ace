"""One queue's counts, as `stats` and `status` show them."""

from itertools import islice
from typing import Any

import msgspec

from blizzard.actors.master.backlog import Backlog, Ledger, Run
from blizzard.actors.master.dequeue import Dequeue
from blizzard.actors.master.grants import Grants
from blizzard.actors.master.state import State
from blizzard.actors.master.waiters import Waiters
from blizzard.wire.ids import message_id

_RUNS_LOOKED_AT = 64


class Stats:
    def __init__(self, state: State, dequeue: Dequeue, grants: Grants, waiters: Waiters) -> None:
        self._state = state
        self._dequeue = dequeue
        self._grants = grants
        self._waiters = waiters

    def of(self, queue: Backlog) -> dict[str, Any]:
        root, ledger = self._state.root, queue.ledger
        head, blocker = queue.runs.ceiling(0), self._blocker(queue)
        return {
            "name": ledger.name,
            "ready": ledger.unfinished - ledger.leased - ledger.delayed,
            "leased": ledger.leased,
            "delayed": ledger.delayed,
            "dead": self._dead(ledger) if ledger.dead else 0,
            "bytes": ledger.size,
            "oldest_age": None if head is None else (root.time_ms - head[1].enqueued_ms) / 1000,
            "blocked_by": None if blocker is None else message_id(*queue.id_of(*blocker)),
            "waiting_consumers": self._waiters.count(ledger.id),
            "paused": ledger.paused,
            "enqueued": ledger.next_position,
            "done": ledger.done,
            **msgspec.structs.asdict(ledger.settings),
        }

    def in_full(self, queue: Backlog) -> dict[str, Any]:
        ledger = queue.ledger
        return self.of(queue) | {
            "created_at": ledger.created_ms / 1000,
            "configured_at": ledger.configured_ms / 1000,
            "metadata": self._state.metadata.get(ledger.id) or {},
            "moves": [msgspec.structs.asdict(move) for move in ledger.moves],
        }

    def _dead(self, ledger: Ledger) -> int:
        """All that its twin holds, and its own letters in a chosen dead queue."""
        twin, chosen = (
            self._state.root.ledgers[ledger.dead],
            self._state.dead_queue_of(ledger).ledger,
        )
        return twin.unfinished + (0 if chosen is twin else chosen.letters.get(ledger.id, 0))

    def _blocker(self, queue: Backlog) -> tuple[int, Run] | None:
        """A held, delayed or unreadable message that others must wait for."""
        runs = list(islice(queue.runs.items(0), _RUNS_LOOKED_AT))
        if not runs:
            return None
        head, window = runs[0][1], queue.ledger.settings.window
        if not self._grants.is_readable(self._state.catalog.batches[head.batch]):
            return runs[0]
        if window is not None and queue.ledger.unfinished > window and (head.lease or head.due_ms):
            return runs[0]
        fronts: dict[str, tuple[int, Run]] = {}
        for position, run in runs:
            if run.key:
                start, front = fronts.setdefault(run.key, (position, run))
                if (front.lease or front.due_ms) and (start < position or run.count > 1):
                    return start, front
        self._dequeue.absorb()
        lines = self._dequeue.delivery(queue.ledger.id).lines
        key = lines.crowded_key()
        found = None if key is None else lines.front(key)
        if found is not None and (queue.runs[found].lease or queue.runs[found].due_ms):
            return found, queue.runs[found]
        return None
