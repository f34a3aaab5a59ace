"""Where a message is, or what became of it. The archive is read off the loop."""

from collections.abc import Callable, Generator
from functools import partial
from typing import Any

from blizzard.actors.master.reports.progress import Progress
from blizzard.actors.master.sessions.access import check_queue
from blizzard.actors.master.state import lookup
from blizzard.actors.master.state.archive_reads import ArchiveReads
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.lookup import Ended, Lead, Live
from blizzard.actors.master.state.queues.runs import WAITING_MS
from blizzard.actors.master.state.tables import State
from blizzard.actors.runtime.contract import Finished, Outbox
from blizzard.wire.errors import MessageNotFound, NotDone
from blizzard.wire.ids import message_id
from blizzard.wire.messages import Answer, Refused, Reply, Track
from blizzard.wire.permits import Permit
from blizzard.wire.values import Place

# Beyond this a request is dropped, and its client asks again.
_SEARCHES_MAX = 256

Read = Callable[[], object]
Search = Generator[Read, Any, Reply]
"""Yields work for another thread, and is sent each one's result."""


class Tracking:
    def __init__(self, journal: Journal, outbox: Outbox) -> None:
        self._journal = journal
        self._state = journal.state
        self.progress = Progress(journal.state)
        self.reads = ArchiveReads(outbox)
        self._outbox = outbox
        self._waiting: set[tuple[bytes, int]] = set()
        """By peer and request."""

    def on_track(self, peer: bytes, permit: Permit | None, request: Track) -> None:
        if (peer, request.request) not in self._waiting:
            self._advance((peer, request.request), self._search(request, permit), None)

    def on_finished(self, event: Finished) -> None:
        self.reads.on_finished(event)

    def _advance(self, key: tuple[bytes, int], search: Search, result: object) -> None:
        self._waiting.discard(key)
        try:
            read = search.send(result)
        except StopIteration as end:
            self._outbox.send(key[0], end.value)
        except NotDone as error:
            self._outbox.send(key[0], Refused(key[1], type(error).__name__, str(error)))
        else:
            if len(self._waiting) < _SEARCHES_MAX:
                self._waiting.add(key)
                self.reads.add(read, partial(self._advance, key, search))

    def _search(self, request: Track, permit: Permit | None) -> Search:
        state, storage = self._state, self._journal.storage
        place = request.message or (yield from self._place_of(request.queue, request.dedup_id))
        found = lookup.find(state, Lead(place))
        while isinstance(found, Lead):
            row = yield state.archive.search_for_row(storage.archive_reader(), *found.place)
            found = row and lookup.follow(state, found, *row)
            if isinstance(found, Lead):
                found = lookup.find(state, found)
        if found is None:
            raise lookup.not_found(state, place)
        check_queue(state, permit, found.queue)
        report = _report(state, place, found)
        if isinstance(found, Live):
            report["progress"] = self.progress.reports.get((found.run.lease, found.position))
            if state.dependencies.is_used:
                inputs = state.dependencies.waiting_for(place)
                report["waiting_for"] = [message_id(*id) for id in inputs]
        return Answer(request.request, report)

    def _place_of(self, name: str, dedup_id: str) -> Generator[Read, Any, Place]:
        queue, archive = self._state.queue_named(name), self._state.archive
        number, dedup_ids = queue.row.id, queue.history.dedup_ids
        dedup_row = dedup_ids.get(dedup_id)
        position = None if dedup_row is None else dedup_row.position
        # One from version 1 may have been given again since.
        if number in archive.sizes and dedup_row in (None, dedup_ids.by_name.get(dedup_id)):
            read = self._journal.storage.archive_reader()
            archived = yield archive.search_for_dedup_id(read, number, dedup_id)
            position = position if archived is None else archived
        if position is None:
            raise MessageNotFound(
                f"{name!r} has no message with the dedup_id {dedup_id!r} in its history"
            )
        return number, position


def _report(state: State, place: Place, found: Live | Ended) -> dict[str, Any]:
    queue_row = state.root.queue_rows[found.queue]
    row = found.run if isinstance(found, Live) else found.row
    report = {
        "id": message_id(*place),
        "queue": queue_row.name,
        "attempts": row.attempts,
        "error": row.error or None,
        "enqueued_at": row.enqueued_ms / 1000,
    }
    if isinstance(found, Ended):
        ending, ended_ms = found.row.ending, found.row.ended_ms
        return report | {"state": ending.name.lower(), "finished_at": ended_ms / 1000}
    run = found.run
    report |= {
        "key": run.key or None,
        "expires_at": run.expires_ms / 1000 or None,
        "nodes": state.catalog.nodes(state.catalog.batches[run.batch]),
    }
    if run.lease:
        lease_row = state.leases[run.lease]
        return report | {
            "state": "leased",
            "holder": lease_row.holder,
            "leased_at": lease_row.since_ms / 1000,
            "leased_until": run.due_ms / 1000 or None,
        }
    is_dead = queue_row.source or run.dead_from
    waiting = "dead" if is_dead else "delayed" if run.due_ms else "ready"
    ready_at = run.due_ms / 1000 if 0 < run.due_ms < WAITING_MS else None
    return report | {"state": waiting, "ready_at": ready_at}
